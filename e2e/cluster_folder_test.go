package e2e

import (
	"bytes"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// playSystemd returns a function that waits for the next state that a daemon of the rig reports.
func (r *rig) playSystemd() (next func() string) {
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(r.lab.Dir(), "notify")})
	r.check(err)
	r.t.Cleanup(func() { r.check(socket.Close()) })
	r.settings = append(r.settings, "NOTIFY_SOCKET="+socket.LocalAddr().String())
	return func() string {
		r.t.Helper()
		r.check(socket.SetReadDeadline(time.Now().Add(patience)))
		state := make([]byte, 256)
		size, err := socket.Read(state)
		r.check(err)
		return string(state[:size])
	}
}

func TestSoakClustersInAFolderFailIndependently(t *testing.T) {
	r := newRig(t, 2)
	folder := t.TempDir()
	put := func(name string, content []byte) string {
		path := filepath.Join(folder, name+".yaml")
		r.check(os.WriteFile(path, content, 0o600))
		return path
	}
	named := func(name string) []byte {
		return bytes.Replace(r.text(), []byte("name: test"), []byte("name: "+name), 1)
	}
	r.check(r.host(2).Cut())
	r.members(2)
	put("dead", named("dead"))
	put("bad", append(named("bad"), "nodez: []\n"...))
	put("manifest", []byte("apiVersion: v1\nkind: Namespace\n"))
	damaged := put("damaged", named("damaged"))
	d := r.startDaemon(nil, "-f", folder)
	r.eventually("both valid files to be taken", func() bool { return strings.Count(d.logged(), "reckon.revision.accepted") == 2 })
	d.stop()
	blocks, err := filepath.Glob(filepath.Join(r.state, "jetstream/*/streams/reckon-damaged/msgs/1.blk"))
	r.check(err)
	r.check(os.Truncate(blocks[0], 100))

	r.step("beside a bad file, dead hosts and a damaged log, a new file becomes a cluster")
	told := r.playSystemd()
	d = r.startDaemon(nil, append([]string{"-f", folder}, observeOften...)...)
	r.says(told(), "READY=1")
	r.members(1)
	r.path, r.settings = put("test", r.text()), append(r.settings, "RECKON_CLUSTER=test")
	r.wait()
	r.healthy(1)
	r.says(d.logged(), `unknown key \"nodez\"`, "the log of damaged is damaged")
	if strings.Contains(d.logged(), "manifest.yaml") {
		t.Fatalf("a manifest was taken for a cluster file:\n%s", d.logged())
	}
	r.says(r.metrics(), `reckon_leader{cluster="test"} 1`, `reckon_leader{cluster="dead"} 1`, `reckon_leader{cluster="damaged"} 0`)
	if status, why := r.get("/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(why, "cluster damaged") {
		t.Fatalf("/readyz answers %d, %s", status, why)
	}
	_, clusters := r.get("/api/v1/clusters")
	r.says(clusters, `"test"`, `"dead"`, "the log of damaged is damaged")
	r.expect(1, []string{"wait", "-f", damaged}, "the log of damaged is damaged")

	r.step("a reload is told of")
	r.check(d.process.Process.Signal(syscall.SIGHUP))
	r.says(told(), "RELOADING=1", "MONOTONIC_USEC=")
	r.says(told(), "READY=1")

	r.step("a cluster whose file is deleted is still kept")
	mark := r.mark()
	r.check(os.Remove(r.path))
	r.eventually("the daemon to miss the file", func() bool { return strings.Contains(d.logged(), "the file is gone") })
	r.sh(1, "systemctl stop etcd")
	r.reckon("wait", "--timeout", patience.String())
	r.healthy(1)
	r.inOrder(mark, "start "+r.host(1).Name())
	if status := r.status(); status.Revision != 1 || len(status.Blocked) > 0 {
		t.Fatalf("the status is %+v", status)
	}
	d.stop()
	r.says(told(), "STOPPING=1")
}
