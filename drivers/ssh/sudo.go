package ssh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// elevate returns a session in which a root shell waits for a script.
func (c *Client) elevate(ctx context.Context, conn *connection, password string) (*session, error) {
	if password != "" {
		if err := c.sudoTurn.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer c.sudoTurn.Release(1)
	}
	if err := c.sudoRefusal.of(digestOf(password)); err != nil {
		return nil, err
	}
	limits := c.connector.pool.limits
	flag := " -S"
	if password == "" {
		flag = " -n" // unlike an unanswered prompt, this is not a failed try
	}
	s, err := conn.launch(ctx, limits, launcher+flag)
	if err != nil {
		return nil, err
	}

	// sudo's verdict is awaited even if the caller has left, or the next
	// caller would try the same wrong password.
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), limits.busy)
	defer cancel()
	if _, err = await(patience, func() (struct{}, error) { return struct{}{}, s.becomeRoot(password) }); err == nil {
		conn.gaveRoot.Store(true)
		return s, nil
	}
	s.close()
	if errors.Is(err, errRefused) {
		c.sudoRefusal.record(digestOf(password), err)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, &Error{
			Problem: Unreachable,
			Message: fmt.Sprintf("the login shell or sudo of %s on %s hangs", conn.user, conn.address),
			Fix:     "check the host's load, and that the shell's start-up files do not wait for input",
		}
	}
	return nil, err
}

// becomeRoot answers the launcher's cues until it is ready for a script.
func (s *session) becomeRoot(password string) error {
	if said, cue := s.stderr.until(cueLogin); cue == "" {
		return s.noShell(said)
	}

	said, cue := s.stderr.until(cueReady, cuePassword, cueNoSudo)
	asked := cue == cuePassword
	if asked {
		s.say(password + "\n")
		said, cue = s.stderr.until(cueReady, cuePassword)
	}
	switch cue {
	case cueReady:
		return nil
	case cueNoSudo:
		return s.sudoRefused("it is not installed", "install sudo, or log in as root")
	case cuePassword:
		return s.sudoRefused("the password is wrong", "correct ssh.sudoPassword, or the account")
	}
	if !s.exited() {
		return s.cutOff()
	}
	return s.explainSudo(string(said), asked)
}

func (s *session) explainSudo(said string, asked bool) *Error {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(said, phrase) })
	}
	switch {
	case says("must have a tty"):
		return s.sudoRefused("sudoers sets requiretty", fmt.Sprintf("add \"Defaults:%s !requiretty\" to sudoers", s.conn.user))
	case says("password is required", "authentication is required"):
		return s.sudoRefused("it wants a password", "set ssh.sudoPassword, or give the user NOPASSWD in sudoers")
	case says("incorrect password"):
		return s.sudoRefused("the password is wrong", "correct ssh.sudoPassword, or the account")
	case says("not in the sudoers", "not allowed to", "may not run sudo", "I'm afraid I can't do that"):
		return s.sudoRefused("sudoers does not let the user run /bin/sh as root", "allow that in sudoers")
	}
	failure := s.sudoRefused(lastLine(said), "on the host, visudo -c checks the rules of sudo, and sudo -l shows those of the user")
	if !asked {
		failure.cause = nil // nothing was judged, and the fault may pass
	}
	return failure
}

func (s *session) sudoRefused(why, fix string) *Error {
	return &Error{
		Problem: SudoRefused,
		Message: fmt.Sprintf("%s cannot use sudo on %s: %s", s.conn.user, s.conn.address, why),
		Fix:     fix + "; after a change on the host, run: reckon retry",
		cause:   errRefused,
	}
}

// noShell explains a session that ended without running the launcher, as with
// nologin, a forced command or an expired password.
func (s *session) noShell(said []byte) *Error {
	if !s.exited() {
		return s.cutOff()
	}
	printed, _ := s.stdout.until(cueLogin)
	// The account's shell is fixed at login, so a repaired one needs a new connection.
	s.conn.close()
	return &Error{
		Problem: LoginRefused,
		Message: fmt.Sprintf("%s gets no shell on %s: %s", s.conn.user, s.conn.address, lastLine(string(printed)+"\n"+string(said))),
		Fix:     "log in as a user who has a shell, no forced command and no expired password",
	}
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	if text == "" {
		return "it ended without a word"
	}
	return oneLine(text[strings.LastIndexByte(text, '\n')+1:])
}
