package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func withTasks(tasks ...string) string {
	return minimal + "vars: {size: 3, disk: /dev/sdb, token: {env: TOKEN}}\ntasks:\n  - " + strings.Join(tasks, "\n  - ") + "\n"
}

func withWhen(expression string) string {
	return withTasks("{name: a, run: b, register: first}", "{name: b, run: b, when: '"+expression+"'}")
}

func TestBadTasksAreRefused(t *testing.T) {
	refusals{
		"no action":       {withTasks("{name: a}"), "does nothing"},
		"two actions":     {withTasks("{name: a, run: b, copy: {content: c, to: /d}}"), "both run and copy"},
		"a repeated name": {withTasks("{name: a, run: b}", "{name: a, run: b}"), "another task is named"},
		"a point":         {withTasks("{name: a, run: b, at: after-jion}"), `did you mean "after-join"`},
		"a batch":         {withTasks("{name: a, run: b, serial: [1, 0%]}"), "is not an amount"},
		"serial at drain": {withTasks("{name: a, run: b, at: before-drain, serial: 1}"), "has no meaning"},
		"no hosts":        {withTasks("{name: a, run: b, hosts: []}"), "is empty"},
		"a mode":          {withTasks("{name: a, copy: {content: c, to: /d, mode: rw}}"), "not in octal"},
		"a template":      {withTasks("{name: a, copy: {content: '{{ port }}', to: /d, template: true}}"), "{{.vars.port}}"},
		"a var's name":    {withTasks("{name: a, run: b, vars: {my-disk: c}}"), "environment variable"},
		"the path":        {withTasks("{name: a, run: b, vars: {PATH: c}}"), "belongs to the shell"},
		"a missing file":  {withTasks("{name: a, script: /nowhere.sh}"), "cannot read"},

		"an unknown fact":   {withWhen(`facts.cpu > 1`), "did you mean facts.cpus?"},
		"an unknown result": {withWhen(`results.second.failed`), "there is no results.second.failed"},
		"a result's field":  {withWhen(`results.first.stdot == ""`), "did you mean results.first.stdout?"},
		"a wrong type":      {withWhen(`vars.size == "3"`), "no matching overload"},
		"no truth":          {withWhen(`vars.disk`), "not true or false"},
		"a secret":          {withWhen(`vars.token == ""`), "is a secret"},
		"Jinja":             {withWhen(`size > 2 and disk`), "write CEL"},
	}.run(t)
	mustParse(t, withWhen(`has(vars.other) || "etcd" in node.roles && vars.disk.startsWith("/dev") && !results.first.skipped && node.labels["a"] == "b"`))
}

func TestVarsKeepTheTextAsTyped(t *testing.T) {
	vars := mustParse(t, minimal+"vars: {a: 1.30, b: 0644, c: 7, d: true, e: no, f: '7', g: [1, x]}").Vars
	var got []string
	for _, name := range strings.Fields("a b c d e f g") {
		got = append(got, string(vars[name]))
	}
	equal(t, strings.Join(got, " "), `"1.30" "0644" 7 true "no" "7" [1,"x"]`)
}

func TestIncludeCoversItsTasksAndReportsItsOwnLines(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "lib"), 0o700))
	included := filepath.Join(dir, "lib", "agent.yaml")
	writeFile(t, filepath.Join(dir, "lib", "start.sh"), "echo started\r\n")
	writeFile(t, included, "vars: {port: 1}\ntasks:\n  - {name: start, script: start.sh, when: vars.port > 0, tags: b, serial: 2}\n")
	content := []byte(withTasks("{name: agent, include: lib/agent.yaml, at: manual, when: vars.size > 1, tags: a, ignoreErrors: true, serial: 1, vars: {x: y}}"))
	file, err := Parse(filepath.Join(dir, "cluster.yaml"), content)
	must(t, err)
	equal(t, file.Cluster.Tasks, []Task{{
		Name: "agent/start", At: Manual, When: []string{"vars.size > 1", "vars.port > 0"}, Script: "echo started\n", Tags: []string{"a", "b"}, IgnoreErrors: true,
		Serial: []Serial{{"agent", []Amount{"1"}}, {"agent/start", []Amount{"2"}}}, Timeout: file.Cluster.Tasks[0].Timeout,
		Defaults: Vars{"port": []byte("1")}, Vars: Vars{"x": []byte(`"y"`)},
	}})

	for text, want := range map[string]string{
		"tasks:\n  - {name: a, run: b, retrys: 1}":     `agent.yaml:2:23: unknown key "retrys"`,
		"tasks:\n  - {name: a, include: agent.yaml}\n": "includes itself",
	} {
		writeFile(t, included, text)
		if _, err := Parse(filepath.Join(dir, "cluster.yaml"), content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestBadAddonsAreRefused(t *testing.T) {
	manifest := filepath.Join(t.TempDir(), "a.yaml")
	writeFile(t, manifest, "apiVersion: v1\nkind: Service\nmetadata: {name: a}\n---\nkind: Service\n")
	with := func(addons ...string) string {
		return withKubernetes("") + "addons:\n  - " + strings.Join(addons, "\n  - ") + "\n"
	}
	const gate = "ready: [{path: /livez}]"
	refusals{
		"no Kubernetes":   {minimal + "addons: [{name: a, " + gate + "}]", "needs a kubernetes section"},
		"nothing":         {with("{name: a}"), "does nothing"},
		"a URL":           {with("{name: a, manifests: 'https://example.com/a.yaml'}"), "download it"},
		"no object":       {with("{name: a, manifests: " + manifest + "}"), "a.yaml:5:1: this is no object"},
		"an unknown need": {with("{name: web, needs: wbe, " + gate + "}"), "unknown value"},
		"a circle":        {with("{name: a, needs: b, "+gate+"}", "{name: b, needs: a, "+gate+"}"), "a, b lead in a circle"},
		"a range":         {with("{name: a, chart: {repository: charts.example.com, version: ^1.2}}"), "exact version"},
		"no chart":        {with("{name: a, chart: " + filepath.Dir(manifest) + "}"), "has no Chart.yaml"},
		"no time":         {with("{name: a, timeout: 0s, " + gate + "}"), "addons[0].timeout is 0s; make it longer"},
		"a selector":      {with("{name: a, ready: [{selector: 'app: web'}]}"), "not a label selector"},
		"both":            {with("{name: a, ready: [{selector: a=b, path: /livez}]}"), "or a path"},
	}.run(t)
}
