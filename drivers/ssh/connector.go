package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
)

// connector keeps one connection to a host or a jump host.
type connector struct {
	pool   *Pool
	route  route
	ctx    context.Context // ends when the connector is closed
	cancel context.CancelFunc

	connecting singleflight.Group
	refusal    *refusal
	handshakes *semaphore.Weighted // those that pass through this host to another
	onContact  atomic.Pointer[func(lost bool)]
	isTwin     bool

	mu   sync.Mutex
	pin  string
	conn *connection // the latest, which may have died
}

func newConnector(pool *Pool, to route) *connector {
	ctx, cancel := context.WithCancel(pool.ctx)
	return &connector{pool: pool, route: to, ctx: ctx, cancel: cancel, refusal: new(refusal), handshakes: semaphore.NewWeighted(maxHandshakes)}
}

// twin returns the connector of another login to the same host. It is closed
// with this one, and neither tries credentials that were refused to the other.
func (c *connector) twin() *connector {
	return &connector{pool: c.pool, route: c.route, ctx: c.ctx, cancel: c.cancel, refusal: c.refusal, isTwin: true}
}

func (c *connector) setPin(fingerprint string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pin = fingerprint
}

func (c *connector) pinned() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pin
}

func (c *connector) latest() *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conn
}

// use calls do with the connection. A kept connection can be dead without
// anyone knowing, as after a reboot: if that is why do failed, and it had sent
// no script, it is called once more with a new one.
func (c *connector) use(ctx context.Context, do func(*connection) error) error {
	if kept := c.latest(); kept != nil && kept.alive() && c.ctx.Err() == nil {
		err := do(kept)
		failure, ok := errors.AsType[*Error](err)
		if !ok || failure.Problem != Unreachable || failure.Sent || kept.alive() {
			return err
		}
	}
	conn, err := c.connection(ctx)
	if err != nil {
		return err
	}
	return do(conn)
}

// connection returns a live connection. Callers share one attempt to make it,
// which goes on if they leave, so that a refusal is always heard and recorded.
func (c *connector) connection(ctx context.Context) (*connection, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	attempt := c.connecting.DoChan("", func() (any, error) { return nil, c.reconnect() })
	select {
	case outcome := <-attempt:
		if c.ctx.Err() != nil {
			return nil, unreachable("cannot connect to "+c.route.address, net.ErrClosed)
		}
		return c.latest(), outcome.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// reconnect reads settings, keys and known_hosts afresh, so that a change to
// any of them needs no restart.
func (c *connector) reconnect() error {
	if kept := c.latest(); c.ctx.Err() != nil || (kept != nil && kept.alive()) {
		return nil
	}
	to, err := c.route.resolve()
	if err != nil {
		return err
	}
	who, err := loadCredentials(c.ctx, to, &c.pool.keys)
	if err != nil {
		return err
	}
	defer who.close()
	if err := c.refusal.of(who.digest()); err != nil {
		return err
	}
	trust, err := loadTrust(to, c.pinned())
	if err != nil {
		return err
	}

	attempt := handshake{to: to, who: who, trust: trust, limits: c.pool.limits, dial: dialDirectly}
	if to.proxy != nil {
		attempt.dial = to.proxy.dial
	}
	var jump *connector
	if to.via != nil {
		jump = c.pool.jump(c.route, *to.via)
		leave, err := jump.admit(c.ctx)
		if err != nil {
			return err
		}
		defer leave()
		attempt.dial = jump.dialOnward
	}
	conn, err := attempt.run(c.ctx)
	if err != nil {
		if errors.Is(err, errRefused) {
			c.refusal.record(who.digest(), err)
		}
		return err
	}
	if jump != nil {
		conn.entry = conn.entry.behind(jump.latest())
	} else if to.proxy != nil {
		conn.entry = entry{more: "a ProxyCommand, which may have credentials of its own"}
	}
	go c.keepaliveOf(conn, to, jump).run(c.ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn = conn
	if c.route.isJump() && to.acceptNew {
		c.pin = conn.hostKey // no one else pins a jump host's key
	}
	return nil
}

func (c *connector) keepaliveOf(conn *connection, to endpoint, jump *connector) *keepalive {
	k := &keepalive{conn: conn, limits: c.pool.limits, tell: func(lost bool) {
		if tell := c.onContact.Load(); tell != nil {
			(*tell)(lost)
		}
	}}
	switch proxied, isProxied := conn.link.Conn.(*proxyConn); {
	case c.isTwin:
	case jump != nil:
		k.via = jump.latest()
		k.knock = func(ctx context.Context) (net.Conn, error) { return k.via.tunnel(ctx, to.address) }
	case isProxied:
		// Some programs need seconds to connect, which is no sign of a lost host.
		k.knock, k.limits.knock = to.proxy.knock, k.limits.knock+time.Duration(proxied.greetedAfter.Load())
	default:
		// By its IP address, since a slow resolver is no sign of a lost host.
		k.knock = func(ctx context.Context) (net.Conn, error) { return dialDirectly(ctx, conn.link.RemoteAddr().String()) }
	}
	return k
}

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
