package addon

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

// managed returns an object with a spec, whose fields the managers own as a name and a set say in turn.
func managed(t *testing.T, spec string, managers ...string) object {
	t.Helper()
	entries := ""
	for i := 0; i < len(managers); i += 2 {
		entries += "{manager: " + managers[i] + ", fieldsType: FieldsV1, fieldsV1: {'f:spec': {" + managers[i+1] + "}}},"
	}
	objects, err := parseObjects([]byte("apiVersion: v1\nkind: Thing\nmetadata: {name: a, managedFields: [" + entries + "]}\nspec: {" + spec + "}"))
	must(t, err)
	return objects[0]
}

func TestOnlyWhatSomeoneHasTakenAndChangedIsAChange(t *testing.T) {
	const (
		size, port         = "size: 1", "ports: [{port: 80, protocol: TCP, name: web}]"
		ownsSize, ownsPort = `'f:size': {}`, `'f:ports': {'k:{"port":80,"protocol":"TCP"}': {.: {}, 'f:port': {}, 'f:name': {}}}`
		both, ownsBoth     = size + ", " + port, ownsSize + ", " + ownsPort
	)
	for name, c := range map[string]struct {
		live object
		want []string
	}{
		"nothing":             {managed(t, both, "reckon", ownsBoth), nil},
		"by hand":             {managed(t, "size: 2, "+port, "reckon", ownsPort, "kubectl-edit", ownsSize), []string{".spec.size "}},
		"by a controller":     {managed(t, "size: 2, "+port, "reckon", ownsPort, "injector", ownsSize), []string{".spec.size injector"}},
		"by a webhook":        {managed(t, "size: 2, "+port, "reckon", ownsBoth), nil},
		"and changed back":    {managed(t, both, "reckon", ownsPort, "kubectl-edit", ownsSize), nil},
		"a field is added":    {managed(t, both+", more: 1", "reckon", ownsBoth, "kubectl-edit", `'f:more': {}`), nil},
		"a field is removed":  {managed(t, port, "reckon", ownsPort), []string{".spec.size "}},
		"an item is replaced": {managed(t, size+", ports: [{port: 81, protocol: TCP}]", "reckon", ownsSize), []string{`.spec.ports[port=80,protocol="TCP"] `}},
	} {
		var got []string
		for _, change := range changes(c.live, managed(t, both, "reckon", ownsBoth), "reckon") {
			got = append(got, change.path.String()+" "+change.controller)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
