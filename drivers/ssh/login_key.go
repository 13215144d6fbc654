package ssh

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/config/textfile"
)

// KeyFile is a file that holds a private key.
type KeyFile struct {
	Path string
	// Public is as in authorized_keys, without a comment.
	Public string
}

// NoRootKeyError says why no one key file gives root on a host.
type NoRootKeyError struct{ Why string }

func (e *NoRootKeyError) Error() string { return e.Why }

// RootKey returns the key file that gives root on the host by itself: with no password, certificate or
// other key, on the host and on each jump host. If there is none, the error is a [*NoRootKeyError].
// Any other error means that the host could not be asked.
func (c *Client) RootKey(ctx context.Context) (KeyFile, error) {
	// A login that is known to take more is not tried with less, which sshd and sudo would log as an attack.
	kept, err := c.rootKeyInUse(ctx)
	if conn := c.connector.latest(); err != nil || conn.gaveRoot.Load() && conn.entry.isRecent(c.connector.pool.limits.recent) {
		return kept, err
	}
	// A connection can outlive its key by months.
	pool := NewPool()
	defer pool.Close()
	to := c.connector.route
	to.settings.Password = config.Secret{}
	fresh := pool.Client(Target{Address: to.address, Settings: to.settings, PinnedKey: c.connector.pinned()})
	if _, err = fresh.Run(ctx, Command{Script: ":"}); err == nil {
		return fresh.rootKeyInUse(ctx)
	}
	if failure, ok := errors.AsType[*Error](err); ok && failure.Problem != Unreachable {
		return KeyFile{}, &NoRootKeyError{"a new login fails: " + failure.Message}
	}
	return kept, ctx.Err()
}

func (c *Client) rootKeyInUse(ctx context.Context) (KeyFile, error) {
	conn, err := c.connector.connection(ctx)
	switch {
	case err != nil:
		return KeyFile{}, err
	case conn.entry.more != "":
		return KeyFile{}, &NoRootKeyError{"the login takes " + conn.entry.more}
	case conn.user != "root" && c.connector.route.settings.SudoPassword != config.Secret{}:
		return KeyFile{}, &NoRootKeyError{"sudo takes ssh.sudoPassword"}
	}
	return conn.entry.key, nil
}

// entry is what a login took: one key file, or else more.
type entry struct {
	key KeyFile
	// more completes the phrase "the login takes".
	more string
	// content is the file's at the moment of the login.
	content digest
	moment  time.Time
}

func (e entry) isRecent(limit time.Duration) bool {
	content, _ := textfile.Read(e.key.Path) // nothing is other content
	return time.Since(e.moment) < limit && digestOf(string(content)) == e.content
}

// entry describes a login that has succeeded.
func (l *login) entry() entry {
	switch {
	case l.passwordSent:
		return entry{more: "a password"}
	case l.offered == 0:
		return entry{more: "no key"}
	case l.inSteps:
		return entry{more: "more than one key"}
	}
	public := l.who.signers[l.offered-1].PublicKey()
	if _, certified := public.(*ssh.Certificate); certified {
		return entry{more: "a certificate"}
	}
	for _, file := range l.who.files {
		if !sameKey(file.key, public) {
			continue
		}
		if content, _ := textfile.Read(file.path); isPrivateKey(content) {
			key := KeyFile{file.path, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public)))}
			return entry{key: key, content: digestOf(string(content)), moment: time.Now()}
		}
	}
	return entry{more: "a key that only the agent has"}
}

// behind returns what it takes to pass a jump host too.
func (e entry) behind(jump *connection) entry {
	if e.more == "" && jump.entry.key.Public != e.key.Public {
		return entry{more: fmt.Sprintf("other credentials for the jump host %s", jump.address)}
	}
	return e
}

// isPrivateKey counts one under a passphrase: the same two things log in with it and decrypt with it.
func isPrivateKey(content []byte) bool {
	_, err := ssh.ParseRawPrivateKey(content)
	return err == nil || errors.As(err, new(*ssh.PassphraseMissingError))
}
