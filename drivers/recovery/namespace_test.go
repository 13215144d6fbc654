package recovery

import (
	"context"
	"fmt"
	"testing"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// oneObject is a resource that holds one.
type oneObject struct {
	dynamic.ResourceInterface
	present *unstructured.Unstructured
	updated bool
}

func (r *oneObject) Get(context.Context, string, meta.GetOptions, ...string) (*unstructured.Unstructured, error) {
	return r.present, nil
}

func (r *oneObject) Update(context.Context, *unstructured.Unstructured, meta.UpdateOptions, ...string) (*unstructured.Unstructured, error) {
	r.updated = true
	return r.present, nil
}

func TestOverwriteGoesByContent(t *testing.T) {
	quota := func(version, manager string, hard, used int) *unstructured.Unstructured {
		u := new(unstructured.Unstructured)
		if err := u.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"pods": "%d"}}, "status": {"used": {"pods": "%d"}},
			"metadata": {"name": "q", "uid": %q, "resourceVersion": %[3]q, "managedFields": [{"manager": %q}]}}`, hard, used, version, manager)); err != nil {
			t.Fatal(err)
		}
		return u
	}
	served := map[schema.GroupVersion][]meta.APIResource{{Version: "v1"}: {{Name: "resourcequotas/status", Kind: "ResourceQuota"}}}
	for name, c := range map[string]struct {
		present   *unstructured.Unstructured
		overwrite bool
		want      Action
	}{
		"another status":                        {quota("2", "kubectl", 5, 4), true, Keep},
		"another spec":                          {quota("2", "kubectl", 6, 1), true, Overwrite},
		"another spec and an earlier mark":      {quota("2", unfinished, 6, 1), true, Overwrite},
		"the mark of a try that was cut short":  {quota("2", unfinished, 5, 0), true, Create},
		"another spec, and nobody asked for it": {quota("2", "kubectl", 6, 1), false, Keep},
	} {
		resource, o := &oneObject{present: c.present}, &object{Unstructured: quota("1", "kubectl", 5, 1), kind: "ResourceQuota"}
		err := recoverer{api: &api{served: served}, Options: Options{Overwrite: c.overwrite}}.bringBack(t.Context(), resource, o)
		if err != nil || o.Action != c.want || resource.updated != (c.want == Overwrite) {
			t.Errorf("with %s: %s and %v, updated %t; want %s", name, o.Action, err, resource.updated, c.want)
		}
	}
}
