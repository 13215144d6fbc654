package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reckon/reckon/drivers/kubernetes"
)

// lastApplied is an addon's objects as they were last applied. A chart is not rendered
// again for that, since many make up a new password or certificate each time.
type lastApplied struct {
	Wanted
	objects map[identity]object
}

type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func (c *Client) lastAppliedOf(wanted Wanted, last *releasev1.Release) (lastApplied, error) {
	var texts [][]byte
	for _, file := range wanted.Manifests {
		texts = append(texts, c.file.Files[file])
	}
	if last != nil {
		texts = append(texts, []byte(last.Manifest))
	}
	b := lastApplied{wanted, map[identity]object{}}
	for _, text := range texts {
		objects, err := parseObjects(text)
		if err != nil {
			return b, err
		}
		for _, o := range objects {
			b.objects[identity{o.GroupVersionKind().GroupKind(), cmp.Or(o.GetNamespace(), wanted.Namespace), o.GetName()}] = o
		}
	}
	return b, nil
}

// of returns what an object should be, or nil for one from a chart's crds folder.
func (b lastApplied) of(live object) object {
	o := b.objects[identity{live.GroupVersionKind().GroupKind(), cmp.Or(live.GetNamespace(), b.Namespace), live.GetName()}].DeepCopy()
	if o == nil {
		return nil
	}
	prepare(o, live.GetNamespace(), b.Name)
	if spellOutSecret(o); b.Chart != nil {
		markAsHelm(o, b.Name, b.Namespace)
	}
	return o
}

func (b lastApplied) manager() string {
	if b.Chart != nil {
		return helmManager
	}
	return fieldManager
}

// reapply applies one object in the way that its addon does, and returns the result.
func (c *Client) reapply(ctx context.Context, b lastApplied, o object, r reference, dryRun ...string) (object, error) {
	options := meta.PatchOptions{FieldManager: b.manager(), DryRun: dryRun}
	if b.Chart == nil || !b.Chart.ClientSide() {
		return c.applyObject(ctx, o, r, options)
	}
	body, err := o.MarshalJSON()
	if err != nil {
		return nil, err
	}
	patched, err := c.at(r).Patch(ctx, r.Name, types.StrategicMergePatchType, body, options)
	if apierrors.IsUnsupportedMediaType(err) {
		return c.at(r).Patch(ctx, r.Name, types.MergePatchType, body, options)
	}
	return patched, err
}

// compare has the API say what applying an object again would change.
func (c *Client) compare(ctx context.Context, b lastApplied, live object, r reference) ([]change, error) {
	o := b.of(live)
	if o == nil {
		return nil, nil
	}
	// The API then refuses, should the object change in between.
	o.SetResourceVersion(live.GetResourceVersion())
	reapplied, err := c.reapply(ctx, b, o, r, meta.DryRunAll)
	if apierrors.IsInvalid(err) && appliedBy(live, b.manager()) {
		if found := replacements(o, live); len(found) > 0 {
			return found, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return c.judgeScale(ctx, o, live, reapplied, r, changes(live, reapplied, b.manager()))
}

// inspect reads an object and compares it, once more if it has changed in between.
func (c *Client) inspect(ctx context.Context, b lastApplied, r reference) (live object, found []change, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if live, err = c.at(r).Get(ctx, r.Name, meta.GetOptions{}); err == nil && live.GetLabels()[label] == b.Name {
			found, err = c.compare(ctx, b, live, r)
		}
		return err
	})
	return live, found, client.IgnoreNotFound(err)
}

// PutBack undoes hand edits to the fields that an addon sets. It touches no other object, runs no hook, and makes no new revision of a release.
func (c *Client) PutBack(ctx context.Context, fence kubernetes.Fence, name string, edits []string) error {
	records, err := c.records(ctx)
	if err != nil || !c.settled(records, name) {
		return err
	}
	r := records[name]
	if err := c.save(ctx, fence, r); err != nil {
		return err
	}
	var last *releasev1.Release
	if r.Release != "" {
		if last, err = c.newLister().lastRelease(ctx, r.Release, name); err != nil {
			return err
		}
	}
	b, err := c.lastAppliedOf(c.file.Addons[name], last)
	if err != nil {
		return err
	}
	for _, object := range r.Objects {
		if !slices.ContainsFunc(edits, func(edit string) bool { return strings.HasPrefix(edit, object.String()+" ") }) {
			continue
		}
		if failure := retry.RetryOnConflict(retry.DefaultRetry, func() error { return c.putBack(ctx, b, object) }); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", object, failure))
		}
	}
	return err
}

func (c *Client) putBack(ctx context.Context, b lastApplied, r reference) error {
	live, found, err := c.inspect(ctx, b, r)
	if err == nil && len(found) > 0 && found[0].replacement {
		if err = c.takeOver(ctx, live, r, b.manager(), found); err == nil {
			live, found, err = c.inspect(ctx, b, r)
		}
	}
	if err != nil || !slices.ContainsFunc(found, change.byHand) {
		return err
	}
	o := b.of(live)
	o.SetResourceVersion(live.GetResourceVersion())
	for _, c := range found {
		// Replicas that are held may have no other manager, and would fall to their default.
		if c.controller != "" && c.controller != autoscaler {
			omit(o, c.path)
		}
	}
	if err := c.keepScale(ctx, o, r); err != nil {
		return err
	}
	_, err = c.reapply(ctx, b, o, r)
	return err
}
