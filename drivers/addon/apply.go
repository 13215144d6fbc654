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
func (c *Client) Apply(ctx context.Context, fence kubernetes.Fence, source *Source, content string) error {
	records, err := c.records(ctx)
	if err != nil {
		return err
	}
	r := cmp.Or(records[source.name], newRecord(source.name))
	r.Content, r.Needs = "", source.needs
	if err := c.save(ctx, fence, r); err != nil {
		return err
	}
	if source.chart == nil || r.Release != source.namespace {
		if err := c.uninstall(source.name, r); err != nil {
			return err
		}
	}
	if err := c.ensureNamespace(ctx, source); err != nil {
		return err
	}
	if source.chart != nil && r.Release == "" {
		if err := c.giveToHelm(ctx, source, c.inherited(ctx, source.name, records)); err != nil {
			return err
		}
		r.Release = source.namespace
	}
	// CRDs go first, since what the others are called is known only then. Each lot is recorded before it is made.
	var applied []reference
	for _, lot := range inOrder(source.objects) {
		references, err := c.resolve(ctx, lot, source.namespace, len(applied) > 0)
		if err != nil {
			return err
		}
		r.Objects, applied = without(slices.Concat(r.Objects, references), nil), append(applied, references...)
		if err := c.save(ctx, fence, r); err != nil {
			return err
		}
		for i, o := range lot {
			if err := c.applyObject(ctx, o, references[i], source.name); err != nil {
				return err
			}
		}
	}
	if source.chart != nil {
		released, err := c.release(ctx, source)
		if err != nil {
			r.Objects = without(slices.Concat(r.Objects, released), nil)
			return cmp.Or(err, c.save(ctx, fence, r))
		}
		applied = append(applied, released...)
	}
	r.replace(applied)
	r.Content = content
	return c.save(ctx, fence, r)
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
	_, err := c.core.Namespaces().Create(ctx, &core.Namespace{ObjectMeta: meta.ObjectMeta{Name: source.namespace}}, meta.CreateOptions{})
	switch {
	case apierrors.IsAlreadyExists(err):
		return nil
	case err != nil || source.chart == nil:
		return err
	}
	return c.giveToHelm(ctx, source, []reference{{Version: "v1", Resource: "namespaces", Name: source.namespace}})
}

// inherited returns what is there of the objects that an addon has had as manifests, or in a release elsewhere.
func (c *Client) inherited(ctx context.Context, name string, records map[string]*record) []reference {
	r, census := records[name], c.newCensus()
	if r == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Concat(r.Objects, r.Leftovers), func(object reference) bool {
		found, _ := census.find(ctx, object)
		return !ours(found) || found.Labels[label] != name
	})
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

func (c *Client) applyObject(ctx context.Context, o object, r reference, addon string) error {
	mark(o, addon)
	o.SetNamespace(r.Namespace)
	// These are in what kubectl get prints.
	o.SetManagedFields(nil)
	o.SetResourceVersion("")
	o.SetUID("")
	body, err := o.MarshalJSON()
	if err == nil {
		options := meta.PatchOptions{FieldManager: fieldManager, Force: new(true), FieldValidation: meta.FieldValidationStrict}
		_, err = c.dynamic.Resource(r.resource()).Namespace(r.Namespace).Patch(ctx, r.Name, types.ApplyPatchType, body, options)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r, err)
	}
	return nil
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
