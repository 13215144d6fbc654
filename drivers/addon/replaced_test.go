package addon

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOnlyWhatAHandPutInThePlaceOfAFieldIsAReplacement(t *testing.T) {
	const (
		port, otherPort, env = "{port: 80, protocol: TCP}", "{port: 81, protocol: TCP}", "env: [{name: A, valueFrom: {key: a}}]"
		ownsOtherPort        = `'f:ports': {'k:{"port":81,"protocol":"TCP"}': {.: {}, 'f:port': {}, 'f:protocol': {}}}`
		ownsValue            = `'f:env': {'k:{"name":"A"}': {'f:value': {}}}`
	)
	wanted := managed(t, "ports: [{port: 80}], "+env)
	for name, c := range map[string]struct {
		live object
		want []string
	}{
		"an item's key":         {managed(t, "ports: ["+otherPort+"], "+env, "kubectl-edit", ownsOtherPort), []string{`.spec.ports[port=81,protocol="TCP"]`}},
		"one field for another": {managed(t, "ports: ["+port+"], env: [{name: A, value: b}]", "kubectl-set", ownsValue), []string{`.spec.env[name="A"].value`}},
		"an item is added":      {managed(t, "ports: ["+port+", "+otherPort+"], "+env, "kubectl-edit", ownsOtherPort), nil},
		"a field is added":      {managed(t, "ports: ["+otherPort+"], more: 1, "+env, "kubectl-edit", `'f:more': {}`), nil},
		"by a controller":       {managed(t, "ports: ["+otherPort+"], "+env, "injector", ownsOtherPort), nil},
	} {
		var got []string
		for _, change := range replacements(wanted, c.live) {
			got = append(got, change.path.String())
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
