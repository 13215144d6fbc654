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

func (l *connections) acquire(mandate reconciler.Mandate, target reconciler.Target) (client *ssh.Client, release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if mandate.Retries > l.retries {
		l.retries = mandate.Retries
		l.pool.Retry()
	}
	client = l.pool.Client(sshTarget(target))
	this := l.usages[client]
	if this == nil {
		this = new(usage)
		this.hangUp = time.AfterFunc(l.idle, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			if this.users == 0 && l.usages[client] == this {
				delete(l.usages, client)
				client.Close()
			}
		})
		l.usages[client] = this
	}
	this.users++
	return client, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		this.users--
		this.hangUp.Reset(l.idle)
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
