package addon

import (
	"context"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// lister reads the metadata of objects, and asks the API no question twice.
type lister struct {
	*Client
	answers map[question]answer
}

// question is about the objects of a type in a namespace, or in all, that a label selector matches.
type question struct {
	resource            schema.GroupVersionResource
	namespace, selector string
}

type answer struct {
	// objects holds them by namespace and name.
	objects map[string]*meta.PartialObjectMetadata
	err     error
}

func (c *Client) newLister() lister { return lister{c, map[question]answer{}} }

// list takes a type that the API does not have for one without objects.
func (c lister) list(ctx context.Context, q question) (map[string]*meta.PartialObjectMetadata, error) {
	a, asked := c.answers[q]
	if !asked {
		list, err := c.metadata.Resource(q.resource).Namespace(q.namespace).List(ctx, meta.ListOptions{LabelSelector: q.selector})
		a = answer{map[string]*meta.PartialObjectMetadata{}, client.IgnoreNotFound(err)}
		for i := 0; err == nil && i < len(list.Items); i++ {
			a.objects[list.Items[i].Namespace+"/"+list.Items[i].Name] = &list.Items[i]
		}
		c.answers[q] = a
	}
	return a.objects, a.err
}

// find returns an object if it bears an addon's label.
func (c lister) find(ctx context.Context, r reference) (*meta.PartialObjectMetadata, error) {
	objects, err := c.list(ctx, question{resource: r.resource(), selector: label})
	return objects[r.Namespace+"/"+r.Name], err
}

// ours reports whether a leftover is reckon's to delete, and is not on its way out already.
// Its label may be that of another addon, which applied it last and has gone since.
func ours(object *meta.PartialObjectMetadata) bool {
	return object != nil && object.Labels[label] != "" && object.DeletionTimestamp == nil
}
