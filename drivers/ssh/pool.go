// Package ssh runs scripts as root on hosts, and opens tunnels from them.
//
// A [Pool] keeps one connection for each host and each jump host, and more only for
// tunnels through a host that forbids forwarding. It connects when first asked to,
// and again when a connection has died. Everything here is safe for concurrent
// use, and no wait on a silent peer is unbounded.
//
// A call returns its context's error if that ends first. Otherwise a fault of
// the host, the network or the settings is an [*Error].
package ssh

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reckon/reckon/config"
)

// Target is a host and how to log in to it.
type Target struct {
	// Address is an IP address, a DNS name or an alias from OpenSSH's configuration.
	Address  string
	Settings config.SSH
	// PinnedKey is the SHA256 fingerprint of a host key to accept whatever
	// known_hosts expects, or empty.
	PinnedKey string
}

// limits bound the waits on a peer.
type limits struct {
	connect   time.Duration // to connect and log in, and again to open a session
	busy      time.Duration // for a live host that has reason to be slow, as when sudo waits on DNS
	keepalive time.Duration // between keepalives
	overdue   time.Duration // without a byte after a keepalive, after which the host is knocked at
	knock     time.Duration // without an answer to that either, after which the host is lost
	silence   time.Duration // without a byte from the peer, after which the link is dead
	recent    time.Duration // for which a login shows that its key still holds
	shell     time.Duration // for which a root shell is used for further scripts
	fresh     time.Duration // after its last script, within which that shows that its connection lasts
	stall     time.Duration // without an answer from a watched peer, after which it has stalled
}

// Pool holds the connections to a fleet.
type Pool struct {
	limits limits
	keys   keyring
	ctx    context.Context // ends when the pool is closed
	cancel context.CancelFunc

	mu      sync.Mutex
	clients map[route]*Client
	jumps   map[route]*connector
	// via holds the jump host through which each host or jump host last connected.
	via map[route]route
}

// NewPool returns an empty pool.
func NewPool() *Pool {
	ctx, cancel := context.WithCancel(context.Background())
	return &Pool{
		limits: limits{
			connect: 8 * time.Second, busy: 30 * time.Second, stall: 2 * time.Second, recent: 10 * time.Minute, shell: time.Minute, fresh: time.Second,
			keepalive: 3 * time.Second, overdue: 750 * time.Millisecond, knock: 3250 * time.Millisecond, silence: 14 * time.Second,
		},
		ctx:     ctx,
		cancel:  cancel,
		clients: map[route]*Client{},
		jumps:   map[route]*connector{},
		via:     map[route]route{},
	}
}

// Client returns the one client for the target's address and settings, without
// connecting. The pin replaces any earlier one from the next connection on.
func (p *Pool) Client(target Target) *Client {
	p.mu.Lock()
	defer p.mu.Unlock()
	to := route{address: target.Address, settings: target.Settings}
	client := p.clients[to]
	if client == nil {
		client = newClient(p, to)
		p.clients[to] = client
	}
	client.connector.setPin(target.PinnedKey)
	return client
}

// Retry lets credentials that were refused be tried once more.
func (p *Pool) Retry() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range p.clients {
		client.retry()
	}
	for _, jump := range p.jumps {
		jump.refusal.forget()
	}
}

// Close ends every connection and fails whatever runs on them, now or later.
func (p *Pool) Close() { p.cancel() }

func (p *Pool) jump(from, to route) *connector {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.via[from] = to
	if p.jumps[to] == nil {
		p.jumps[to] = newConnector(p, to)
	}
	return p.jumps[to]
}

func (p *Pool) drop(client *Client) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clients[client.connector.route] == client {
		delete(p.clients, client.connector.route)
		p.leaveJumps(client.connector.route)
	}
}

// leaveJumps hangs up on the jump hosts that served only this route. Their connectors stay, since those hold the pins.
func (p *Pool) leaveJumps(from route) {
	jump, ok := p.via[from]
	delete(p.via, from)
	if !ok || slices.Contains(slices.Collect(maps.Values(p.via)), jump) {
		return
	}
	if conn := p.jumps[jump].latest(); conn != nil {
		conn.close()
	}
	p.leaveJumps(jump)
}
