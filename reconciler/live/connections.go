package live

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/reconciler"
)

// connections lends out SSH connections, and closes those to hosts that have left the file.
type connections struct {
	pool *ssh.Pool
	idle time.Duration

	mu      sync.Mutex
	usages  map[*ssh.Client]*usage
	retries int
}

type usage struct {
	users  int
	hangUp *time.Timer
}

func newConnections(idle time.Duration) *connections {
	return &connections{pool: ssh.NewPool(), idle: idle, usages: map[*ssh.Client]*usage{}}
}

func (c *connections) acquire(clusterContext reconciler.ClusterContext, target reconciler.Target) (client *ssh.Client, release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if clusterContext.Retries > c.retries {
		c.retries = clusterContext.Retries
		c.pool.Retry()
	}
	client = c.pool.Client(sshTarget(target))
	this := c.usages[client]
	if this == nil {
		this = new(usage)
		this.hangUp = time.AfterFunc(c.idle, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if this.users == 0 && c.usages[client] == this {
				delete(c.usages, client)
				client.Close()
			}
		})
		c.usages[client] = this
	}
	this.users++
	return client, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		this.users--
		this.hangUp.Reset(c.idle)
	}
}

// tunnel dials through a host. gRPC would hide why that fails and go on trying,
// so a failure of SSH itself, which says nothing about etcd, goes to fail.
func tunnel(remote *ssh.Client, fail context.CancelCauseFunc) etcd.Dialer {
	return func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := remote.Dial(ctx, address)
		if _, ok := errors.AsType[*ssh.Error](err); ok && !errors.Is(err, syscall.ECONNREFUSED) {
			fail(err)
		}
		return conn, err
	}
}
