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

// links lends out SSH connections, and closes those to hosts that have left the file.
type links struct {
	pool *ssh.Pool
	idle time.Duration

	mu      sync.Mutex
	loans   map[*ssh.Client]*loan
	retries int
}

type loan struct {
	users  int
	hangUp *time.Timer
}

func newLinks(idle time.Duration) *links {
	return &links{pool: ssh.NewPool(), idle: idle, loans: map[*ssh.Client]*loan{}}
}

func (l *links) acquire(mandate reconciler.Mandate, target reconciler.Target) (client *ssh.Client, release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if mandate.Retries > l.retries {
		l.retries = mandate.Retries
		l.pool.Retry()
	}
	client = l.pool.Client(sshTarget(target))
	this := l.loans[client]
	if this == nil {
		this = new(loan)
		this.hangUp = time.AfterFunc(l.idle, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			if this.users == 0 && l.loans[client] == this {
				delete(l.loans, client)
				client.Close()
			}
		})
		l.loans[client] = this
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
func tunnel(link *ssh.Client, fail context.CancelCauseFunc) etcd.Dialer {
	return func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := link.Dial(ctx, address)
		if _, ok := errors.AsType[*ssh.Error](err); ok && !errors.Is(err, syscall.ECONNREFUSED) {
			fail(err)
		}
		return conn, err
	}
}
