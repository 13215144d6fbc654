package ssh

import (
	"sync"
	"time"
)

// pingsPerStall is how often a watched peer is asked within the time that counts as a stall.
const pingsPerStall = 4

// Watch tells the silence of what lies behind a tunnel from that of the tunnel.
// The function that it returns ends the watch, and must be called once. It reports
// whether the connection has lasted since, with never two seconds between sshd's answers.
// A watch of less than half a second sends nothing.
func (c *Client) Watch() (steady func() bool) {
	conn, stall := c.connector.latest(), c.connector.pool.limits.stall
	if conn == nil {
		return func() bool { return false }
	}
	answers, ended := &gapTimer{last: time.Now()}, make(chan struct{})
	go func() {
		for conn.alive() {
			select {
			case <-ended:
				return
			case <-time.After(stall / pingsPerStall):
				conn.ping()
				answers.beat()
			}
		}
	}()
	return func() bool {
		close(ended)
		return conn.alive() && answers.beat() < stall
	}
}

// gapTimer measures the gaps between moments.
type gapTimer struct {
	mu      sync.Mutex
	last    time.Time
	longest time.Duration
}

// beat ends a gap, and returns the longest so far.
func (g *gapTimer) beat() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	g.last, g.longest = now, max(g.longest, now.Sub(g.last))
	return g.longest
}
