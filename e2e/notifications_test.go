package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/reckon/reckon/events"
)

const webhookSecret = "s3cr3t-of-the-webhook"

// webhook is a receiver inside the lab's network.
type webhook struct {
	// entry has the keys of its entry in notifications, but for the name.
	entry string

	mu    sync.Mutex
	down  bool
	taken []string
}

func (r *rig) newWebhook() *webhook {
	w := &webhook{}
	listener, err := r.lab.Listen()
	r.check(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: w}}
	server.Start()
	r.t.Cleanup(server.Close)
	url, token := filepath.Join(r.t.TempDir(), "url"), filepath.Join(r.t.TempDir(), "token")
	r.check(os.WriteFile(url, []byte(server.URL+"/"+webhookSecret+"\n"), 0o600))
	r.check(os.WriteFile(token, []byte("Bearer "+webhookSecret+"\n"), 0o600))
	w.entry = fmt.Sprintf("url: {file: %q}, headers: {Authorization: {file: %q}}", url, token)
	return w
}

func (w *webhook) ServeHTTP(answer http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case request.Header.Get("Authorization") != "Bearer "+webhookSecret:
		answer.WriteHeader(http.StatusUnauthorized)
	case w.down || err != nil:
		http.Error(answer, "cannot serve "+request.URL.Path, http.StatusServiceUnavailable)
	default:
		w.taken = append(w.taken, string(body))
	}
}

func (w *webhook) setDown(down bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.down = down
}

// bodies leaves out an immediate repeat, which a crash may cause.
func (w *webhook) bodies() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Compact(slices.Clone(w.taken))
}

func (w *webhook) has(text string) bool {
	return strings.Contains(strings.Join(w.bodies(), "\n"), text)
}

// hasEveryEvent fails unless the webhook gets the log as it is now, in order, from the first revision on.
func (r *rig) hasEveryEvent(w *webhook) {
	r.t.Helper()
	all := r.log(0)
	all = all[slices.IndexFunc(all, func(e events.Event) bool { return e.Type == events.RevisionAccepted }):]
	r.eventually("the last event to be delivered", func() bool { return w.has(`"` + all[len(all)-1].ID + `"`) })
	bodies := w.bodies()
	for i, want := range all {
		var got events.Event
		if r.check(json.Unmarshal([]byte(bodies[i]), &got)); got.ID != want.ID {
			r.t.Fatalf("delivery %d is event %s, want %s", i, got.ID, want.ID)
		}
	}
}

func TestSoakNotificationsSurviveACrash(t *testing.T) {
	r := newRig(t, 1).members(1)
	audit, chat := r.newWebhook(), r.newWebhook()
	r.file.top = fmt.Sprintf("notifications: [{name: audit, types: ['*'], %s}, {name: chat, format: slack, %s}]", audit.entry, chat.entry)

	r.step("a cluster is built and rolled while one receiver is down, and the other hears nothing")
	audit.setDown(true)
	d := r.save().serve("--look-interval", "1s")
	r.wait()
	r.edit(func() {
		r.file.etcd = "args: {snapshot-count: 5000}"
		r.save()
	})
	shown := r.reckon("status")
	r.says(shown, "notifications to audit have waited since", "503 Service Unavailable", "notifications to chat are up to date")
	r.says(r.metrics(), `timestamp_seconds{cluster="test",receiver="audit"} 1.`, `timestamp_seconds{cluster="test",receiver="chat"} 0`)
	if all := shown + r.reckon("status", "-o", "json") + r.reckon("events", "-o", "json") + r.metrics() + d.logged(); strings.Contains(all, webhookSecret) {
		t.Errorf("the secret shows in:\n%s", all)
	}

	r.step("a file is rejected and the daemon is killed before either has heard of it")
	chat.setDown(true)
	r.check(os.WriteFile(r.path, append(r.text(), "<!channel>: 1\n"...), 0o600))
	r.eventually("the rejection", func() bool { return r.log(0).has(events.RevisionRejected, "test") })
	d.kill()
	audit.setDown(false)
	chat.setDown(false)
	r.save().serve("--look-interval", "1s")
	r.eventually("the resolution", func() bool { return chat.has("accepted") })
	if got := chat.bodies(); len(got) != 2 || !strings.Contains(got[0], "the file is rejected") {
		t.Errorf("the chat has had:\n%s", strings.Join(got, "\n"))
	}
	r.hasEveryEvent(audit)

	r.step("a block and its end are reported")
	r.reckon("pause")
	r.sh(1, "systemctl stop etcd")
	r.eventually("the block", func() bool { return chat.has("blocked by Paused") && chat.has("quorum lost") })
	r.reckon("resume")
	r.eventually("its end", func() bool { return chat.has("unblocked: Paused") && chat.has("quorum restored") })
	t.Log(strings.Join(chat.bodies(), "\n"))
}

func TestSoakStandbyTakesOverTheNotifications(t *testing.T) {
	r := newRig(t, 1).members(1)
	audit := r.newWebhook()
	r.file.top = fmt.Sprintf("notifications: [{name: audit, types: ['*'], %s}]", audit.entry)
	r.useOutsideNATS()
	leader, standby := leaderFirst(r.newPeer("127.0.0.1:9441"), r.newPeer("127.0.0.1:9442"))
	leader.wait()
	leader.hasEveryEvent(audit)

	audit.setDown(true)
	leader.reckon("pause")
	r.eventually("the standby to show the failure", func() bool {
		_, report := standby.get("/api/v1/clusters/test")
		return strings.Contains(report, "503 Service Unavailable")
	})
	leader.daemon.kill()
	audit.setDown(false)
	r.eventually("the takeover", standby.leads)
	standby.reckon("resume")
	standby.hasEveryEvent(audit)
}

func TestSoakReplacedLogSendsNoOldHistory(t *testing.T) {
	r := newRig(t, 1).members(1)
	audit := r.newWebhook()
	r.file.etcd = fmt.Sprintf("backup: {to: %q}", t.TempDir())
	r.file.top = fmt.Sprintf("notifications: [{name: audit, types: [cluster.converged, cluster.imported, cluster.adopting], %s}]", audit.entry)
	delivers := func(operator *rig, want ...events.Type) {
		t.Helper()
		before, last := len(audit.bodies()), operator.log(operator.lastOf(events.ClusterConverged) - 1)[0]
		d := operator.serve()
		r.eventually("the last event to be delivered", func() bool { return audit.has(`"` + last.ID + `"`) })
		d.stop()
		for i, body := range audit.bodies()[before:] {
			if got := decode[events.Event](r, body); got.Log() != last.Log() || i < len(want) && got.Type != want[i] {
				t.Fatalf("delivery %d is %s, want %v of the log %s", i, body, want, last.Log())
			}
		}
	}
	delivers(r.apply(), events.ClusterConverged)
	r.reckon("backup", "now")

	r.step("a restore into a new state folder")
	restorer := r.withOnlyTheKey().save()
	restorer.reckon("restore", "latest", "-f", restorer.path, "--yes")
	delivers(restorer, events.ClusterImported, events.ClusterConverged)

	r.step("an adoption into another")
	adopter := r.withOnlyTheKey().save()
	adopter.reckon("adopt", "-f", adopter.path, "--yes")
	adopter.reckon("resume")
	delivers(adopter.apply(), events.ClusterAdopting, events.ClusterConverged)
}
