package daemon_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/internal/review"
	"github.com/reckon/reckon/reconciler/web"
)

const reviewed = `apiVersion: reckon/v1
name: prod
ssh: {identityFile: ../keys/id, knownHostsFile: /etc/ssh/known, sudoPassword: {file: sudo}, configFile: ~/.ssh/other}
etcd: {version: 3.6.17}
nodes:
  - {name: one, address: 192.0.2.1, roles: [etcd], vars: {pin: hunter2}}
vars: {token: {file: secrets/token}}
tasks: [{name: motd, at: before-install, copy: {from: motd, to: /etc/motd, template: true}}]
`

// recordedLog is a cluster whose hosts nobody has visited.
type recordedLog struct {
	events []events.Event
	blobs  map[string][]byte
}

func (l *recordedLog) Append(_ context.Context, batch []events.Event) error {
	l.events = append(l.events, batch...)
	return nil
}

func (l *recordedLog) PutBlob(_ context.Context, content []byte) (string, error) {
	digest := string(fsm.DigestOf(content))
	l.blobs[digest] = content
	return digest, nil
}

func (l *recordedLog) Blob(_ context.Context, digest string) ([]byte, error) {
	return l.blobs[digest], nil
}

func (l *recordedLog) Replay(_ context.Context, handle func(events.Event) error) error {
	for _, event := range l.events {
		if err := handle(event); err != nil {
			return err
		}
	}
	return nil
}

// pipeline is a checkout, and the plan route of a daemon that has the same file in another folder.
type pipeline struct {
	*site
	daemon   client.Daemon
	server   *httptest.Server
	checkout string
}

func newPipeline(t *testing.T, limits review.Limits) *pipeline {
	p := &pipeline{site: &site{T: t, Client: client.Client{Notef: t.Logf}}, checkout: t.TempDir()}
	own := t.TempDir()
	for _, folder := range []string{own, p.checkout} {
		p.put(filepath.Join(folder, "prod/cluster.yaml"), reviewed)
		p.put(filepath.Join(folder, "prod/motd"), strings.Repeat("hunter2 {{.vars.token}}\n", 100))
		p.put(filepath.Join(folder, ".git/config"), "hunter2")
	}
	file, log := p.load(filepath.Join(own, "prod/cluster.yaml")), &recordedLog{blobs: map[string][]byte{}}
	file.Cluster.Nodes[0].SSH.ConfigFile = "/home/daemon/.ssh/other"
	_, err := reconciler.Record(t.Context(), "prod", log, nil, reconciler.Request{Op: reconciler.OpSubmit, File: &reconciler.File{Path: file.Path, Spec: file.Cluster}})
	p.must(err)

	p.Settings = config.Settings{TokenFile: filepath.Join(p.checkout, "token")}
	p.put(p.Settings.TokenFile, "0123456789abcdef\n")
	p.put(filepath.Join(own, "token"), "0123456789abcdef\n")
	access, err := web.NewAccessControl(web.Access{Listen: "127.0.0.1:0", TokenFile: filepath.Join(own, "token")}, zerolog.Nop())
	p.must(err)
	mux := http.NewServeMux()
	mux.Handle("POST /api/v1/clusters/{name}/plan", review.NewHandler(func(context.Context, string) (reconciler.LogReader, error) { return log, nil }, limits))
	p.server = httptest.NewTLSServer(access.Guard(mux))
	t.Cleanup(p.server.Close)
	p.daemon = client.Daemon{URL: p.server.URL, CAFile: filepath.Join(own, "ca.crt")}
	p.put(p.daemon.CAFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})))
	return p
}

func (p *pipeline) put(path, content string) {
	p.must(os.MkdirAll(filepath.Dir(path), 0o700))
	p.must(os.WriteFile(path, []byte(content), 0o600))
}

// plan returns the plan as JSON, or the error, for the file with each first text replaced by the second.
func (p *pipeline) plan(replacements ...string) string {
	path := filepath.Join(p.checkout, "prod/cluster.yaml")
	p.put(path, strings.NewReplacer(replacements...).Replace(reviewed))
	next, err := p.PlanAt(p.Context(), p.daemon, path)
	if err != nil {
		return err.Error()
	}
	text, _ := json.Marshal(next)
	return string(text)
}

func (p *pipeline) says(got string, phrases ...string) {
	p.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(got, phrase) || strings.Contains(got, "hunter2") {
			p.Errorf("this lacks %q, or has the secret: %s", phrase, got)
		}
	}
}

func TestCheckoutAtAnotherPathIsNoChange(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, review.DefaultLimits)
	p.says(p.plan(), `"newRevision":false,"from":1,"assumed"`)
	p.says(p.plan("file: sudo", "file: other", "3.6.17", "3.6.18"), `"newRevision":true`, `"path":"nodes[one].ssh"`, `"from":"3.6.17","to":"3.6.18"`, `"action":"found"`)
	p.says(p.plan("roles: [etcd]", "roles: [etcd, control-plane]", "etcd: {", "kubernetes: {version: 1.34.3}\netcd: {"), `"action":"join-node"`, `"blocked":[]`)
}

func TestReviewedFileCannotNameWhatLiesOutsideItsCheckout(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, review.DefaultLimits)
	outside := filepath.Join(t.TempDir(), "private")
	p.put(outside, "hunter2: {{hunter2")
	p.must(os.Symlink(outside, filepath.Join(p.checkout, "prod/link")))
	for name, want := range map[string]string{outside: "leads out of", "link": "leads out of", "../.git/config": "may hold credentials", "../token": "may hold credentials"} {
		p.says(p.plan("from: motd", "from: "+name), want)
	}
}

func TestDaemonOutlivesWhatItCannotPlan(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, review.Limits{Size: 1 << 20, Memory: 128 << 20, Time: time.Minute})
	for body, want := range map[string]int{
		"": 400, "{}": 400, `{"spec": {"nodes": [{}], "future": 1}}`: 400, strings.Repeat(" ", 1<<20+1): 413,
		`{"spec": {"name": "prod", "nodes": [{"name": "one", "roles": ["control-plane"]}], "kubernetes": {}}}`: 400,
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, p.server.URL+"/api/v1/clusters/prod/plan", strings.NewReader(body))
		p.must(err)
		request.Header.Set("Authorization", "Bearer 0123456789abcdef")
		response, err := p.server.Client().Do(request)
		p.must(err)
		answer, _ := io.ReadAll(response.Body)
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%.100s gives %d, and not %d: %s", body, response.StatusCode, want, answer)
		}
	}
	p.says(p.plan("from: motd", `content: '{{range 1000000000}}{{printf "%99999d" 1}}{{end}}'`), "more memory than the limit")
	p.says(p.plan(), `"newRevision":false`)
}

func TestEndlessTemplateIsStopped(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, review.Limits{Size: 1 << 20, Memory: 1 << 30, Time: time.Second})
	p.says(p.plan("from: motd", "content: '{{range 99999999999999}}{{end}}'"), "longer than the limit of 1s")
}

func TestPlanAtADaemonExplainsBadSettings(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, review.DefaultLimits)
	right := p.daemon
	for want, daemon := range map[string]client.Daemon{
		"name that CA's file with --ca-file": {URL: right.URL},
		"holds no certificate":               {URL: right.URL, CAFile: p.Settings.TokenFile},
		"takes a URL":                        {},
		"and no plan":                        {URL: right.URL + "/other", CAFile: right.CAFile},
	} {
		p.daemon = daemon
		p.says(p.plan(), want)
	}
	p.daemon = right
	p.put(p.Settings.TokenFile, "wrong")
	p.says(p.plan(), "does not take the token")

	open, err := web.NewAccessControl(web.Access{Listen: "127.0.0.1:0"}, zerolog.Nop())
	p.must(err)
	server := httptest.NewServer(open.RequireToken(nil))
	defer server.Close()
	p.daemon = client.Daemon{URL: server.URL}
	p.says(p.plan(), "start it with --token-file")
}

func TestDroppedHostsVariablesAndTasksOutputAreHiddenFromTheFile(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, review.DefaultLimits)
	file, log := p.load(filepath.Join(p.checkout, "prod/cluster.yaml")), &recordedLog{blobs: map[string][]byte{}}
	_, err := reconciler.Record(t.Context(), "prod", log, nil, reconciler.Request{Op: reconciler.OpSubmit, File: &reconciler.File{Spec: file.Cluster}})
	p.must(err)
	state, err := reconciler.Replay(t.Context(), "prod", log)
	p.must(err)
	dropped, next := state.Hosts[0], *file.Cluster
	next.Nodes = []config.Node{{Name: "two", Address: "192.0.2.2", InternalAddress: "192.0.2.2", Roles: []config.Role{config.RoleEtcd}}}
	receipts := map[string]fsm.Receipt{"token": {TaskResult: fsm.TaskResult{Stdout: "hunter2"}}}
	dropped.Observation = &fsm.Observation{Receipts: receipts}
	_, assumed, err := reconciler.PreviewRecorded(state, reconciler.File{Spec: &next})
	p.must(err)
	p.says(fmt.Sprintf("%s", dropped.Config.Vars), `pin:""`)
	if p.says(fmt.Sprint(assumed), "what tasks have registered is empty"); receipts["token"].Stdout != "" {
		t.Error("the file's expressions can read what a task has registered")
	}
}
