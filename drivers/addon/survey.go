package addon

import (
	"context"

	"k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Sighting is what the cluster holds of an addon.
type Sighting struct {
	// Content is what was given to the last [Client.Apply], if that succeeded.
	Content string
	Needs   []string
	// Installed says that it has objects or a release, besides its leftovers.
	Installed bool
	// Missing names one of its objects that is gone.
	Missing string
	// Leftovers says that [Client.Prune] has some to delete unasked. Precious names those that it would have to be given.
	Leftovers bool
	Precious  []string
}

// Survey returns each addon that has a record, by its name. It asks once for each type of object.
func (c *Client) Survey(ctx context.Context) (map[string]Sighting, error) {
	records, err := c.records(ctx)
	if err != nil {
		return nil, err
	}
	census, inUse, sightings := c.newCensus(), objectsOf(records), map[string]Sighting{}
	for name, r := range records {
		seen := Sighting{Content: r.Content, Needs: r.Needs, Installed: len(r.Objects) > 0 || r.Release != ""}
		for _, object := range r.Objects {
			// A Job may be meant to go once it has run.
			if found, known := census.find(ctx, object); known && found == nil && object.Resource != "jobs" && seen.Missing == "" {
				seen.Missing = object.String()
			}
		}
		for _, object := range without(r.Leftovers, inUse) {
			if found, _ := census.find(ctx, object); ours(found) && object.precious(found.Annotations) {
				seen.Precious = append(seen.Precious, object.String())
			} else if ours(found) {
				seen.Leftovers = true
			}
		}
		sightings[name] = seen
	}
	return sightings, ctx.Err()
}

func objectsOf(records map[string]*record) (objects []reference) {
	for _, r := range records {
		objects = append(objects, r.Objects...)
	}
	return objects
}

// ours reports whether a leftover is reckon's to delete, and is not on its way out already.
// Its label may be that of another addon, which applied it last and has gone since.
func ours(object *meta.PartialObjectMetadata) bool {
	return object != nil && object.Labels[label] != "" && object.DeletionTimestamp == nil
}

// census remembers the labelled objects of each type that it has listed. A type that could not be listed has nil.
type census struct {
	*Client
	types map[schema.GroupVersionResource]map[string]*meta.PartialObjectMetadata
}

func (c *Client) newCensus() census {
	return census{c, map[schema.GroupVersionResource]map[string]*meta.PartialObjectMetadata{}}
}

func (c census) find(ctx context.Context, r reference) (_ *meta.PartialObjectMetadata, known bool) {
	objects, listed := c.types[r.resource()]
	if !listed {
		list, err := c.metadata.Resource(r.resource()).List(ctx, meta.ListOptions{LabelSelector: label})
		if err == nil || errors.IsNotFound(err) {
			objects = map[string]*meta.PartialObjectMetadata{}
		}
		for i := 0; err == nil && i < len(list.Items); i++ {
			objects[list.Items[i].Namespace+"/"+list.Items[i].Name] = &list.Items[i]
		}
		c.types[r.resource()] = objects
	}
	return objects[r.Namespace+"/"+r.Name], objects != nil
}
