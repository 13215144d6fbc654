package e2e

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// daemon is a running `reckon serve`.
type daemon struct {
	r       *rig
	process *exec.Cmd
	ended   chan struct{}

	mu  sync.Mutex
	log strings.Builder
}

// logLine is what tests read of the daemon's log.
type logLine struct {
	Type, Subject, Message string
	Sequence               uint64
}

// observeOften makes a test of something else than the default interval shorter.
var observeOften = []string{"--look-interval", "1s"}

// serve starts the daemon on the file as it was last saved.
func (r *rig) serve(args ...string) *daemon {
	r.t.Helper()
	return r.startDaemon(nil, append([]string{"-f", r.path}, args...)...)
}

// startDaemon starts the daemon and waits until it is ready or has ended. It
// shows the watcher, if there is one, each line of its log as that is written.
func (r *rig) startDaemon(watcher func(*daemon, logLine), args ...string) *daemon {
	r.t.Helper()
	d := &daemon{r: r, ended: make(chan struct{})}
	d.process = r.command(context.Background(), append([]string{"serve", "--log-level", "debug"}, args...)...)
	stderr, err := d.process.StderrPipe()
	r.check(err)
	r.check(d.process.Start())
	listening := make(chan struct{})
	go func() {
		defer close(d.ended)
		lines := bufio.NewScanner(stderr)
		for lines.Buffer(nil, 1<<20); lines.Scan(); {
			var line logLine
			if json.Unmarshal(lines.Bytes(), &line) == nil && watcher != nil {
				watcher(d, line)
			}
			d.mu.Lock()
			d.log.WriteString(lines.Text() + "\n")
			d.mu.Unlock()
			if line.Message == "reckon is running" {
				close(listening)
			}
		}
		_ = d.process.Wait() // its status stays in ProcessState
	}()
	r.t.Cleanup(d.kill)
	select {
	case <-listening:
	case <-d.ended:
		if watcher == nil {
			r.t.Fatalf("the daemon ended:\n%s", d.logged())
		}
	case <-time.After(patience):
		r.t.Fatalf("the daemon did not start:\n%s", d.logged())
	}
	return d
}

func (d *daemon) logged() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.String()
}

// kill is kill -9.
func (d *daemon) kill() {
	_ = d.process.Process.Kill() // it may have ended already
	<-d.ended
}

// awaitEnd waits for the daemon to end, and returns its exit status.
func (d *daemon) awaitEnd() int {
	d.r.t.Helper()
	select {
	case <-d.ended:
	case <-time.After(patience):
		d.r.t.Fatalf("the daemon is still running:\n%s", d.logged())
	}
	return d.process.ProcessState.ExitCode()
}

// stop ends the daemon as systemd would.
func (d *daemon) stop() {
	d.r.t.Helper()
	d.r.check(d.process.Process.Signal(syscall.SIGTERM))
	if status := d.awaitEnd(); status != 0 {
		d.r.t.Fatalf("the daemon ended with %d:\n%s", status, d.logged())
	}
}

// get fetches a route of the daemon.
func (r *rig) get(route string) (status int, body string) {
	r.t.Helper()
	client := &http.Client{Transport: &http.Transport{DialContext: r.lab.Dial, DisableKeepAlives: true}, Timeout: patience}
	response, err := client.Get("http://" + cmp.Or(r.listen, "127.0.0.1:9440") + route)
	r.check(err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	r.check(err)
	return response.StatusCode, string(content)
}

func (r *rig) metrics() string {
	r.t.Helper()
	_, body := r.get("/metrics")
	return body
}
