package addon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/kubernetes"
)

const (
	crdKind = "CustomResourceDefinition"
	// crdTime is how long the API may take to serve a new CRD's kind.
	crdTime = 30 * time.Second
)

type object = *unstructured.Unstructured

// parseObjects returns those of a text, with each list replaced by its items.
func parseObjects(text []byte) (objects []object, _ error) {
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096); ; {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(raw.Raw) == 0 {
			continue
		}
		switch decoded, _, err := unstructured.UnstructuredJSONScheme.Decode(raw.Raw, nil, nil); decoded := decoded.(type) {
		case *unstructured.UnstructuredList:
			for i := range decoded.Items {
				objects = append(objects, &decoded.Items[i])
			}
		case object:
			if err != nil {
				return nil, errors.New("a document has no kind")
			}
			objects = append(objects, decoded)
		default:
			return nil, errors.New("a document is no object of Kubernetes")
		}
	}
}

// mark leaves a label that is no text for the API to refuse, where SetLabels would drop all the others.
func mark(o object, addon string) {
	labels, _, _ := unstructured.NestedMap(o.Object, "metadata", "labels")
	if labels == nil {
		labels = map[string]any{}
	}
	labels[label] = addon
	_ = unstructured.SetNestedMap(o.Object, labels, "metadata", "labels") // metadata is a map, or the API will say so
}

// Apply makes the cluster hold the addon. It deletes nothing but what Helm's upgrade does, and leaves the rest for [Client.Prune].
// It takes over a release that someone else has made only if that is approved.
func (c *Client) Apply(ctx context.Context, fence kubernetes.Fence, source *Source, approved []string) error {
	records, err := c.records(ctx)
	if err != nil {
		return err
	}
	r := cmp.Or(records[source.Name], newRecord(source.Name))
	if foreign, err := c.newLister().foreignRelease(ctx, source.Addon, r); err != nil {
		return err
	} else if foreign != "" && !slices.Contains(approved, foreign) {
		return fmt.Errorf("someone has just installed the %s", foreign)
	}
	r.Content, r.Needs, r.Timeout = "", source.Needs, config.Duration{Duration: source.TimeLimit()}
	if err := c.save(ctx, fence, r); err != nil {
		return err
	}
	if source.chart != nil && r.Release != source.Namespace {
		// The new release may need a port or a name of the old one's. It takes over what has no namespace.
		stay := slices.DeleteFunc(slices.Clone(r.Objects), func(object reference) bool { return object.Namespace != "" })
		if err := c.uninstall(ctx, source.Name, r, append(stay, heldByOthers(records, source.Name)...), false); err != nil {
			return err
		}
	}
	if err := c.ensureNamespace(ctx, source); err != nil {
		return err
	}
	before, manager := r.Objects, r.manager()
	if source.chart != nil {
		last, err := c.newLister().lastRelease(ctx, source.Namespace, source.Name)
		if err != nil {
			return err
		}
		r.Release, r.Marked = source.Namespace, !r.madeUnmarked(last)
	}
	applied, err := c.applyObjects(ctx, fence, source, r)
	if err != nil {
		return err
	}
	if source.chart != nil {
		released, err := c.release(ctx, source, r, records)
		if err != nil {
			r.Objects = without(slices.Concat(r.Objects, released), nil)
			return cmp.Or(err, c.save(ctx, fence, r))
		}
		applied = append(applied, released...)
	} else if err := c.uninstall(ctx, source.Name, r, r.Objects, false); err != nil {
		return err
	}
	if manager != r.manager() {
		if err := c.disown(ctx, manager, without(before, without(before, applied))); err != nil {
			return err
		}
	}
	r.replace(applied)
	r.Content = c.file.Addons[source.Name].Content
	return c.save(ctx, fence, r)
}

// applyObjects applies manifests, or a chart's CRDs. CRDs go first, since what the others
// are called is known only then. Each lot is recorded before it is made.
func (c *Client) applyObjects(ctx context.Context, fence kubernetes.Fence, source *Source, r *record) (applied []reference, _ error) {
	for _, lot := range inOrder(source.objects) {
		references, err := c.resolve(ctx, lot, source.Namespace, len(applied) > 0)
		if err != nil {
			return nil, err
		}
		r.Objects, applied = without(slices.Concat(r.Objects, references), nil), append(applied, references...)
		if err := c.save(ctx, fence, r); err != nil {
			return nil, err
		}
		for i, o := range lot {
			prepare(o, references[i].Namespace, source.Name)
			err := c.keepScale(ctx, o, references[i])
			if err == nil {
				_, err = c.applyObject(ctx, o, references[i], meta.PatchOptions{FieldManager: fieldManager, FieldValidation: meta.FieldValidationStrict})
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", references[i], c.blameHandEdits(ctx, err, o, references[i]))
			}
		}
	}
	return applied, nil
}

// inOrder returns the CRDs, and then the rest in the order in which Helm would install them. The second lot may be empty.
func inOrder(objects []object) [2][]object {
	rank := func(o object) int {
		i := slices.Index(releaseutil.InstallOrder, o.GetKind())
		if i < 0 {
			return len(releaseutil.InstallOrder)
		}
		return i
	}
	var lots [2][]object
	for _, o := range objects {
		if o.GetKind() == crdKind {
			lots[0] = append(lots[0], o)
		} else {
			lots[1] = append(lots[1], o)
		}
	}
	slices.SortStableFunc(lots[1], func(a, b object) int { return rank(a) - rank(b) })
	return lots
}

// ensureNamespace makes one that belongs to no addon, and so is never pruned, unless the addon has it too.
func (c *Client) ensureNamespace(ctx context.Context, source *Source) error {
	_, err := c.core.Namespaces().Create(ctx, &core.Namespace{ObjectMeta: meta.ObjectMeta{Name: source.Namespace}}, meta.CreateOptions{})
	switch {
	case apierrors.IsAlreadyExists(err):
		return nil
	case err != nil || source.chart == nil:
		return err
	}
	return c.giveToHelm(ctx, source, reference{Version: "v1", Resource: "namespaces", Name: source.Namespace})
}

// resolve returns each object's reference. After new CRDs, it waits for the API to serve a kind that it lacks.
func (c *Client) resolve(ctx context.Context, objects []object, namespace string, afterCRDs bool) (references []reference, _ error) {
	for _, o := range objects {
		kind := o.GroupVersionKind()
		mapping, err := backoff.Retry(ctx, func() (*apimeta.RESTMapping, error) {
			mapping, err := c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
			if err != nil && (!afterCRDs || !apimeta.IsNoMatchError(err)) {
				return nil, backoff.Permanent(err)
			} else if err != nil {
				c.mapper.Reset()
			}
			return mapping, err
		}, backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 2, MaxInterval: 2 * time.Second}), backoff.WithMaxElapsedTime(crdTime))
		if apimeta.IsNoMatchError(err) {
			return nil, fmt.Errorf("the API has no kind %s in %s, for %s; if another addon brings it, name that in needs", kind.Kind, o.GetAPIVersion(), o.GetName())
		} else if err != nil {
			return nil, err
		}
		r := reference{Group: kind.Group, Version: kind.Version, Resource: mapping.Resource.Resource, Name: o.GetName()}
		if mapping.Scope.Name() == apimeta.RESTScopeNameNamespace {
			r.Namespace = cmp.Or(o.GetNamespace(), namespace)
		}
		references = append(references, r)
	}
	return references, nil
}

// prepare makes an object of a file fit to be applied.
func prepare(o object, namespace, addon string) {
	mark(o, addon)
	o.SetNamespace(namespace)
	// These are in what kubectl get prints.
	o.SetManagedFields(nil)
	o.SetResourceVersion("")
	o.SetUID("")
}

func (c *Client) at(r reference) dynamic.ResourceInterface {
	return c.dynamic.Resource(r.resource()).Namespace(r.Namespace)
}

func (c *Client) applyObject(ctx context.Context, o object, r reference, options meta.PatchOptions) (object, error) {
	body, err := o.MarshalJSON()
	if err != nil {
		return nil, err
	}
	options.Force = new(true)
	return c.at(r).Patch(ctx, r.Name, types.ApplyPatchType, body, options)
}

// disown has a manager give up objects that another has taken over. Fields that only it has set are removed.
func (c *Client) disown(ctx context.Context, manager string, objects []reference) error {
	for _, r := range slices.DeleteFunc(objects, reference.holdsData) {
		live, err := c.at(r).Get(ctx, r.Name, meta.GetOptions{})
		if err == nil && appliedBy(live, fieldManager) && appliedBy(live, helmManager) {
			nothing := new(unstructured.Unstructured)
			nothing.SetGroupVersionKind(live.GroupVersionKind())
			nothing.SetName(r.Name)
			_, err = c.applyObject(ctx, nothing, r, meta.PatchOptions{FieldManager: manager})
		}
		// A field that cannot be removed stays.
		if client.IgnoreNotFound(err) != nil && !apierrors.IsInvalid(err) {
			return fmt.Errorf("%s: %w", r, err)
		}
	}
	return nil
}

func appliedBy(o meta.Object, manager string) bool {
	return slices.ContainsFunc(o.GetManagedFields(), func(entry meta.ManagedFieldsEntry) bool {
		return entry.Manager == manager && entry.Operation == meta.ManagedFieldsOperationApply
	})
}

// awaitKinds returns once the API serves what each of the CRDs defines.
func (c *Client) awaitKinds(ctx context.Context, crds []object) error {
	var samples []object
	for _, crd := range crds {
		group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
		if crd.GetKind() == crdKind {
			samples = append(samples, &unstructured.Unstructured{Object: map[string]any{"apiVersion": group + "/", "kind": kind}})
		}
	}
	_, err := c.resolve(ctx, samples, "", true)
	return err
}
