package ssh

import (
	"bytes"
	"os"
	"strings"
	"sync"
	"testing"
)

func unprivileged(env ...string) func(*server) {
	return func(s *server) { s.env = append(env, "TEST_UID=1000") }
}

func TestScriptGetsItsInputAndNeverTheSudoPassword(t *testing.T) {
	const password = ` pa$$ 'w\ord`
	for name, login := range map[string]func(*server){
		"root":              func(*server) {},
		"sudo does not ask": unprivileged(),
		"sudo asks":         unprivileged("TEST_PASSWORD="+password, "TEST_TRIES=/dev/null"),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			s := f.server(login)
			target := s.target()
			target.Settings.SudoPassword = f.secret("sudo", password)
			result := f.run(target, Command{Script: "cat", Stdin: bytes.NewReader(everyByte(2))})
			equal(t, "stdout", string(result.Stdout), string(everyByte(2)))
			equal(t, "stderr", string(result.Stderr), "")
			equal(t, "exec requests", s.ran.Load(), 1)
		})
	}
}

func TestWrongSudoPasswordIsTriedOnceUntilItChangesOrRetry(t *testing.T) {
	f := newFixture(t)
	log := f.write("tries", "")
	tries := func() int {
		content, err := os.ReadFile(log)
		check(t, err)
		return bytes.Count(content, []byte("\n"))
	}
	s := f.server(unprivileged("TEST_PASSWORD=right", "TEST_TRIES="+log))
	target := s.target()
	target.Settings.SudoPassword = f.secret("sudo", "hunter2")

	var group sync.WaitGroup
	for range 5 {
		group.Go(func() { _, _ = f.pool.Client(target).Run(t.Context(), Command{Script: "true"}) })
	}
	group.Wait()
	s.hangUp()
	failure := f.fails(target, SudoRefused, "the password is wrong", "ssh.sudoPassword")
	equal(t, "secret in the message", strings.Contains(failure.Error(), "hunter2"), false)
	equal(t, "tries", tries(), 1)
	equal(t, "dials", s.dials.Load(), 1)

	f.pool.Retry()
	f.fails(target, SudoRefused)
	equal(t, "tries after Retry", tries(), 2)

	f.secret("sudo", "right")
	f.works(target)
}

func TestSudoRefusalNamesItsCause(t *testing.T) {
	for _, test := range []struct {
		env, want string
		tries     int32
	}{
		{"TEST_PASSWORD=secret", "set ssh.sudoPassword", 1},
		{"TEST_SUDO_SAYS=sudo: sorry, you must have a tty to run sudo", "Defaults:ops !requiretty", 1},
		{"TEST_SUDO_SAYS=ops is not in the sudoers file.", "does not let the user", 1},
		{"TEST_SUDO_SAYS=sudo: unable to fork", "unable to fork", 2}, // it may pass
	} {
		t.Run(test.want, func(t *testing.T) {
			f := newFixture(t)
			s := f.server(unprivileged(test.env))
			f.fails(s.target(), SudoRefused, test.want)
			f.fails(s.target(), SudoRefused, test.want)
			equal(t, "exec requests", s.ran.Load(), test.tries)
		})
	}
}

func TestSudoPasswordOfTwoLinesIsNeverSent(t *testing.T) {
	f := newFixture(t)
	s := f.server()
	target := s.target()
	target.Settings.SudoPassword = f.secret("sudo", "one\ntwo")
	f.fails(target, BadSettings, "line break")
	equal(t, "dials", s.dials.Load(), 0)
}
