package ssh

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/sourcegraph/conc/panics"
	"golang.org/x/crypto/ssh"
)

// session is one run of a launcher.
type session struct {
	conn           *connection
	stdin          io.WriteCloser
	stdout, stderr stream
	// close never blocks. The peer's answer to it wakes whatever waits on the session.
	close func()
	// ended is closed once outcome says how its command has.
	ended   chan struct{}
	outcome error

	// reusable says that its root shell waits for another script, which it may be given until it expires.
	reusable      bool
	used, expires time.Time
	expiry        *time.Timer
}

// launch opens a session and starts the launcher in it.
//
// A refusal is sshd's MaxSessions. It is waited out while reckon's own commands
// explain it. Beyond that the slots are held by commands that were given up on,
// and only a new connection has free ones.
func (c *connection) launch(ctx context.Context, limits limits, commandLine string) (*session, error) {
	pauses := shortPauses()
	for deadline := time.Now().Add(limits.connect); ; {
		opened, err := c.start(limits, commandLine)
		if err == nil {
			return opened, nil
		}
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); !refused {
			return nil, c.lost(io.EOF)
		}
		if c.dropShell(); c.running() > 0 {
			deadline = time.Now().Add(limits.connect)
		}
		if time.Now().After(deadline) {
			c.close()
			return nil, &Error{Problem: Unreachable, Message: "sshd on " + c.address + " opens no session", Fix: "check MaxSessions in its sshd_config"}
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// expectAnswer ends the connection unless answered is called in time. So many of the sessions that run are the caller's own.
func (c *connection) expectAnswer(limits limits, own int32) (answered func() bool) {
	timeout := limits.connect
	if c.running() > own {
		timeout = limits.busy // the request may queue behind an upload, which must not die for it
	}
	return time.AfterFunc(timeout, func() { c.link.fail(context.DeadlineExceeded) }).Stop
}

// start opens a session, if sshd allows one more, and runs the command line in it.
func (c *connection) start(limits limits, commandLine string) (*session, error) {
	defer c.expectAnswer(limits, 0)()
	asked := time.Now()
	remote, err := c.client.NewSession()
	if err != nil {
		return nil, err
	}
	c.noteAnswer(time.Since(asked))
	c.sessions.Add(1)
	s := &session{conn: c, ended: make(chan struct{}), close: sync.OnceFunc(func() {
		c.sessions.Add(-1)
		go remote.Close()
	})}
	// These fail only on a session that has started.
	s.stdin, _ = remote.StdinPipe()
	s.stdout.source, _ = remote.StdoutPipe()
	s.stderr.source, _ = remote.StderrPipe()
	if err := remote.Start(commandLine); err != nil {
		s.close()
		return nil, err
	}
	go func() {
		s.outcome = remote.Wait()
		close(s.ended)
	}()
	return s, nil
}

// say writes to the launcher. If that fails the session is over, and its output tells why.
func (s *session) say(text string) { _, _ = io.WriteString(s.stdin, text) }

// exited waits for the session's end, and reports whether its command ended by
// itself, rather than by a signal or with the connection.
func (s *session) exited() bool {
	<-s.ended
	exit, ok := errors.AsType[*ssh.ExitError](s.outcome)
	return s.outcome == nil || (ok && exit.Signal() == "")
}

// cutOff explains a session that ended before its time.
func (s *session) cutOff() *Error {
	if !s.conn.alive() {
		return s.conn.lost(io.EOF)
	}
	return &Error{Problem: Unreachable, Message: "a command on " + s.conn.address + " was killed", Fix: "check whether the host is shutting down or out of memory"}
}

// await runs work, which may block inside x/crypto/ssh, but waits for it only until ctx ends.
func await[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var (
		value, nothing T
		err            error
	)
	var bug panics.Catcher
	done := make(chan struct{})
	go func() {
		defer close(done)
		bug.Try(func() { value, err = work() })
	}()
	select {
	case <-done:
		bug.Repanic() // where the caller can contain it
		if err != nil && ctx.Err() != nil {
			return nothing, ctx.Err()
		}
		return value, err
	case <-ctx.Done():
		return nothing, ctx.Err()
	}
}
