package ssh

import (
	"bytes"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
)

func TestScriptsShareAShellAndNothingElse(t *testing.T) {
	f := newFixture(t)
	s := f.server()
	f.run(s.target(), Command{Script: "left=over; cd /tmp; umask 0; trap 'echo late' EXIT; set -e"})
	unread := envelope("mark", "echo injected", "0")
	f.run(s.target(), Command{Script: ":", Stdin: strings.NewReader(unread)})
	result := f.run(s.target(), Command{Script: `false; echo "${left-} $PWD $(umask)"; cat`, Stdin: strings.NewReader("input")})
	equal(t, "stdout", string(result.Stdout), " / 0077\ninput")
	equal(t, "input of a script that has none", string(f.run(s.target(), Command{Script: "cat"}).Stdout), "")
	equal(t, "exec requests", s.ran.Load(), 1)
}

func TestInputArrivesWholeAroundTheSizeThatEndsAShell(t *testing.T) {
	f := newFixture(t)
	s := f.server()
	for _, size := range []int{1, smallInput - 1, smallInput, smallInput + 1} {
		input := everyByte(size)[:size]
		equal(t, "output is the input", bytes.Equal(f.run(s.target(), Command{Script: "cat", Stdin: bytes.NewReader(input)}).Stdout, input), true)
	}
}

func TestShellIsNotUsedAgainAfterAFailureALargeInputOrItsTime(t *testing.T) {
	for name, change := range map[string]func(*fixture, *Command){
		"failure":     func(_ *fixture, first *Command) { first.Script = "exit 1" },
		"large input": func(_ *fixture, first *Command) { first.Stdin = bytes.NewReader(everyByte(smallInput)) },
		"time":        func(f *fixture, _ *Command) { f.pool.limits.shell = 0 },
	} {
		t.Run(name, func(t *testing.T) {
			f, first := newFixture(t), Command{Script: ":"}
			change(f, &first)
			s := f.server()
			f.run(s.target(), first)
			f.works(s.target())
			equal(t, "exec requests", s.ran.Load(), 2)
		})
	}
}

func TestShellThatWasKilledWhileItWaitedIsReplaced(t *testing.T) {
	f := newFixture(t)
	s := f.server()
	pid, err := strconv.Atoi(strings.TrimSpace(string(f.run(s.target(), Command{Script: "echo $$"}).Stdout)))
	check(t, err)
	kept := f.pool.Client(s.target()).connector.latest().shell.Load()
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	<-kept.ended
	f.works(s.target())
}

func TestKeptShellGivesWayWhereOneSessionIsAllowed(t *testing.T) {
	f := newFixture(t)
	s := f.server(func(s *server) { s.maxSessions = 1 })
	var group errgroup.Group
	for range 6 {
		group.Go(func() error {
			_, err := f.pool.Client(s.target()).Run(t.Context(), Command{Script: "true"})
			return err
		})
	}
	check(t, group.Wait())
	equal(t, "logins", s.logins.Load(), 1)
}
