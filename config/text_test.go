package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// asSaved returns a text in each of the forms that Windows' editors and shells write.
func asSaved(t *testing.T, text string) map[string]string {
	t.Helper()
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	must(t, err)
	return map[string]string{"CRLF": crlf, "byte-order mark": "\ufeff" + text, "UTF-16": utf16}
}

func TestNamedFilesMeanTheSameHoweverTheyWereSaved(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "patches"), 0o700))
	files := map[string]string{
		"cluster.yaml": withKubernetes("patches: patches") + "containerd: {registries: {a: {caFile: ca.crt}}}\n" +
			"tasks: [{name: a, include: tasks.yaml}]\naddons: [{name: a, manifests: app.yaml}]\n",
		"tasks.yaml":                  "tasks:\n  - {name: b, script: start.sh}\n",
		"start.sh":                    "#!/bin/sh\necho 'é \ufffd'\n",
		"app.yaml":                    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {a: é \ufffd}\n",
		"patches/kube-apiserver.yaml": "# \ufffd\na: b\n",
		"ca.crt":                      newCertificate(t),
	}
	load := func(t *testing.T, changed, content string) string {
		t.Helper()
		for name, text := range files {
			writeFile(t, filepath.Join(dir, name), text)
		}
		writeFile(t, filepath.Join(dir, changed), content)
		file, err := Load(filepath.Join(dir, "cluster.yaml"))
		must(t, err)
		return jsonOf(t, file.Cluster)
	}
	want := load(t, "ca.crt", files["ca.crt"])
	for name, text := range files {
		for form, content := range asSaved(t, text) {
			t.Run(name+" with "+form, func(t *testing.T) { equal(t, load(t, name, content), want) })
		}
	}
}

func TestScriptKeepsACarriageReturnThatEndsNoLine(t *testing.T) {
	equal(t, mustParse(t, withTasks(`{name: a, run: "tr -d '\r'\r\n"}`)).Tasks[0].Script, "tr -d '\r'\n")
}

func TestScriptWhoseLinesEndInCarriageReturnsIsRefused(t *testing.T) {
	for _, end := range []string{"", "\r", "\r\n"} {
		path := filepath.Join(t.TempDir(), "old.sh")
		writeFile(t, path, "# one comment, to a shell\rtouch /done"+end)
		equal(t, strings.Contains(problemsOf(t, withTasks("{name: a, script: "+path+"}")).Error(), "save it with LF"), true)
	}
}

func TestPrivateKeyIsFoundHoweverItWasSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	for form, content := range asSaved(t, "-----BEGIN PRIVATE KEY-----\n") {
		writeFile(t, path, content)
		refusals{form: {withTasks("{name: a, copy: {from: " + path + ", to: /key}}"), "holds a private key"}}.run(t)
	}
}

func TestSecretIsDecodedOnlyAsText(t *testing.T) {
	secret := Secret{File: filepath.Join(t.TempDir(), "secret")}
	for _, content := range asSaved(t, "päss\n") {
		writeFile(t, secret.File, content)
		got, err := secret.ReadText()
		must(t, err)
		equal(t, got, "päss")
	}
	writeFile(t, secret.File, "\xff\xfebytes")
	got, err := secret.Read()
	must(t, err)
	equal(t, got, "\xff\xfebytes")
}

func TestBrokenClusterFileIsKnownHoweverItWasSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cluster.yaml")
	for form, content := range asSaved(t, head+"nodes: [\n") {
		if writeFile(t, path, content); !IsClusterFile(path) {
			t.Errorf("with %s, it is passed over", form)
		}
	}
}

func TestEveryEscapeOfJSONIsRead(t *testing.T) {
	got := mustParse(t, `{"apiVersion": "reckon\/v1", "name": "prod", "etcd": {"version": "3.6.17"},
		"nodes": [{"name": "a", "address": "a", "roles": "etcd"}],
		"tasks": [{"name": "a", "run": "\ud83d\uDE00 \u00e9 \\/ \\ud83d\\ude00"}]}`)
	equal(t, got.Tasks[0].Script, `😀 é \/ \ud83d\ude00`)
}

func TestMistakeInAValuesFileIsReportedAtItsLine(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "Chart.yaml"), "name: web\n")
	values := filepath.Join(dir, "values.yaml")
	for content, want := range map[string]string{
		"a: b\npassword: *s3cret\n": "values.yaml:2: invalid YAML: an alias (*name) has no anchor",
		"- a\n":                     `values.yaml:1:1: a values file holds "key: value" pairs`,
		"a: b\na: c\n":              "with each key once",
	} {
		writeFile(t, values, content)
		refusals{want: {withKubernetes("") + "addons: [{name: web, chart: {path: " + dir + ", valuesFiles: " + values + "}}]", want}}.run(t)
	}
}
