package live

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// Tunnels opens connections through hosts for an operator. It is safe for concurrent use.
type Tunnels struct {
	pool *ssh.Pool

	mu sync.Mutex
	// last holds the host that last led to each address.
	last map[string]fsm.HostID
}

// NewTunnels returns tunnels that have yet to log in anywhere.
func NewTunnels() *Tunnels { return &Tunnels{pool: ssh.NewPool(), last: map[string]fsm.HostID{}} }

// Close ends every connection.
func (t *Tunnels) Close() { t.pool.Close() }

// Dial connects to an address from the first of the hosts that can. It stays with that one for as long as it can.
func (t *Tunnels) Dial(ctx context.Context, hosts []*fsm.Host, address string) (net.Conn, error) {
	t.mu.Lock()
	last := t.last[address]
	t.mu.Unlock()
	if i := slices.IndexFunc(hosts, func(h *fsm.Host) bool { return h.ID == last }); i > 0 {
		hosts = slices.Concat(hosts[i:], hosts[:i])
	}
	var failures []error
	for _, h := range hosts {
		var conn net.Conn
		err := withAPITimeout(ctx, func(ctx context.Context) (err error) {
			conn, err = t.pool.Client(sshTarget(reconciler.Target{Node: h.Config, HostKey: h.HostKey})).Dial(ctx, address)
			return err
		})
		if err == nil {
			t.mu.Lock()
			t.last[address] = h.ID
			t.mu.Unlock()
			return conn, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", h.ID.Name, err))
	}
	return nil, fmt.Errorf("no host leads to %s:\n%w", address, errors.Join(failures...))
}
