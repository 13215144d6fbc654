package addon

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/kube"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon/reckon/drivers/kubernetes"
)

// reference names an object.
type reference struct {
	Group     string `json:"group,omitempty"`
	Version   string `json:"version"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (r reference) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Resource}
}

// String is the same for every version of the object.
func (r reference) String() string {
	return r.resource().GroupResource().String() + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/")
}

// precious reports whether deleting the object may delete data, or its chart says to keep it.
func (r reference) precious(annotations map[string]string) bool {
	return annotations[kube.ResourcePolicyAnno] == kube.KeepPolicy || slices.Contains([]string{"namespaces", "persistentvolumeclaims", "persistentvolumes", "customresourcedefinitions.apiextensions.k8s.io"}, r.resource().GroupResource().String())
}

// without returns those of the references that are not among the others, each once.
func without(references, others []reference) (rest []reference) {
	seen := map[string]bool{}
	for _, other := range others {
		seen[other.String()] = true
	}
	for _, r := range references {
		if !seen[r.String()] {
			seen[r.String()], rest = true, append(rest, r)
		}
	}
	return rest
}

// record is what the cluster holds of an addon.
type record struct {
	// Content is empty from before the first object is applied until after the last.
	Content string   `json:"content,omitempty"`
	Needs   []string `json:"needs,omitempty"`
	// Release is the namespace of its Helm release, if it has one.
	Release string `json:"release,omitempty"`
	// Objects are in the order in which they were applied. Leftovers are those that it has had before.
	Objects   []reference `json:"objects,omitempty"`
	Leftovers []reference `json:"leftovers,omitempty"`

	stored *core.ConfigMap
}

// replace makes these its objects, and leftovers of the others.
func (r *record) replace(objects []reference) {
	r.Objects, r.Leftovers = without(objects, nil), without(slices.Concat(r.Leftovers, r.Objects), objects)
}

const recordKey = "record"

func (c *Client) records(ctx context.Context) (map[string]*record, error) {
	list, err := c.core.ConfigMaps(meta.NamespaceSystem).List(ctx, meta.ListOptions{LabelSelector: recordLabel})
	if err != nil {
		return nil, err
	}
	records := map[string]*record{}
	for _, stored := range list.Items {
		r := &record{stored: &stored}
		if json.Unmarshal([]byte(stored.Data[recordKey]), r) != nil {
			// The addon is applied again, which writes it afresh.
			*r = record{stored: &stored}
		}
		records[stored.Labels[recordLabel]] = r
	}
	return records, nil
}

func newRecord(name string) *record {
	return &record{stored: &core.ConfigMap{ObjectMeta: meta.ObjectMeta{Name: "reckon-addon-" + name, Labels: map[string]string{recordLabel: name}}}}
}

// save fails if anyone has written the record since it was read, or a later action has before.
func (c *Client) save(ctx context.Context, fence kubernetes.Fence, r *record) error {
	encoded, err := json.Marshal(r)
	if err == nil {
		err = fence.Admit(&r.stored.ObjectMeta)
	}
	if err != nil {
		return err
	}
	fence.Mark(&r.stored.ObjectMeta)
	r.stored.Data = map[string]string{recordKey: string(encoded)}
	var stored *core.ConfigMap
	if maps := c.core.ConfigMaps(meta.NamespaceSystem); r.stored.ResourceVersion == "" {
		stored, err = maps.Create(ctx, r.stored, meta.CreateOptions{})
	} else {
		stored, err = maps.Update(ctx, r.stored, meta.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write its record: %w", err)
	}
	r.stored = stored
	return nil
}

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
			if found, _ := census.find(ctx, object); owns(name, found) && object.precious(found.Annotations) {
				seen.Precious = append(seen.Precious, object.String())
			} else if owns(name, found) {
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

// owns reports whether an object is the addon's to delete, and is not on its way out already.
func owns(addon string, object *meta.PartialObjectMetadata) bool {
	return object != nil && object.Labels[label] == addon && object.DeletionTimestamp == nil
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
		case !owns(name, found):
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
