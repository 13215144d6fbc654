package ssh

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

// silenceSteps is how many sleeps make up a wait for a sign of life. A time in which this
// process does not run then counts as one of them, and not as the peer's silence.
const silenceSteps = 8

// keepalive gives an idle peer something to answer, so that only a dead link is ever silent.
//
// It also finds a host that is lost, well before its link is given up. sshd may be silent because its
// machine is loaded, but that machine's kernel would still answer a new TCP connection. So a host
// is lost only if it answers neither. That ends no command, since the host may be back in a moment.
type keepalive struct {
	conn   *connection
	limits limits
	// knock opens another connection to sshd. Without it, the host is never found lost.
	knock func(context.Context) (net.Conn, error)
	// via is the connection to the jump host, if there is one.
	via *connection
	// tell is as for [Client.OnContact].
	tell func(lost bool)
	// took holds how long the last two answers took. A link is slow if both were, since one may have sat out an outage.
	took [2]time.Duration
}

// run closes the connection when ctx ends.
func (k *keepalive) run(ctx context.Context) {
	defer context.AfterFunc(ctx, k.conn.close)()
	ticker := time.NewTicker(k.limits.keepalive)
	defer ticker.Stop()
	for lasted := false; ; lasted = true {
		select {
		case <-ticker.C:
			k.ping(ctx)
		case <-k.conn.link.failed:
			// To tell of one that ended at once could make a loop of logins.
			if lasted && !errors.Is(k.conn.link.fault(), net.ErrClosed) {
				k.tell(k.conn.contact.isLost())
			}
			return
		}
	}
}

func (k *keepalive) ping(ctx context.Context) {
	sent, answered := time.Now(), make(chan struct{})
	go func() {
		defer close(answered)
		k.conn.ping()
	}()
	lost := k.knock != nil && k.isOverdue(answered) && k.ignoresKnock(ctx, answered)
	if lost {
		k.conn.contact.lose()
		k.tell(true)
	}
	<-answered
	k.took = [2]time.Duration{k.took[1], time.Since(sent)}
	if lost && k.conn.alive() {
		k.conn.contact.regain()
		k.tell(false)
	}
}

// isOverdue waits until the answer comes, or nothing at all has come for a while.
func (k *keepalive) isOverdue(answered <-chan struct{}) bool {
	roundTrip := max(min(k.took[0], k.took[1]), k.conn.roundTrip())
	for !k.staysSilent(k.limits.overdue+4*roundTrip, answered) {
		select {
		case <-answered:
			return false
		default:
		}
	}
	return true
}

func (k *keepalive) ignoresKnock(ctx context.Context, answered <-chan struct{}) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	alive := make(chan struct{})
	go func() {
		conn, err := k.knock(ctx)
		if err == nil {
			_ = conn.Close() // nothing was written
		}
		if err == nil || errors.Is(err, syscall.ECONNREFUSED) {
			close(alive)
		}
	}()
	silentFor := func(duration time.Duration) bool {
		select {
		case <-answered:
			return false
		default:
			return k.staysSilent(duration, alive)
		}
	}
	if k.via == nil {
		return silentFor(k.limits.knock)
	}
	// A jump host that has stalled passes no knock on, which says nothing of the host behind it.
	before := k.via.link.reads.Load()
	for wait := k.limits.knock - k.limits.overdue; silentFor(wait); wait = k.limits.overdue / 2 {
		if k.via.link.reads.Load() != before || k.via.contact.isLost() {
			return silentFor(k.limits.overdue)
		}
	}
	return false
}

// staysSilent reports whether so long passes without a byte from the peer, and without the other sign of life.
func (k *keepalive) staysSilent(duration time.Duration, sign <-chan struct{}) bool {
	before := k.conn.link.reads.Load()
	for range silenceSteps {
		select {
		case <-sign:
			return false
		case <-time.After(duration / silenceSteps):
		}
		if k.conn.link.reads.Load() != before {
			return false
		}
	}
	return true
}

// contact says whether a connection's host is lost. Its zero value says that it is not.
type contact struct {
	mu sync.Mutex
	// lasts ends when the host is lost.
	lasts context.Context
	end   context.CancelFunc
}

func (c *contact) current() (lasts context.Context, end context.CancelFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lasts == nil {
		c.lasts, c.end = context.WithCancel(context.Background())
	}
	return c.lasts, c.end
}

func (c *contact) isLost() bool {
	lasts, _ := c.current()
	return lasts.Err() != nil
}

func (c *contact) lose() {
	_, end := c.current()
	end()
}

func (c *contact) regain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lasts = nil
}

// OnContact sets the function that is told when the host is lost, when it is back, and when
// the connection ends by a fault. A connection calls it in order, and sends no keepalive meanwhile.
func (c *Client) OnContact(tell func(lost bool)) { c.connector.onContact.Store(&tell) }

// UntilLost returns a context that also ends, with an [*Error] as its cause, once the
// host of the present connection is lost. It has ended already if that is so now.
func (c *Client) UntilLost(ctx context.Context) (context.Context, context.CancelFunc) {
	conn := c.connector.latest()
	if conn == nil || !conn.alive() {
		return context.WithCancel(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	fail := func() { cancel(unreachable("lost the connection to "+conn.address, context.DeadlineExceeded)) }
	lasts, _ := conn.contact.current()
	if lasts.Err() != nil {
		fail()
	}
	stop := context.AfterFunc(lasts, fail)
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
