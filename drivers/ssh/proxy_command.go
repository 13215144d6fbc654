package ssh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// proxyCommand is a program whose standard input and output lead to sshd.
type proxyCommand struct {
	// place is the file and the line that give it. Messages name that, since the text may hold a secret.
	place, text string
}

var (
	percentPattern = regexp.MustCompile(`%.?`)
	// plainWordPattern matches what means nothing to a shell, and is no option.
	plainWordPattern = regexp.MustCompile(`^[\w%][\w.:@%+-]*$`)
)

// proxyCommand returns nil if there is none. Like OpenSSH, it refuses a host or a user that the shell would interpret.
func (o *openSSH) proxyCommand(tokens map[string]string) (_ *proxyCommand, err error) {
	if first := o.first("proxycommand"); first == "" || strings.EqualFold(first, none) {
		return nil, nil
	}
	line := o.found["proxycommand"][0]
	text := percentPattern.ReplaceAllStringFunc(line.rest, func(token string) string {
		switch value := tokens[token]; {
		case len(token) < 2 || !strings.Contains("%hnpr", token[1:]):
			err = line.refuse(token + " in " + line.name)
		case !plainWordPattern.MatchString(value):
			err = badSettings(fmt.Sprintf("%s: %s would give the shell %q", line.place, token, value), "use a host and a user of letters, digits, dots and dashes")
		}
		return tokens[token]
	})
	return &proxyCommand{line.place, text}, err
}

// dial starts the program, which gets a hangup when the connection is closed.
func (p *proxyCommand) dial(context.Context, string) (net.Conn, error) {
	ctx, hangUp := context.WithCancel(context.Background())
	ours, theirs := net.Pipe()
	var said lastBytes
	command := exec.CommandContext(ctx, cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", "exec "+p.text)
	command.Stdout, command.Stderr, command.WaitDelay = theirs, &said, time.Second
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGHUP) }
	input, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		hangUp()
		return nil, badSettings(fmt.Sprintf("%s: cannot start the ProxyCommand: %v", p.place, err), "set SHELL to a shell that exists")
	}
	go func() {
		_, _ = io.Copy(input, theirs) // whichever side ends it, the other finds out
		_ = input.Close()
	}()
	conn := &proxyConn{Conn: ours, hangUp: hangUp, started: time.Now()}
	go func() {
		if err := command.Wait(); err != nil && ctx.Err() == nil {
			conn.failure = &Error{
				Problem: Unreachable, Message: fmt.Sprintf("the ProxyCommand of %s has ended: %s", p.place, lastLine(err.Error()+"\n"+said.String())),
				Fix: "run that command by hand, as the user that runs reckon",
			}
		}
		_ = theirs.Close()
	}()
	return conn, nil
}

// knock starts the program once more, and waits for sshd's greeting. Nothing less shows that the program has reached the host.
func (p *proxyCommand) knock(ctx context.Context) (net.Conn, error) {
	conn, err := p.dial(ctx, "")
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		_ = conn.Close() // nothing was written
		return nil, err
	}
	return conn, nil
}

// proxyConn is a connection through a [proxyCommand].
type proxyConn struct {
	net.Conn
	hangUp  context.CancelFunc
	started time.Time
	// greetedAfter is how long the first byte took to come.
	greetedAfter atomic.Int64
	// failure is set before the program's end of the pipe is closed.
	failure error
}

func (c *proxyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.greetedAfter.CompareAndSwap(0, int64(time.Since(c.started)))
	if errors.Is(err, io.EOF) {
		err = cmp.Or(c.failure, err)
	}
	return n, err
}

// Write leaves it to Read to say why the program has ended.
func (c *proxyConn) Write(p []byte) (int, error) {
	if n, err := c.Conn.Write(p); err != io.ErrClosedPipe { //nolint:errorlint // net.Pipe returns it bare
		return n, err
	}
	return len(p), nil
}

func (c *proxyConn) Close() error {
	c.hangUp()
	return c.Conn.Close()
}

// lastBytes keeps the end of what is written to it.
type lastBytes struct{ kept bytes.Buffer }

func (l *lastBytes) Write(p []byte) (int, error) {
	l.kept.Write(p)
	l.kept.Next(max(l.kept.Len()-4096, 0))
	return len(p), nil
}

func (l *lastBytes) String() string { return l.kept.String() }
