package ssh

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"
)

// Command is a script for a host.
type Command struct {
	// Script is run by sh as root, in /, with the standard PATH, LC_ALL=C and
	// umask 077. Run puts it on no command line and in no file. If it succeeds,
	// it must leave no process behind that writes to its output.
	Script string
	// Stdin, if not nil, is streamed to the script's standard input. A Read
	// that is under way when Run returns may finish later.
	Stdin io.Reader
	// Stdout, if not nil, takes all of the script's output in place of the
	// result. The script then has no input. A Write that is under way when Run returns may finish later.
	Stdout io.Writer
}

// Result is how a script ended.
type Result struct {
	// Stdout and Stderr are what the script itself wrote.
	Stdout, Stderr []byte
	// Truncated says that Stdout is only the last 4 MiB of that. Stderr is cut likewise.
	Truncated bool
	Exit      int
}

// Run runs the command in a root shell, which it may share with earlier ones. A script that exits with a
// status other than 0 is not an error.
//
// Run returns as soon as ctx ends. The script may have begun by then, and is not
// stopped: only its input and output are closed.
func (c *Client) Run(ctx context.Context, command Command) (Result, error) {
	return c.asRoot(ctx, command.Script, func(s *session) (Result, error) { return s.run(ctx, command) })
}

// run sends the command to a root shell. It returns at the closing marks, and
// not at the session's end, which a daemon started by the script could put off.
func (s *session) run(ctx context.Context, command Command) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	mark := rand.Text()
	stdout, stderr := make(chan frame, 1), make(chan frame, 1)
	unreadable := make(chan error, 1)
	var leavesShell atomic.Bool
	go func() { stderr <- s.stderr.frame(mark, nil) }()
	if command.Stdout != nil {
		go func() {
			s.say(envelope(mark, paced(command.Script), restOfInput))
			s.stdout.source = &pacedOutput{source: s.stdout.source, requests: s.stdin, pace: s.conn.newPace()}
			stdout <- s.stdout.frame(mark, command.Stdout)
		}()
	} else {
		go func() { stdout <- s.stdout.frame(mark, nil) }()
		go func() {
			if err := s.send(mark, command, &leavesShell); err != nil {
				unreadable <- err
			}
		}()
	}

	var out, diagnostics frame
	for range 2 {
		select {
		case out = <-stdout:
			if out.unwritten != nil {
				return Result{}, fmt.Errorf("pass on a script's output: %w", out.unwritten)
			}
		case diagnostics = <-stderr:
		case err := <-unreadable:
			return Result{}, fmt.Errorf("read a script's input: %w", err)
		case <-ctx.Done():
			return Result{}, ctx.Err()
		}
	}
	exit, err := strconv.Atoi(out.status)
	if err != nil {
		failure := s.cutOff()
		failure.Sent = true
		return Result{}, failure
	}
	s.reusable = leavesShell.Load() && exit == 0 && diagnostics.status != ""
	return Result{Stdout: out.output, Stderr: diagnostics.output, Truncated: out.truncated, Exit: exit}, nil
}

// smallInput fits in a pipe, so the shell can take all of it whether or not the script does.
const smallInput = 32 << 10

// send writes the script and its input. It sets leavesShell first, if the shell can tell where those end.
func (s *session) send(mark string, command Command, leavesShell *atomic.Bool) error {
	var start bytes.Buffer
	if command.Stdin != nil {
		if _, err := start.ReadFrom(io.LimitReader(command.Stdin, smallInput)); err != nil {
			return err
		}
	}
	if start.Len() < smallInput {
		leavesShell.Store(true)
		s.say(envelope(mark, command.Script, strconv.Itoa(start.Len())) + start.String())
		return nil
	}
	s.say(envelope(mark, command.Script, restOfInput))
	if err := s.feed(io.MultiReader(&start, command.Stdin)); err != nil {
		return err
	}
	_ = s.stdin.Close() // the output tells if the session is over
	return nil
}
