package e2e

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/e2e/lab"
)

// directRunner runs the host driver's scripts on a lab host with no SSH between, so
// that a test can be the late, foreign or broken command that a daemon never sends on purpose.
type directRunner struct {
	host *lab.Host
	// limit, if not 0, is where the input breaks off.
	limit int64
}

func (c directRunner) Run(ctx context.Context, command ssh.Command) (ssh.Result, error) {
	process := c.host.Command(ctx, "set +e; umask 077\n"+command.Script)
	if process.Stdin = command.Stdin; c.limit != 0 {
		process.Stdin = io.LimitReader(command.Stdin, c.limit)
	}
	got := finish(process)
	return ssh.Result{Stdout: []byte(got.stdout), Stderr: []byte(got.stderr), Exit: got.status}, nil
}

func hostAdmitsOnlyItsHoldersNewestActions(r *rig) {
	ctx, direct := r.t.Context(), directRunner{host: r.host(1)}
	preconditions := func(fence uint64) host.Preconditions {
		return host.Preconditions{
			Claim:     host.Claim{Cluster: "test", Log: "ours", Fence: fence, Holder: "here"},
			MachineID: r.sh(1, "cat /etc/machine-id"), Expires: time.Now().Add(patience),
		}
	}
	act := func(runner host.Runner, w host.Preconditions, script host.Script) error {
		_, err := host.Act(ctx, runner, w, script, nil)
		return err
	}
	mark := host.Script{Body: "touch /root/ran"}
	refuses := func(runner host.Runner, w host.Preconditions, script host.Script, phrase string) {
		r.t.Helper()
		err := act(runner, w, script)
		if err == nil {
			r.t.Fatalf("the host took an action that it should refuse with %q", phrase)
		}
		r.says(err.Error(), phrase)
		r.sh(1, "test ! -e /root/ran")
	}

	refuses(direct, preconditions(5), mark, "lost its claim")
	r.check(act(direct, preconditions(5), host.Script{Unclaimed: host.TakeClaim}))

	refuses(direct, preconditions(4), mark, "moved on")
	foreign, elsewhere, late := preconditions(9), preconditions(9), preconditions(9)
	foreign.Claim.Log, elsewhere.MachineID, late.Expires = "theirs", "another", time.Now().Add(-time.Second)
	refuses(direct, foreign, host.Script{Body: mark.Body, Unclaimed: host.TakeClaim}, "held by cluster test of here")
	refuses(direct, elsewhere, mark, "not another")
	refuses(direct, late, mark, "too late")

	// A command that is settled before it arrives never runs.
	settle := host.Question{Log: "ours", Settle: 7}
	facts, err := host.Probe(ctx, direct, settle)
	if r.check(err); facts.Claim.Fence != 8 {
		r.t.Fatalf("the claim is %+v", facts.Claim)
	}
	refuses(direct, preconditions(7), mark, "moved on")

	// One that is still running is not settled, and is killed when its time is up.
	slow, ended := preconditions(10), make(chan error)
	slow.Expires, settle.Settle = time.Now().Add(15*time.Second), 10
	go func() {
		ended <- act(direct, slow, host.Script{Body: "touch /root/began; sleep 1000; " + mark.Body})
	}()
	r.eventually("the command to begin", func() bool { return r.sh(1, "ls /root") == "began" })
	_, err = host.Probe(ctx, direct, settle)
	if failure, ok := errors.AsType[*host.ScriptError](err); !ok || !failure.Busy() {
		r.t.Errorf("a probe beside a running command gave %v", err)
	}
	r.says((<-ended).Error(), "ran out of time")
	r.sh(1, `test -z "$(pgrep -x sleep)"; rm /root/began`)

	// Files arrive all and whole, or not at all.
	var content []byte
	for i := range 256 {
		content = append(content, bytes.Repeat([]byte{byte(i)}, 5000)...)
	}
	deliver := host.Script{Body: "put_files", Files: []host.File{
		host.File{Path: "/root/first", Mode: 0o644, Group: "root"}.WithContent([]byte("new")),
		host.File{Path: "/root/second", Mode: 0o600, Group: "root"}.WithContent(content),
	}}
	r.sh(1, "echo old >/root/first")
	refuses(directRunner{r.host(1), 1000}, preconditions(20), deliver, "did not arrive whole")
	if got := r.sh(1, "ls /root; cat /root/first"); got != "first\nold" {
		r.t.Errorf("a broken transfer left %q", got)
	}
	r.check(act(direct, preconditions(21), deliver))
	if got := finish(r.host(1).Command(ctx, "cat /root/first /root/second")); got.stdout != "new"+string(content) {
		r.t.Errorf("the files hold %d other bytes", len(got.stdout))
	}
}
