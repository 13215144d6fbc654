package ssh

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestProxyCommandCarriesTheConnection(t *testing.T) {
	f := newFixture(t)
	t.Setenv("SHELL", "")
	s := f.server()
	target := s.target()
	// Only the command knows where the server is.
	target.Address = "db.invalid"
	script := f.write("proxy", `[ "$1" = ops@db.invalid ] && exec 3<>"/dev/tcp/127.0.0.1/$2" || exit; cat <&3 & cat >&3; kill $!`)
	f.write(".ssh/config", fmt.Sprintf("ProxyCommand bash '%s' %%r@%%h %%p", script))
	f.works(target)
}

// proxied logs in through a ProxyCommand that first runs the file "before", and returns a keepalive for the test to drive.
func (f *fixture) proxied(s *server, before string) *keepalive {
	f.Setenv("SHELL", "")
	f.pool.limits.keepalive, f.pool.limits.silence = time.Hour, time.Hour
	script := f.write("proxy", `. "$2"; exec 3<>"/dev/tcp/127.0.0.1/$1" || exit; cat <&3 & cat >&3; kill $!`)
	f.write(".ssh/config", fmt.Sprintf("ProxyCommand bash '%s' %%p '%s'", script, f.write("before", before)))
	f.works(s.target())
	c := f.pool.Client(s.target()).connector
	to, err := c.route.resolve()
	check(f.T, err)
	k := c.keepaliveOf(c.latest(), to, nil)
	if k.knock == nil {
		f.Fatal("the host is never knocked at")
	}
	return k
}

func TestHostBehindAProxyCommandIsFoundLost(t *testing.T) {
	for name, before := range map[string]string{"hangs": "exec sleep 600", "fails": "echo No route to host >&2; exit 1"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.pool.limits.overdue, f.pool.limits.knock = 8*time.Millisecond, 16*time.Millisecond
			s, told := f.server(), make(chan bool, 2)
			k := f.proxied(s, "")
			k.tell = func(lost bool) { told <- lost }
			f.write("before", before)
			release := s.hold()
			go k.ping(t.Context())
			equal(t, "lost", <-told, true)
			release()
			equal(t, "lost", <-told, false)
			equal(t, "logins", s.logins.Load(), 1)
		})
	}
}

func TestHostThatGreetsThroughAProxyCommandIsNotLost(t *testing.T) {
	f := newFixture(t)
	f.pool.limits.knock = time.Minute
	s := f.server()
	k := f.proxied(s, "sleep 0.2")
	equal(t, "the program's start is allowed for", k.limits.knock >= time.Minute+200*time.Millisecond, true)
	s.fallSilent()
	equal(t, "ignores the knock", k.ignoresKnock(t.Context(), nil), false)
	equal(t, "dials", s.dials.Load(), 2)
}

func TestKnockLeavesNoProxyCommandBehind(t *testing.T) {
	f := newFixture(t)
	k := f.proxied(f.server(), "")
	f.write("before", `echo $$ >"$HOME/pid"; exec sleep 600`)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	knocking, giveUp := context.WithCancel(ctx)
	defer giveUp()
	go k.knock(knocking) //nolint:errcheck // It is given up.
	pid := 0
	for ; pid == 0; time.Sleep(time.Millisecond) {
		check(t, ctx.Err())
		text, _ := os.ReadFile(filepath.Join(f.home, "pid"))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
	}
	for giveUp(); syscall.Kill(pid, 0) == nil; time.Sleep(time.Millisecond) {
		check(t, ctx.Err())
	}
}

func TestProxyCommandThatFailsIsQuoted(t *testing.T) {
	f := newFixture(t)
	t.Setenv("SHELL", "")
	f.write(".ssh/config", `ProxyCommand sh -c "echo token has expired >&2; exit 1" s3cret`)
	failure := f.fails(f.server().target(), Unreachable, "config:1")
	equal(t, "the cause", failure.Message[len(failure.Message)-len("has ended: token has expired"):], "has ended: token has expired")
}

func TestIdentityAgentMayNameAVariable(t *testing.T) {
	f := newFixture(t)
	t.Setenv("SSH_AUTH_SOCK", "/usual")
	t.Setenv("OTHER", "/other")
	for written, want := range map[string]string{"$SSH_AUTH_SOCK": "/usual", "SSH_AUTH_SOCK": "/usual", "$OTHER": "/other", "${OTHER}/a": "/other/a", "$UNSET": "", "none": ""} {
		f.write(".ssh/config", "IdentityAgent "+written)
		to, err := route{address: "db"}.resolve()
		check(t, err)
		equal(t, written, to.agentSocket, want)
	}
}
