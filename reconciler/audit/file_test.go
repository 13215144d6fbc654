package audit_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/audit"
)

func put(t *testing.T, files map[string][]byte) {
	t.Helper()
	for path, content := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func loadsAgain(t *testing.T, spec *config.Cluster) {
	t.Helper()
	file := audit.WriteFile(spec, t.TempDir())
	put(t, file.Loose)
	again, err := config.Parse("/elsewhere/cluster.yaml", file.Text)
	if err != nil {
		t.Fatalf("%v\n%s", err, file.Text)
	}
	want, _ := json.Marshal(spec)
	if got, _ := json.Marshal(again.Cluster); string(got) != string(want) {
		t.Fatalf("it loads as\n%s\nand not as\n%s\nfrom\n%s", got, want, file.Text)
	}
}

// clusters returns the cluster files of testdata/files.txtar, by name.
func clusters(t *testing.T) map[string]*config.Cluster {
	archive, err := txtar.ParseFile("testdata/files.txtar")
	if err != nil {
		t.Fatal(err)
	}
	dir, specs := t.TempDir(), map[string]*config.Cluster{}
	put(t, map[string][]byte{filepath.Join(dir, "binary"): {0, 1, 0xff}, filepath.Join(dir, "web.tgz"): {0x1f, 0x8b}})
	for _, file := range archive.Files {
		put(t, map[string][]byte{filepath.Join(dir, file.Name): file.Data})
	}
	for _, file := range archive.Files {
		if name, ok := strings.CutSuffix(file.Name, ".cluster"); ok {
			loaded, err := config.Load(filepath.Join(dir, file.Name))
			if err != nil {
				t.Fatal(err)
			}
			specs[name] = loaded.Cluster
		}
	}
	return specs
}

func TestWrittenFileLoadsToTheSameRevision(t *testing.T) {
	for name, spec := range clusters(t) {
		t.Run(name, func(t *testing.T) {
			loadsAgain(t, spec)
			dir := t.TempDir()
			moved := audit.WithPaths(spec, func(path string) string { return dir + path })
			put(t, audit.Sources(moved))
			loadsAgain(t, moved)
		})
	}
}

// The docs show every key, so this covers those that the file gains later.
func TestEveryExampleOfTheDocsLoadsAgain(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	examples := []string{string(config.Example())}
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(text, -1) {
			example := string(block[1])
			for _, line := range []string{
				"apiVersion: reckon/v1", "name: prod", "etcd: {version: 3.6.17}", "kubernetes: {version: 1.34.3}",
				`nodes: [{name: "cp[1:3]", address: "192.0.2.[1:3]", roles: [etcd, control-plane]}, {name: "w[01:03]", address: "192.0.2.[11:13]", roles: [worker]}]`,
			} {
				if key, _, _ := strings.Cut(line, " "); !strings.Contains("\n"+example, "\n"+key) {
					example += line + "\n"
				}
			}
			for key, version := range map[string]string{"etcd": "3.6.17", "kubernetes": "1.34.3"} {
				examples = append(examples, strings.Replace(example, key+":\n", key+":\n  version: "+version+"\n", 1))
			}
			examples = append(examples, example)
		}
	}
	tried := map[string]bool{}
	for _, example := range examples {
		// Many blocks are no cluster files, or name files that are not here.
		if file, err := config.Parse("/etc/reckon/cluster.yaml", []byte(example)); err == nil && !tried[example] {
			tried[example] = true
			loadsAgain(t, file.Cluster)
		}
	}
	if t.Log(len(tried), "examples"); len(tried) < 20 {
		t.Errorf("only %d examples load", len(tried))
	}
}

func FuzzAnyTextLoadsAgain(f *testing.F) {
	for _, text := range []string{
		"", "true", "no", "null", "~", "1e3", "0644", "1.30", "0x1f", "1_000", "10s", "1.2.3", "2001-01-01", "<<", "a: b", "a #b", " lead", "trail ", "a “curly”",
		"a\n", "a\n\n", "\na", "a\n b\n", "a \nb", "a\n\tb\n", "a\r\nb", "---\nb\n", "#!/bin/sh\n\n  x\n", "\u0085\u2028\ufeff\x7f", "é😀", strings.Repeat("long word ", 30),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		quoted := fmt.Sprintf("%+q", text)
		file, err := config.Parse("cluster.yaml", fmt.Appendf(nil, `{apiVersion: reckon/v1, name: prod, etcd: {version: 3.6.17}, kubernetes: {version: 1.34.3},
nodes: [{name: one, address: 192.0.2.1, roles: [etcd, control-plane]}], vars: {a: %s, b: [%[1]s, {? %[1]s : 1}]},
tasks: [{name: t, copy: {to: /x, content: %[1]s}}], addons: [{name: a, chart: {repository: "https://example.com", version: 1.0.0, values: {v: %[1]s}}}]}`, quoted))
		if err != nil {
			t.Skip(err)
		}
		loadsAgain(t, file.Cluster)
	})
}
