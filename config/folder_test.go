package config

import "testing"

func TestClusterFilesAreToldFromTheirNeighbours(t *testing.T) {
	t.Chdir(t.TempDir())
	const ours = "apiVersion: reckon/v1\n"
	for _, c := range []struct {
		name, content string
		want          bool
	}{
		{"prod.yaml", ours, true},
		{"prod.json", `{"apiVersion": "reckon/v1"}`, true},
		{"broken.yml", ours + "nodes: [", true},
		{"unversioned.yaml", "{name: a, etcd: {}, nodes: []}", true},
		{"prod.yaml~", ours, false},
		{".#prod.yaml", ours, false},
		{"manifest.yaml", "apiVersion: v1\nkind: Namespace\n---\napiVersion: v1\nkind: Secret", false},
		{"tasks.yaml", "- {name: a, run: date}", false},
		{"empty.yaml", "", false},
	} {
		if writeFile(t, c.name, c.content); IsClusterFile(c.name) != c.want {
			t.Errorf("IsClusterFile(%s) is %t", c.name, !c.want)
		}
	}
}
