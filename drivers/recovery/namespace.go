package recovery

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/reckon/reckon/drivers/kubernetes"
)

const (
	// unfinished is the field manager of an object that has yet to get its owners back. So a later try knows it for its own.
	unfinished = "reckon-recover"
	// What is refused gets so many passes, since it may need what a controller has yet to make.
	passes, passDelay = 3, 2 * time.Second
)

// ErrTerminating means that the namespace takes no new objects.
var ErrTerminating = errors.New("is still being deleted; recover it once kubectl get namespace no longer lists it")

// recoverer brings one namespace back.
type recoverer struct {
	*Namespace
	*api
	Options
}

// Recover goes on past objects that the cluster refuses, and reports those as failed. It returns an error if the API cannot be asked.
func (n *Namespace) Recover(ctx context.Context, client *kubernetes.Client, options Options) error {
	api, err := newAPI(client, n.name)
	if err != nil {
		return err
	}
	r := recoverer{n, api, options}
	var wanted []*object
	for _, o := range n.objects {
		if o.Note = n.whyLeftOut(o, 0); o.Note != "" {
			o.Action = LeaveOut
		} else {
			wanted = append(wanted, o)
		}
	}
	for pass, left := 1, wanted; len(left) > 0; pass++ {
		if err := r.each(ctx, left, r.bringBack); err != nil {
			return err
		}
		if left = slices.DeleteFunc(slices.Clone(left), func(o *object) bool { return o.Action != Fail }); len(left) == 0 || pass == passes || r.DryRun {
			break
		}
		select {
		case <-time.After(passDelay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	written := slices.DeleteFunc(wanted, func(o *object) bool { return r.DryRun || o.Action != Create && o.Action != Overwrite })
	if err := r.each(ctx, written, r.finish); err != nil {
		return err
	}
	for _, o := range n.objects {
		r.Report(o.Step)
	}
	for _, step := range n.unreadable {
		r.Report(step)
	}
	return nil
}

// each does the step again if a controller has changed the object meanwhile.
func (r recoverer) each(ctx context.Context, objects []*object, step func(context.Context, dynamic.ResourceInterface, *object) error) error {
	overtaken := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	for _, o := range objects {
		resource, err := r.resource(o.GroupVersionKind())
		if err == nil {
			err = retry.OnError(retry.DefaultBackoff, overtaken, func() error { return step(ctx, resource, o) })
		}
		switch {
		case err == nil:
		case !isRefusal(err) && !overtaken(err):
			return fmt.Errorf("%s %w", o.Name, err)
		case o.kind == "Secret":
			// The message may quote its data.
			o.Action, o.Note = Fail, "the API refuses it as "+string(apierrors.ReasonForError(err))
		default:
			o.Action, o.Note = Fail, fmt.Sprintf("%.300s", err)
		}
	}
	return nil
}

func isRefusal(err error) bool {
	return kubernetes.IsRefusal(err) || apierrors.IsNotFound(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		apierrors.IsMethodNotSupported(err) || errors.As(err, new(unknownKindError)) || errors.Is(err, errGoing)
}

var errGoing = errors.New("it is being deleted; recover again once it is gone")

// fixed are the kinds that cannot be changed much once they are made.
var fixed = []string{"Pod", "Job.batch", "PersistentVolumeClaim"}

func (r recoverer) bringBack(ctx context.Context, resource dynamic.ResourceInterface, o *object) error {
	present, err := resource.Get(ctx, o.GetName(), meta.GetOptions{})
	replaces := err == nil && r.Overwrite && r.differs(o, present)
	switch o.Action, o.Note = Create, ""; {
	case apierrors.IsNotFound(err):
		return r.create(ctx, resource, o)
	case err != nil:
		return err
	case present.GetDeletionTimestamp() != nil && o.kind == "Namespace":
		return ErrTerminating
	case present.GetDeletionTimestamp() != nil:
		return errGoing
	case slices.ContainsFunc(present.GetManagedFields(), isUnfinished) && (!replaces || slices.Contains(fixed, o.kind)):
		// The mark may be an earlier recovery's, so it does not show that the content is this one's.
		if present.GetUID() == o.GetUID() {
			o.Action = Overwrite
		}
		return nil
	case isPlainDefaultAccount(present) && present.GetUID() != o.GetUID():
		// The controller has made it along with the new namespace.
		return r.overwrite(ctx, resource, o, present)
	case !replaces && (!r.Overwrite || len(present.GetOwnerReferences()) >= len(o.GetOwnerReferences())):
		o.Action = Keep
	case slices.Contains(fixed, o.kind):
		o.Action, o.Note = Keep, "its kind cannot be overwritten; delete it first"
	default:
		o.Action = Overwrite
		return r.overwrite(ctx, resource, o, present)
	}
	return nil
}

// differs leaves aside what overwriting the object would not change.
func (r recoverer) differs(o *object, present *unstructured.Unstructured) bool {
	content := func(of *unstructured.Unstructured) map[string]any {
		fresh := (&object{Unstructured: of, kind: o.kind}).fresh()
		fresh.SetFinalizers(nil)
		// Some versions of the API give this as null, and others leave it out.
		unstructured.RemoveNestedField(fresh.Object, "spec", "template", "metadata", "creationTimestamp")
		if r.hasStatus(o.GroupVersionKind()) {
			delete(fresh.Object, "status")
		}
		if o.kind == "Service" {
			dropAddresses(fresh)
			dropNodePorts(fresh)
		}
		return fresh.Object
	}
	return present.GetResourceVersion() != o.GetResourceVersion() && !reflect.DeepEqual(content(o.Unstructured), content(present))
}

func isUnfinished(entry meta.ManagedFieldsEntry) bool { return entry.Manager == unfinished }

func (r recoverer) create(ctx context.Context, resource dynamic.ResourceInterface, o *object) error {
	fresh := o.fresh()
	if o.kind == "PersistentVolumeClaim" {
		if err := r.reserveVolume(ctx, o, fresh); err != nil {
			return err
		}
	}
	if r.DryRun {
		return nil
	}
	options := meta.CreateOptions{FieldManager: unfinished}
	_, err := resource.Create(ctx, fresh, options)
	// The API names one field that is taken at a time.
	for tries := 0; o.kind == "Service" && tries < 2 && giveUpTaken(o, fresh, err); tries++ {
		_, err = resource.Create(ctx, fresh, options)
	}
	return err
}

func (r recoverer) overwrite(ctx context.Context, resource dynamic.ResourceInterface, o *object, present *unstructured.Unstructured) error {
	if r.DryRun {
		return nil
	}
	fresh := o.fresh()
	fresh.SetResourceVersion(present.GetResourceVersion())
	fresh.SetOwnerReferences(present.GetOwnerReferences())
	fresh.SetFinalizers(present.GetFinalizers())
	if o.kind == "Service" {
		// An update that names none keeps those that it has.
		dropAddresses(fresh)
		dropNodePorts(fresh)
	}
	_, err := resource.Update(ctx, fresh, meta.UpdateOptions{FieldManager: unfinished})
	return err
}

// finish gives an object its owners back, under their new uids, and its fields back to those who managed them.
// Otherwise the next server-side apply, such as Helm's, would be refused as a conflict with reckon.
func (r recoverer) finish(ctx context.Context, resource dynamic.ResourceInterface, o *object) error {
	present, err := resource.Get(ctx, o.GetName(), meta.GetOptions{})
	if err != nil {
		return err
	}
	owners, complete := present.GetOwnerReferences(), true
	for _, reference := range o.GetOwnerReferences() {
		owner, err := r.get(ctx, schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind), reference.Name)
		switch was := r.byUID[reference.UID]; {
		case err != nil:
			return err
		case owner == nil || owner.GetDeletionTimestamp() != nil:
			// With the reference, the garbage collector would delete it at once.
			o.Note = fmt.Sprintf("its owner %s/%s does not exist, so it has none", reference.Kind, reference.Name)
			complete = complete && (was == nil || was.Action != Fail)
		case !slices.ContainsFunc(owners, func(other meta.OwnerReference) bool {
			return other.UID == owner.GetUID() || controls(other) && controls(reference)
		}):
			reference.UID = owner.GetUID()
			owners = append(owners, reference)
		}
	}
	present.SetOwnerReferences(owners)
	if complete {
		present.SetManagedFields(managersOf(o, present))
	}
	_, err = resource.Update(ctx, present, meta.UpdateOptions{FieldManager: "reckon"})
	return err
}

func controls(reference meta.OwnerReference) bool {
	return reference.Controller != nil && *reference.Controller
}

func managersOf(o *object, present *unstructured.Unstructured) []meta.ManagedFieldsEntry {
	managers := slices.DeleteFunc(present.GetManagedFields(), isUnfinished)
	for _, was := range o.GetManagedFields() {
		same := func(entry meta.ManagedFieldsEntry) bool {
			return entry.Manager == was.Manager && entry.Operation == was.Operation && entry.Subresource == was.Subresource
		}
		if was.Subresource != "status" && !isUnfinished(was) {
			managers = append(slices.DeleteFunc(managers, same), was)
		}
	}
	if len(managers) == 0 {
		// An empty list would leave them as they are.
		return []meta.ManagedFieldsEntry{{}}
	}
	return managers
}

// get returns nil for an object that does not exist.
func (r recoverer) get(ctx context.Context, kind schema.GroupVersionKind, name string) (*unstructured.Unstructured, error) {
	resource, err := r.resource(kind)
	var found *unstructured.Unstructured
	if err == nil {
		found, err = resource.Get(ctx, name, meta.GetOptions{})
	}
	if apierrors.IsNotFound(err) || errors.As(err, new(unknownKindError)) {
		return nil, nil
	}
	return found, err
}
