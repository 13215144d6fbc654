package addon

import (
	"bytes"
	"encoding/base64"
	"reflect"
	"slices"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// change is a field that an addon sets, and that someone has changed or removed since.
type change struct {
	path fieldpath.Path
	// controller is the field manager that has it now, unless that is a person's tool.
	controller string
	// protected names what undoing it would delete.
	protected string
	// replacement is set for what someone has put in the place of such a field, if the API refuses the two together.
	replacement bool
}

func (c change) byHand() bool { return c.controller == "" && c.protected == "" }

// handTools are how the names of the field managers begin that people edit with. The API takes
// such a name from the client's user agent. Any other is taken for a controller, which would only change the field again.
var handTools = []string{"kubectl", "k9s", "curl", "Mozilla", "dashboard", "headlamp", "node-fetch"}

func isHandTool(manager string) bool {
	return slices.ContainsFunc(handTools, func(tool string) bool { return strings.HasPrefix(manager, tool) })
}

// changes compares an object with what applying it again would make of it.
//
// Whoever changes or removes a field takes it from its manager. So one that the manager still has was not
// edited, though its value may differ each time, as when a mutating webhook sets it.
func changes(live, reapplied object, manager string) (found []change) {
	own := func(entry meta.ManagedFieldsEntry) bool { return entry.Manager == manager }
	fieldsOf(reapplied, own).Leaves().Difference(fieldsOf(live, own)).Iterate(func(path fieldpath.Path) {
		is, wanted := lookUp(live.Object, path), lookUp(reapplied.Object, path)
		if reflect.DeepEqual(is, wanted) {
			return
		}
		c := change{path: path.Copy()}
		for _, entry := range live.GetManagedFields() {
			if !own(entry) && !isHandTool(entry.Manager) && decodeFields(entry).Has(path) {
				c.controller = entry.Manager
			}
		}
		// Of an item that is gone, its fields need not be named.
		for i := range path {
			if _, isField := lookUp(live.Object, path[:i]).(map[string]any); !isField && lookUp(live.Object, path[:i+1]) == nil {
				c.path = c.path[:i+1]
				break
			}
		}
		if !slices.ContainsFunc(found, func(other change) bool { return other.path.Equals(c.path) }) {
			found = append(found, c)
		}
	})
	return found
}

func fieldsOf(o object, which func(meta.ManagedFieldsEntry) bool) *fieldpath.Set {
	fields := fieldpath.NewSet()
	for _, entry := range o.GetManagedFields() {
		if which(entry) {
			fields = fields.Union(decodeFields(entry))
		}
	}
	return fields
}

func decodeFields(entry meta.ManagedFieldsEntry) *fieldpath.Set {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 != nil {
		_ = fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) // the API has written it
	}
	return fields
}

// lookUp returns what is at a path in decoded JSON, or nil.
func lookUp(node any, path fieldpath.Path) any {
	for _, step := range path {
		fields, _ := node.(map[string]any)
		items, _ := node.([]any)
		if node = nil; step.FieldName != nil {
			node = fields[*step.FieldName]
		} else if i := slices.IndexFunc(items, func(item any) bool { return selects(step, item) }); i >= 0 {
			node = items[i]
		}
	}
	return node
}

// selects reports whether a step of a path leads to an item of a list. A file may leave out a key that has a default, such as a port's protocol.
func selects(step fieldpath.PathElement, item any) bool {
	if step.Key == nil {
		return step.Value != nil && value.Equals(*step.Value, value.NewValueInterface(item))
	}
	fields, _ := item.(map[string]any)
	return !slices.ContainsFunc(*step.Key, func(key value.Field) bool {
		return fields[key.Name] != nil && !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
	})
}

// omit takes a field out of an object, so that applying that leaves the field to whoever else has it.
func omit(o object, path fieldpath.Path) {
	if parent, ok := lookUp(o.Object, path[:len(path)-1]).(map[string]any); ok && path[len(path)-1].FieldName != nil {
		delete(parent, *path[len(path)-1].FieldName)
	}
}

// spellOutSecret moves a Secret's stringData to its data, where the API keeps it, and where an edit shows.
func spellOutSecret(o object) {
	if o.GetAPIVersion() != "v1" || o.GetKind() != "Secret" {
		return
	}
	plain, _ := o.Object["stringData"].(map[string]any)
	if delete(o.Object, "stringData"); o.Object["data"] == nil {
		delete(o.Object, "data")
	}
	for key, text := range plain {
		text, _ := text.(string)
		_ = unstructured.SetNestedField(o.Object, base64.StdEncoding.EncodeToString([]byte(text)), "data", key) // the API has accepted it as a Secret
	}
}
