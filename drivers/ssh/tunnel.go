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

func (k *keeper) tunnel(ctx context.Context, address string) (tunnel net.Conn, err error) {
	// Checked here, so that any later error without a reason means a dead connection.
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, badSettings(fmt.Sprintf("%q is not a host and a port", address), "write it as host:port")
	}
	err = k.use(ctx, func(conn *connection) (err error) {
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
		return nil, &Error{
			Problem: NoForwarding,
			Message: fmt.Sprintf("sshd on %s does not forward connections to %s (AllowTcpForwarding)", c.address, address),
			Fix:     "set AllowTcpForwarding to yes or local in its sshd_config, and check DisableForwarding, PermitOpen and the key's options in authorized_keys",
		}
	}
	reason := strings.ToLower(oneLine(refused.Message))
	failure := &Error{
		Problem: Unreachable,
		Message: fmt.Sprintf("cannot connect from %s to %s: %s", c.address, address, reason),
		Fix:     "check that something listens there, and that no firewall is in the way",
	}
	if strings.Contains(reason, "connection refused") {
		failure.cause = syscall.ECONNREFUSED
	}
	return nil, failure
}

// tunnel puts a pipe in front of an SSH channel, which has no deadlines and
// whose Close does not wake a blocked Read or Write.
type tunnel struct {
	net.Conn
	channel net.Conn
}

func newTunnel(channel net.Conn) net.Conn {
	near, far := net.Pipe()
	// Either end learns of a fault in the other by being closed.
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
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
