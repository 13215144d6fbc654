package addon

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon/reckon/drivers/kubernetes"
)

// Prune deletes an addon's leftovers, and of the precious ones only those that are approved.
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
	if remove {
		if err := c.uninstall(name, r); err != nil {
			return err
		}
		r.Content = ""
		r.replace(nil)
	}
	census, leftovers := c.newCensus(), without(r.Leftovers, objectsOf(records))
	r.Leftovers = nil
	for _, object := range slices.Backward(leftovers) {
		switch found, known := census.find(ctx, object); {
		case !known:
			return fmt.Errorf("the API does not list %s just now", object.Resource)
		case !ours(found):
		case object.precious(found.Annotations) && !slices.Contains(approved, object.String()):
			r.Leftovers = slices.Insert(r.Leftovers, 0, object)
		default:
			options := meta.DeleteOptions{Preconditions: meta.NewUIDPreconditions(string(found.UID)), PropagationPolicy: new(meta.DeletePropagationBackground)}
			if err := c.metadata.Resource(object.resource()).Namespace(object.Namespace).Delete(ctx, object.Name, options); err != nil && !errors.IsNotFound(err) {
				return fmt.Errorf("delete %s: %w", object, err)
			}
		}
	}
	if !remove || len(r.Leftovers) > 0 {
		return c.save(ctx, fence, r)
	}
	return c.core.ConfigMaps(meta.NamespaceSystem).Delete(ctx, r.stored.Name, *meta.NewRVDeletionPrecondition(r.stored.ResourceVersion))
}
