package addon

import (
	"context"
	"fmt"
	"slices"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// replacements finds what someone has put by hand in the place of something that an addon sets: a port
// with another number, say, or a value for a valueFrom. Applying leaves that beside the addon's own, and the API may refuse the two together.
func replacements(o, live object) (found []change) {
	fieldsOf(live, func(entry meta.ManagedFieldsEntry) bool { return isHandTool(entry.Manager) }).Iterate(func(path fieldpath.Path) {
		last := len(path) - 1
		if lookUp(o.Object, path) == nil && lacksAny(lookUp(live.Object, path[:last]), lookUp(o.Object, path[:last]), path[last]) {
			found = append(found, change{path: path.Copy(), replacement: true})
		}
	})
	return found
}

// blameHandEdits adds an object's replacements to the error of an apply. It does not remove them: after an
// edit of the addon, a field that someone has merely added looks the same, and the error may be the file's.
func (c *Client) blameHandEdits(ctx context.Context, failure error, o object, r reference) error {
	if live, err := c.at(r).Get(ctx, r.Name, meta.GetOptions{}); err == nil {
		for _, found := range replacements(o, live) {
			failure = fmt.Errorf("%w; a hand edit may be in the way: %s %s", failure, r, found.path)
		}
	}
	return failure
}

// lacksAny reports whether a map or a list lacks something that is wanted in it. A step to any item says what a list's keys are.
func lacksAny(has, wanted any, step fieldpath.PathElement) bool {
	fields, _ := wanted.(map[string]any)
	for name, field := range fields {
		if field != nil && lookUp(has, fieldpath.Path{{FieldName: &name}}) == nil {
			return true
		}
	}
	items, _ := wanted.([]any)
	return step.Key != nil && slices.ContainsFunc(items, func(item any) bool {
		fields, _ := item.(map[string]any)
		var keys value.FieldList
		for _, key := range *step.Key {
			if fields[key.Name] != nil {
				keys = append(keys, value.Field{Name: key.Name, Value: value.NewValueInterface(fields[key.Name])})
			}
		}
		return lookUp(has, fieldpath.Path{{Key: &keys}}) == nil
	})
}

// takeOver gives some fields to a manager, whose next apply then removes them.
func (c *Client) takeOver(ctx context.Context, live object, r reference, manager string, found []change) error {
	tops := fieldpath.NewSet()
	for _, c := range found {
		tops.Insert(c.path)
	}
	all := fieldsOf(live, func(meta.ManagedFieldsEntry) bool { return true })
	taken := all.Difference(all.RecursiveDifference(tops))
	entries := live.GetManagedFields()
	for i, entry := range entries {
		fields := decodeFields(entry).Difference(taken)
		if entry.Manager == manager && entry.Operation == meta.ManagedFieldsOperationApply {
			fields = fields.Union(taken)
		}
		raw, err := fields.ToJSON()
		if err != nil {
			return err
		}
		entries[i].FieldsV1 = meta.NewFieldsV1(string(raw))
	}
	live.SetManagedFields(entries)
	_, err := c.at(r).Update(ctx, live, meta.UpdateOptions{FieldManager: manager})
	return err
}
