package e2e

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const shopManifest = `apiVersion: v1
kind: Secret
metadata: {name: first}
stringData: {password: planted-in-a-manifest}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: last}
data:
  one: a
  two: b
`

const tasksAndAddons = `tasks:
  - {name: note, script: note.sh, disruptive: false}
  - name: wipe
    run: echo wiped >>/root/story
    at: manual
addons:
  - {name: shop, manifests: shop.yaml}
`

func TestSoakWatchedFileThatIsCutShortDeletesAndRunsNothing(t *testing.T) {
	c := newCluster(t, 1, newerKubernetes).give(core+", "+worker, 1)
	files := map[string]string{"cluster.yaml": string(c.text()) + tasksAndAddons, "shop.yaml": shopManifest, "note.sh": "echo begun >>/root/story\necho ended >>/root/story\n"}
	for name, text := range files {
		c.write(name, text)
	}
	c.serve(observeOften...)
	c.wait()
	objects := func() string {
		return c.field("secret/first configmap/last", "{range .items[*]}{.metadata.uid} {.data}{end}")
	}
	before, mark, sawNoOutage := c.logIn().field("configmap/last", "{.data.two}")+objects(), c.mark(), c.pollAPI(1)

	for i, cut := range []struct{ file, before, why string }{
		{"cluster.yaml", "addons:", "it uninstalls the addon shop"},
		{"cluster.yaml", ">>/root/story", "stops in the middle of a line"},
		{"shop.yaml", "---", "it deletes the ConfigMap last"},
		{"shop.yaml", "  two:", "shop.yaml has lost its end"},
		{"note.sh", "echo ended", "the file of the task note has lost its end"},
	} {
		c.step(fmt.Sprintf("%s stops before %q", cut.file, cut.before))
		part, _, _ := strings.Cut(files[cut.file], cut.before)
		c.write(cut.file, part)
		c.says(c.awaitBlock("test", "ApprovalNeeded").Message, cut.why)
		if i == 0 {
			time.Sleep(7 * time.Second) // An edit that is not held takes effect after 5 s.
		}
		c.write(cut.file, files[cut.file])
		c.eventually("the hold to end", func() bool { return c.status().Held == nil })
	}
	c.wait()
	if got := "b" + objects(); got != before || c.status().Revision != 1 {
		t.Fatalf("the objects were %s, and are %s at revision %d", before, got, c.status().Revision)
	}
	c.never(mark, "task", "apply-addon", "prune-addon")
	c.prints(1, "xargs </root/story", "begun ended")

	c.step("ordinary edits need no approval, and a cut that is approved takes effect")
	c.write("note.sh", "echo again >>/root/story\n")
	c.write("shop.yaml", strings.Replace(shopManifest, "two: b", "two: c", 1))
	c.awaitKubectl("two: c", "get", "configmap/last", "-o", "yaml")
	c.eventually("the task to run", func() bool { return c.sh(1, "xargs </root/story") == "begun ended again" })
	first, _, _ := strings.Cut(shopManifest, "---")
	c.write("shop.yaml", first)
	c.awaitBlock("test", "ApprovalNeeded")
	c.reckon("approve", fmt.Sprint(c.status().Held.Number))
	if left := c.kubectl("get", "secrets,configmaps", "-o", "name"); strings.Contains(left, "last") || !strings.Contains(left, "first") {
		t.Fatalf("these are left: %s", left)
	}
	sawNoOutage()

	c.step("the state folder holds no named file in the clear")
	c.check(filepath.WalkDir(c.state, func(path string, entry fs.DirEntry, err error) error {
		if entry.Name() == "downloads" {
			return fs.SkipDir
		}
		// A revision has a script as it is, and a manifest in base64.
		if content, _ := os.ReadFile(path); strings.Contains(string(content), "/root/story") || strings.Contains(string(content), "YXBpVmVyc2lvbjogdjEKa2luZDogU2VjcmV0") {
			t.Errorf("%s holds one", path)
		}
		return err
	}))
}

// Each task prints "planted-secret", which is in no script.
const tasksThatPrint = `
tasks:
  - {name: pick, runOnce: true, register: picked, run: echo planted secret | tr ' ' -}
  - {name: optional, ignoreErrors: true, run: "echo planted secret | tr ' ' -; exit 3"}
  - {name: lookup, hosts: h1, when: "node.labels[results.picked.stdout] == 'x'", run: "true"}
  - {name: fails, hosts: h2, run: "echo planted secret | tr ' ' - >&2; exit 4"}
  - {name: by-hand, at: manual, disruptive: false, when: "node.name == 'h2' || node.labels[results.picked.stdout] == 'x'", run: "echo planted secret | tr ' ' -; exit 5"}
`

func TestSoakWhatATaskPrintedIsServedOnlyWithTheToken(t *testing.T) {
	const planted, token = "planted-secret", "a-token-of-enough-letters"
	r := newRig(t, 2).members(1, 2)
	r.file.top = tasksThatPrint
	d := r.save().serve(observeOften...)
	r.eventually("the daemon to have read its file", func() bool { return r.try("status").status == 0 })
	r.says(r.awaitBlock("h1", "TaskInvalid").Message, planted)
	r.says(r.awaitBlock("h2", "TaskFailed").Message, planted)
	r.expect(1, []string{"run"}, planted)
	r.says(r.reckon("events"), planted)

	routes := []string{"/", "/metrics", "/readyz", "/api/v1/clusters", "/page/test/timeline", "/page/test/feed?find=planted"}
	for _, route := range []string{"", "/events", "/targets"} {
		routes = append(routes, "/api/v1/clusters/test"+route)
	}
	for at := range r.mark() {
		routes = append(routes, fmt.Sprint("/api/v1/clusters/test?at=", at+1), fmt.Sprint("/page/test/outline?at=", at+1), fmt.Sprint("/page/test/feed?at=", at+1))
	}
	for _, route := range routes {
		if status, body := r.get(route); status != http.StatusOK || strings.Contains(body, planted) {
			t.Errorf("%s answers %d: %s", route, status, body)
		}
	}
	_, feed := r.get("/page/test/feed?find=status+4")
	r.says(feed, "task fails failed", "--token-file")
	if d.stop(); strings.Contains(d.logged(), planted) {
		t.Errorf("the daemon has logged it:\n%s", d.logged())
	}

	r.write("token", token)
	r.serve("--token-file", filepath.Join(filepath.Dir(r.path), "token"))
	r.awaitBlock("h2", "TaskFailed")
	client := &http.Client{Transport: &http.Transport{DialContext: r.lab.Dial, DisableKeepAlives: true}, Timeout: patience}
	for _, route := range []string{"/api/v1/clusters/test", "/api/v1/clusters/test/events", "/page/test/feed?find=planted"} {
		if status, _ := r.get(route); status != http.StatusUnauthorized {
			t.Errorf("without the token, %s answers %d", route, status)
		}
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1:9440"+route, http.NoBody)
		r.check(err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := client.Do(request)
		r.check(err)
		body, err := io.ReadAll(response.Body)
		r.check(err)
		r.check(response.Body.Close())
		r.says(string(body), planted)
	}
}
