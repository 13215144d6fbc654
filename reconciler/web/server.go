package web

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// maxConnections leaves most of the process's file descriptors to the log and the hosts.
const maxConnections = 256

// NewServer returns a server that no client can hold on to, or fill, by stalling.
func NewServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, MaxHeaderBytes: 64 << 10, ConnState: new(connections).note,
		// No route streams its answer, and the one that takes a body sets its own deadlines. Writing includes the replay of a long log for a past moment.
		ReadTimeout: 10 * time.Second, WriteTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
	}
}

// connections makes room for a new connection by closing the one that has been idle longest.
// Refusing the new one would let stalled clients shut out /healthz and /metrics.
type connections struct {
	mu sync.Mutex
	// open is in the order in which they last connected, asked or were answered.
	open []net.Conn
}

func (c *connections) note(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// One that was closed to make room still reports the half of a request that it had read.
	evicted := state != http.StateNew && !slices.Contains(c.open, conn)
	c.open = slices.DeleteFunc(c.open, func(other net.Conn) bool { return other == conn })
	if evicted || state == http.StateClosed || state == http.StateHijacked {
		return
	}
	if c.open = append(c.open, conn); len(c.open) > maxConnections {
		closeNow(c.open[0])
		c.open = slices.Delete(c.open, 0, 1)
	}
}

// closeNow skips TLS's close_notify, which would wait for a client that does not read.
func closeNow(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}
