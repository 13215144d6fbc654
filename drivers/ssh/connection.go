package ssh

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// connection is one login to a host.
type connection struct {
	client   *ssh.Client
	link     *link
	address  string
	user     string
	hostKey  string
	entry    entry
	sessions atomic.Int32 // those that are open
	// shell is a root shell that waits for its next script, or nil.
	shell atomic.Pointer[session]
	// quickest is the shortest time that sshd has taken to open a session.
	quickest atomic.Int64
	// gaveRoot says that a script has run as root.
	gaveRoot atomic.Bool
	// noForwarding says that sshd has prohibited a tunnel. Asking again would only fill its log.
	noForwarding atomic.Bool
	contact      contact
}

func (c *connection) alive() bool { return c.link.fault() == nil }

// roundTrip returns how long an answer takes while nothing is queued on the link.
func (c *connection) roundTrip() time.Duration { return time.Duration(c.quickest.Load()) }

func (c *connection) noteAnswer(took time.Duration) {
	if before := c.roundTrip(); before == 0 || took < before {
		c.quickest.Store(int64(took))
	}
}

func (c *connection) close() { c.link.fail(net.ErrClosed) }

// lost ends the connection, if nothing else has, and says what ended it.
func (c *connection) lost(cause error) *Error {
	c.link.fail(cause)
	return unreachable("lost the connection to "+c.address, c.link.fault())
}

// ping returns once the peer has answered, or the connection has ended.
func (c *connection) ping() {
	if _, _, err := c.client.SendRequest("keepalive@openssh.com", true, nil); err != nil {
		c.link.fail(err)
	}
}

// link is the stream under a connection. It closes itself at its first fault,
// which is the only way to wake what waits inside x/crypto/ssh.
//
// Any byte counts as a sign of life, not only a keepalive's answer: on a slow
// link a keepalive can queue behind what a tunnel carries.
type link struct {
	net.Conn
	silence time.Duration
	// reads counts the times that bytes have come.
	reads atomic.Uint64

	once   sync.Once
	failed chan struct{} // closed once cause is set
	cause  error
}

func newLink(conn net.Conn, silence time.Duration) *link {
	return &link{Conn: conn, silence: silence, failed: make(chan struct{})}
}

func (l *link) Read(p []byte) (int, error) {
	_ = l.SetReadDeadline(time.Now().Add(l.silence)) // fails only if closed, which Read reports
	n, err := l.Conn.Read(p)
	l.reads.Add(1)
	if err != nil {
		l.fail(err)
	}
	return n, err
}

func (l *link) Write(p []byte) (int, error) {
	n, err := l.Conn.Write(p)
	if err != nil {
		l.fail(err)
	}
	return n, err
}

func (l *link) Close() error {
	l.fail(net.ErrClosed)
	return nil
}

func (l *link) fail(cause error) {
	l.once.Do(func() {
		l.cause = cause
		close(l.failed)
		_ = l.Conn.Close()
	})
}

// fault returns what ended the link, or nil while it lasts.
func (l *link) fault() error {
	select {
	case <-l.failed:
		return l.cause
	default:
		return nil
	}
}
