package ssh

import (
	"context"
	"errors"
	"strings"
	"time"
)

// A new root shell costs three round trips, and the host a run of sudo and PAM. So a connection keeps
// the last one that has run a script to a good end, for the next. That is for a limited time only,
// so that reckon notices soon when its user may no longer use sudo.

// asRoot calls use with a root shell that waits for a script. The shell is kept if use leaves it [session.reusable].
func (c *Client) asRoot(ctx context.Context, script string, use func(*session) (Result, error)) (Result, error) {
	if strings.ContainsRune(script, 0) {
		return Result{}, errors.New("a script cannot hold a NUL byte")
	}
	password, err := c.connector.route.settings.SudoPassword.ReadText()
	if err != nil {
		return Result{}, badSecret("ssh.sudoPassword", err)
	}
	if strings.ContainsAny(password, "\r\n") {
		// sudo would take the first line, and leave the rest for the root shell.
		return Result{}, badSettings("ssh.sudoPassword holds a line break", "remove it")
	}
	if err := c.sudoRefusal.of(digestOf(password)); err != nil {
		return Result{}, err
	}

	return await(ctx, func() (result Result, err error) {
		if err := c.sessions.Acquire(ctx, 1); err != nil {
			return Result{}, err
		}
		defer c.sessions.Release(1)
		err = c.connector.use(ctx, func(conn *connection) (err error) {
			s := conn.takeShell(c.connector.pool.limits)
			if s == nil {
				if s, err = c.elevate(ctx, conn, password); err != nil {
					return err
				}
				s.expires = time.Now().Add(c.connector.pool.limits.shell)
			}
			defer conn.keepShell(s)
			result, err = use(s)
			return err
		})
		return result, err
	})
}

// takeShell returns the root shell that is kept, or nil if there is none that still runs.
func (c *connection) takeShell(limits limits) *session {
	s := c.shell.Swap(nil)
	if s == nil {
		return nil
	}
	if s.reusable = false; time.Since(s.used) >= limits.fresh {
		// The connection may have died meanwhile, and once a script is sent nobody knows whether it has run.
		answered := c.expectAnswer(limits, 1)
		c.ping()
		answered()
	}
	select {
	case <-s.ended:
	default:
		if c.alive() && time.Now().Before(s.expires) {
			return s
		}
	}
	s.close()
	return nil
}

// keepShell closes a shell that is not to be used again.
func (c *connection) keepShell(s *session) {
	if !s.reusable || time.Now().After(s.expires) {
		s.close()
		return
	}
	s.stdout.pending, s.stderr.pending, s.used = nil, nil, time.Now()
	if s.expiry == nil {
		s.expiry = time.AfterFunc(time.Until(s.expires), func() {
			if c.shell.CompareAndSwap(s, nil) {
				s.close()
			}
		})
	}
	if !c.shell.CompareAndSwap(nil, s) {
		s.close()
	}
}

// dropShell frees the session that a kept shell holds.
func (c *connection) dropShell() {
	if s := c.shell.Swap(nil); s != nil {
		s.close()
	}
}

// running counts the sessions that are open, other than a kept shell's.
func (c *connection) running() int32 {
	if c.shell.Load() != nil {
		return c.sessions.Load() - 1
	}
	return c.sessions.Load()
}
