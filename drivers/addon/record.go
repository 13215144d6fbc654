package addon

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon/reckon/config"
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

// in reports whether the object is among some, in whichever version.
func (r reference) in(objects []reference) bool {
	return slices.ContainsFunc(objects, func(o reference) bool {
		return o.Name == r.Name && o.Namespace == r.Namespace && o.Resource == r.Resource && o.Group == r.Group
	})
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
	// Revision is the last that reckon has made of that release. The first release of reckon did not record it.
	Revision int `json:"revision,omitempty"`
	// Timeout is the addon's, for the hooks that run once it has left the file. Nor did it record this.
	Timeout config.Duration `json:"timeout,omitzero"`
	// Marked says that a release without the addon's label is someone else's, even while there is no Revision.
	Marked bool `json:"marked,omitempty"`
	// Objects are in the order in which they were applied. Leftovers are those that it has had before.
	Objects   []reference `json:"objects,omitempty"`
	Leftovers []reference `json:"leftovers,omitempty"`

	stored *core.ConfigMap
}

// replace makes these its objects, and leftovers of the others.
func (r *record) replace(objects []reference) {
	r.Objects, r.Leftovers = without(objects, nil), without(slices.Concat(r.Leftovers, r.Objects), objects)
}

// manager owns the fields of its objects.
func (r *record) manager() string {
	if r.Release != "" {
		return helmManager
	}
	return fieldManager
}

// heldByOthers returns the objects of every addon but one.
func heldByOthers(records map[string]*record, name string) (objects []reference) {
	for other, r := range records {
		if other != name {
			objects = append(objects, r.Objects...)
		}
	}
	return objects
}

// settled reports whether an addon is applied as the file says.
func (c *Client) settled(records map[string]*record, name string) bool {
	wanted, r := c.file.Addons[name], records[name]
	return wanted.Content != "" && r != nil && r.Content == wanted.Content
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
