package e2e

import (
	"bytes"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/reckon/reckon/events"
)

// serveMirror serves a folder until the test ends, and returns its URL. A request from a host goes to forHosts.
func (r *rig) serveMirror(listen func() (net.Listener, error), folder string, forHosts http.HandlerFunc) string {
	listener, err := listen()
	r.check(err)
	files := http.FileServer(http.Dir(folder))
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if forHosts != nil && strings.HasPrefix(request.UserAgent(), "curl/") {
			forHosts(w, request)
			return
		}
		files.ServeHTTP(w, request)
	})}}
	server.Start()
	r.t.Cleanup(server.Close)
	return server.URL
}

// transfers returns the sum of a host's, with the last reason for a fallback.
func (l log) transfers(r *rig, host string) (sum events.Transfer) {
	for _, event := range l {
		if event.Type == events.ActionSucceeded && event.Subject == host {
			one := decode[events.Action](r, string(event.Data)).Transfer
			sum.Downloaded, sum.Sent, sum.OverSSH = sum.Downloaded+one.Downloaded, sum.Sent+one.Sent, sum.OverSSH+one.OverSSH
			if one.Fallback != "" {
				sum.Fallback = one.Fallback
			}
		}
	}
	return sum
}

func (r *rig) received(host int) int64 {
	count, err := r.host(host).Received(r.t.Context())
	r.check(err)
	return count
}

func hostDownloadsForItselfOrIsSentTheProgram(r *rig) {
	const program = "/usr/local/bin/etcdutl"
	folder, original := r.file.mirror, r.sh(1, "sha256sum "+program)
	defer func() { r.file.mirror = folder }()
	restore := func(mirror string, phrases ...string) events.Transfer {
		r.t.Helper()
		mark := r.mark()
		r.sh(1, "rm "+program)
		r.file.mirror = mirror
		r.expect(0, r.applyArgs(), phrases...)
		if got := r.sh(1, "sha256sum "+program+"*"); got != original {
			r.t.Fatalf("the host has:\n%s\nwant only %s", got, original)
		}
		if r.log(mark).has(events.ActionFailed, "h1") {
			r.t.Fatal("an action failed")
		}
		return r.log(mark).transfers(r, "h1")
	}

	r.step("the host downloads a program that it lacks from the mirror")
	if moved := restore(r.serveMirror(r.lab.ListenForHosts, folder, nil), "the host downloaded"); moved.Downloaded == 0 || moved.Sent != 0 {
		r.t.Fatalf("the transfer was %+v", moved)
	}

	r.step("a mirror that gives the host one wrong byte is passed over")
	restore(r.serveMirror(r.lab.ListenForHosts, folder, func(w http.ResponseWriter, request *http.Request) {
		content, _ := os.ReadFile(filepath.Join(folder, request.URL.Path))
		// The time in gzip's header, so that the archive would still unpack.
		content[4]++
		_, _ = bytes.NewReader(content).WriteTo(w)
	}), "over SSH, since the host cannot download", "its checksum is wrong")

	r.step("so is one that only the daemon can reach")
	restore(r.serveMirror(r.lab.Listen, folder, nil), "the server cannot be reached")
}

func TestSoakNodesDownloadForThemselvesOrWaitOnceForAMirrorThatHangs(t *testing.T) {
	c := newCluster(t, 2, newerKubernetes).give(core, 1).give(worker, 2)
	folder := filepath.Join(t.TempDir(), "bundle")
	c.reckon("bundle", "-f", c.save().path, "--to", folder)
	var hung atomic.Int32
	c.file.mirror = c.serveMirror(c.lab.ListenForHosts, folder, func(w http.ResponseWriter, request *http.Request) {
		if !strings.HasPrefix(request.RemoteAddr, c.host(2).Address().String()+":") {
			http.FileServer(http.Dir(folder)).ServeHTTP(w, request)
			return
		}
		hung.Add(1)
		<-request.Context().Done()
	})
	c.check(c.host(2).Throttle(100))
	c.apply()
	c.logIn().ready(1, 2)

	c.step("the control plane has downloaded its programs and images")
	if moved := c.log(0).transfers(c.rig, "h1"); moved.Sent != 0 || moved.Downloaded < 500e6 {
		t.Fatalf("the transfer was %+v", moved)
	}

	c.step("the worker has asked once, and was sent its own compressed")
	moved := c.log(0).transfers(c.rig, "h2")
	c.says(moved.Fallback, "did not deliver within 10 s")
	if received := c.received(2); hung.Load() != 1 || moved.Downloaded != 0 || received > moved.Sent/2 {
		t.Fatalf("it asked %d times and received %d bytes, and the transfer was %+v", hung.Load(), received, moved)
	}
	if left := c.sh(2, "find /usr/local/bin /opt/cni/bin /var/lib/containerd -maxdepth 1 -name '*.reckon-*'"); left != "" {
		t.Fatalf("%s was left", left)
	}
}
