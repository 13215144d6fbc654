package addon

import (
	"context"
	"fmt"
	"slices"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reckon/reckon/drivers/kubernetes"
)

// Prune deletes an addon's leftovers, and of the protected ones only those that are approved.
// With remove, all of its objects are leftovers, and its record goes with the last.
func (c *Client) Prune(ctx context.Context, fence kubernetes.Fence, name string, remove bool, approved []string) error {
	records, err := c.records(ctx)
	r := records[name]
	if err != nil || r == nil {
		return err
	}
	if err := c.save(ctx, fence, r); err != nil {
		return err
	}
	others, manager := heldByOthers(records, name), r.manager()
	if remove {
		withHooks, held, err := c.newLister().deleteHooks(ctx, name, records)
		if err != nil {
			return err
		} else if held != "" && !slices.Contains(approved, held) {
			return fmt.Errorf("the cluster has just got a volume, which the %s may delete", held)
		}
		// Helm deletes in an order of its own, and before its last hooks.
		if err := c.uninstall(ctx, name, r, others, withHooks); err != nil {
			return err
		}
		r.Content = ""
		r.replace(nil)
	}
	if err := c.scaleDown(ctx, r, approved); err != nil {
		return err
	}
	if err := c.disown(ctx, manager, handedOver(records, name, manager)); err != nil {
		return err
	}
	lister, leftovers := c.newLister(), without(r.Leftovers, slices.Concat(others, r.Objects))
	r.Leftovers = nil
	for _, object := range slices.Backward(leftovers) {
		switch found, err := lister.find(ctx, object); {
		case err != nil:
			return fmt.Errorf("list %s: %w", object.Resource, err)
		case !ours(found):
		case !slices.Contains(approved, object.String()) && lister.protected(ctx, object, found):
			r.Leftovers = slices.Insert(r.Leftovers, 0, object)
		default:
			options := meta.DeleteOptions{Preconditions: meta.NewUIDPreconditions(string(found.UID)), PropagationPolicy: new(meta.DeletePropagationBackground)}
			if err := c.metadata.Resource(object.resource()).Namespace(object.Namespace).Delete(ctx, object.Name, options); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("delete %s: %w", object, err)
			}
		}
	}
	if !remove || len(r.Leftovers) > 0 {
		return c.save(ctx, fence, r)
	}
	return c.core.ConfigMaps(meta.NamespaceSystem).Delete(ctx, r.stored.Name, *meta.NewRVDeletionPrecondition(r.stored.ResourceVersion))
}

// handedOver returns an addon's leftovers that have gone from a chart to manifests, or back.
func handedOver(records map[string]*record, name, manager string) []reference {
	var alike, unlike []reference
	for _, r := range records {
		if r.manager() == manager {
			alike = append(alike, r.Objects...)
		} else {
			unlike = append(unlike, r.Objects...)
		}
	}
	leftovers := without(records[name].Leftovers, alike)
	return without(leftovers, without(leftovers, unlike))
}
