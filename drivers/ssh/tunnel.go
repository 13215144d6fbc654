package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
)

// lingerTimeout is how long what was written to a closed tunnel may take to leave.
const lingerTimeout = 5 * time.Second

// relayBuffer holds the largest record of TLS, which is what goes through a tunnel.
const relayBuffer = 17 << 10

const allowForwarding = "set AllowTcpForwarding to yes or local in its sshd_config, and check DisableForwarding, PermitOpen and the key's options in authorized_keys"

// errProhibited marks a tunnel that this host's own sshd refused, rather than a jump host's.
var errProhibited = errors.New("forwarding is prohibited")

// checkAddress comes first, so that any later error without a reason means a dead connection.
func checkAddress(address string) error {
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return badSettings(fmt.Sprintf("%q is not a host and a port", address), "write it as host:port")
	}
	return nil
}

func (c *connector) tunnel(ctx context.Context, address string) (tunnel net.Conn, err error) {
	err = c.use(ctx, func(conn *connection) (err error) {
		tunnel, err = conn.tunnel(ctx, address)
		return err
	})
	return tunnel, err
}

func (c *connection) tunnel(ctx context.Context, address string) (net.Conn, error) {
	channel, err := c.client.DialContext(ctx, "tcp", address)
	if err == nil {
		return newTunnel(channel), nil
	}
	refused, ok := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case !ok:
		return nil, c.lost(io.EOF)
	case refused.Reason == ssh.Prohibited:
		c.noForwarding.Store(true)
		return nil, &Error{
			Problem: NoForwarding,
			Message: fmt.Sprintf("sshd on %s does not forward connections to %s (AllowTcpForwarding)", c.address, address),
			Fix:     allowForwarding,
			cause:   errProhibited,
		}
	}
	return nil, c.cannotReach(address, refused.Message)
}

func (c *connection) cannotReach(address, reason string) *Error {
	reason = strings.ToLower(oneLine(reason))
	failure := &Error{
		Problem: Unreachable,
		Message: fmt.Sprintf("cannot connect from %s to %s: %s", c.address, address, reason),
		Fix:     "check that something listens there, and that no firewall is in the way",
	}
	if strings.Contains(reason, "connection refused") {
		failure.cause = syscall.ECONNREFUSED
	}
	return failure
}

// tunnel puts a pipe in front of an SSH channel, which has no deadlines and
// whose Close does not wake a blocked Read or Write.
type tunnel struct {
	net.Conn
	channel io.Closer
}

func newTunnel(channel io.ReadWriteCloser) net.Conn {
	near, far := net.Pipe()
	// Either end learns of a fault in the other by being closed.
	relay := func(to io.WriteCloser, from io.Reader) {
		_, _ = io.CopyBuffer(to, from, make([]byte, relayBuffer))
		_ = to.Close()
	}
	go relay(channel, far)
	go relay(far, channel)
	return tunnel{Conn: near, channel: channel}
}

func (t tunnel) Close() error {
	// The relay closes the channel sooner, unless the other end has stopped reading.
	time.AfterFunc(lingerTimeout, func() { _ = t.channel.Close() })
	return t.Conn.Close()
}
