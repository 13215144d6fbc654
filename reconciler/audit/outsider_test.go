package audit_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/audit"
)

const guarded = `apiVersion: reckon/v1
name: prod
etcd: {version: 3.6.17, args: {log-level: secret1, snapshot-count: secret2}}
kubernetes: {version: 1.34.3}
nodes:
  - {name: one, address: 192.0.2.1, roles: [etcd, control-plane], vars: {own: secret3}}
  - {name: two, address: 192.0.2.2, roles: [worker], vars: {own: secret4}, ssh: {user: secret5}}
vars: {pin: secret6, spare: secret7, other: secret8}
tasks: [{name: unlock, run: echo $pin secret9}]
addons: [{name: db, chart: {repository: "https://example.com", version: 1.0.0, values: {a: secretA, b: secretB}}}]
`

// seenFromOutside returns the diff for a file in which each first text is replaced by the second.
func seenFromOutside(t *testing.T, replacements ...string) string {
	t.Helper()
	var specs []*config.Cluster
	for _, text := range []string{guarded, strings.NewReplacer(replacements...).Replace(guarded)} {
		file, err := config.Parse("cluster.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		specs = append(specs, file.Cluster)
	}
	diff, _ := json.Marshal(audit.CompareForOutsider(specs[0], specs[1]))
	return string(diff)
}

func TestOutsiderSeesSettingsAndNoPrivateValue(t *testing.T) {
	if diff := seenFromOutside(t); diff != "[]" {
		t.Errorf("the same file differs: %s", diff)
	}
	for _, more := range [][]string{nil, {"  - {name: two", "#"}} {
		diff := seenFromOutside(t, append(more, "secret", "guess", "3.6.17", "3.6.18")...)
		for _, want := range []string{`"from":"3.6.17","to":"3.6.18"`, "etcd.args", "tasks[unlock]", "addons[db]", "nodes[two]"} {
			if !strings.Contains(diff, want) || strings.Contains(diff, "secret") {
				t.Errorf("it lacks %s, or has a secret: %s", want, diff)
			}
		}
	}
}

func TestOutsiderCannotConfirmAGuessAtOneValue(t *testing.T) {
	for _, pair := range [][2]string{{"secret6", "secret9"}, {"secret9", "secret6"}, {"secret7", "secret8"}, {"secret3", "secret7"}, {"secretA", "secretB"}} {
		guessed, unknown := pair[0], pair[1]
		right, wrong := seenFromOutside(t, unknown, "x"), seenFromOutside(t, unknown, "x", guessed, "y")
		if right != wrong || right == "[]" {
			t.Errorf("a right guess at %s gives %s, and a wrong one %s", guessed, right, wrong)
		}
	}
}
