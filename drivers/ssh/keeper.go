package ssh

import (
	"context"
	"errors"
	"net"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
)

// keeper keeps one connection to a host or a jump host.
type keeper struct {
	pool   *Pool
	route  route
	ctx    context.Context // ends when the keeper is closed
	cancel context.CancelFunc

	connecting singleflight.Group
	refusal    *refusal
	handshakes *semaphore.Weighted // those that pass through this host to another

	mu   sync.Mutex
	pin  string
	conn *connection // the latest, which may have died
}

func newKeeper(pool *Pool, to route) *keeper {
	ctx, cancel := context.WithCancel(pool.ctx)
	return &keeper{pool: pool, route: to, ctx: ctx, cancel: cancel, refusal: new(refusal), handshakes: semaphore.NewWeighted(maxHandshakes)}
}

// twin returns the keeper of another login to the same host. It is closed
// with this one, and neither tries credentials that were refused to the other.
func (k *keeper) twin() *keeper {
	return &keeper{pool: k.pool, route: k.route, ctx: k.ctx, cancel: k.cancel, refusal: k.refusal}
}

func (k *keeper) setPin(fingerprint string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pin = fingerprint
}

func (k *keeper) pinned() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.pin
}

func (k *keeper) latest() *connection {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.conn
}

// use calls do with the connection. A kept connection can be dead without
// anyone knowing, as after a reboot: if that is why do failed, and it had sent
// no script, it is called once more with a new one.
func (k *keeper) use(ctx context.Context, do func(*connection) error) error {
	if kept := k.latest(); kept != nil && kept.alive() && k.ctx.Err() == nil {
		err := do(kept)
		failure, ok := errors.AsType[*Error](err)
		if !ok || failure.Problem != Unreachable || failure.Sent || kept.alive() {
			return err
		}
	}
	conn, err := k.connection(ctx)
	if err != nil {
		return err
	}
	return do(conn)
}

// connection returns a live connection. Callers share one attempt to make it,
// which goes on if they leave, so that a refusal is always heard and recorded.
func (k *keeper) connection(ctx context.Context) (*connection, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	attempt := k.connecting.DoChan("", func() (any, error) { return nil, k.reconnect() })
	select {
	case outcome := <-attempt:
		if k.ctx.Err() != nil {
			return nil, unreachable("cannot connect to "+k.route.address, net.ErrClosed)
		}
		return k.latest(), outcome.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// reconnect reads settings, keys and known_hosts afresh, so that a change to
// any of them needs no restart.
func (k *keeper) reconnect() error {
	if kept := k.latest(); k.ctx.Err() != nil || (kept != nil && kept.alive()) {
		return nil
	}
	to, err := k.route.resolve()
	if err != nil {
		return err
	}
	who, err := loadCredentials(k.ctx, to, &k.pool.keys)
	if err != nil {
		return err
	}
	defer who.close()
	if err := k.refusal.of(who.digest()); err != nil {
		return err
	}
	trust, err := loadTrust(to, k.pinned())
	if err != nil {
		return err
	}

	attempt := handshake{to: to, who: who, trust: trust, limits: k.pool.limits, dial: dialDirectly}
	var jump *keeper
	if to.via != nil {
		jump = k.pool.jump(k.route, *to.via)
		leave, err := jump.admit(k.ctx)
		if err != nil {
			return err
		}
		defer leave()
		attempt.dial = jump.dialOnward
	}
	conn, err := attempt.run(k.ctx)
	if err != nil {
		if errors.Is(err, errRefused) {
			k.refusal.record(who.digest(), err)
		}
		return err
	}
	if jump != nil {
		conn.entry = conn.entry.behind(jump.latest())
	}
	go conn.keepAlive(k.ctx, k.pool.limits.keepalive)

	k.mu.Lock()
	defer k.mu.Unlock()
	k.conn = conn
	if k.route.isJump() && to.acceptNew {
		k.pin = conn.hostKey // no one else pins a jump host's key
	}
	return nil
}
