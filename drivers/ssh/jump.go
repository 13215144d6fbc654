package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	// maxHandshakes is how many logins may begin at once through one jump host.
	maxHandshakes = 8
	// handshakeTurn is when a login gives up its turn even if it is not done,
	// so that dead hosts do not hold up live ones.
	handshakeTurn = time.Second
)

// admit connects to this jump host and waits for a turn to log in through it.
// Neither counts against the time that the host behind it has to answer.
func (c *connector) admit(ctx context.Context) (leave func(), err error) {
	if _, err := c.connection(ctx); err != nil {
		return nil, c.blame(err)
	}
	if err := c.handshakes.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	leave = sync.OnceFunc(func() { c.handshakes.Release(1) })
	time.AfterFunc(handshakeTurn, leave)
	return leave, nil
}

func (c *connector) dialOnward(ctx context.Context, address string) (net.Conn, error) {
	conn, err := c.tunnel(ctx, address)
	if err != nil {
		return nil, c.blame(err)
	}
	return conn, nil
}

// blame rewords this jump host's failure for a host behind it.
func (c *connector) blame(err error) error {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	message := fmt.Sprintf("jump host %s: %s", c.route.address, failure.Message)
	if failure.Problem == HostKeyUnknown || failure.Problem == HostKeyChanged {
		// As a host key problem, it would invite pinning this key for the wrong host.
		return badSettings(message, "check the jump host's key and put it in known_hosts")
	}
	return &Error{Problem: failure.Problem, Message: message, Fix: failure.Fix}
}
