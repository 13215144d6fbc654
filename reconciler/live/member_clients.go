package live

import (
	"context"
	"sync"
	"time"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// memberClientTime is how long a connection to a member is used for, and how long after an action began or ended one is kept at all.
const memberClientTime = 10 * time.Second

// memberClients keeps connections to members while actions follow each other, since a new one costs two round trips
// and a handshake. At rest it keeps none, so that every observation sees what a new client would.
type memberClients struct {
	mu    sync.Mutex
	idle  map[*ssh.Client]*memberClient
	acted time.Time
}

type memberClient struct {
	*etcd.Client
	ca *pki.Authority
	// tunnel ends, with the cause, if SSH fails.
	tunnel  context.Context
	expires time.Time
	timer   sync.Once
}

// withEtcd runs use with a client of a host's member, through the host's SSH connection.
// The context that use gets is cancelled, with the cause, if that connection fails.
func (w *World) withEtcd(ctx context.Context, clusterContext reconciler.ClusterContext, target reconciler.Target, use func(context.Context, *etcd.Client) error) error {
	ca, err := w.authority(ctx, clusterContext.Authority)
	if err != nil {
		return err
	}
	remote, release := w.connections.acquire(clusterContext, target)
	defer release()
	client := w.members.take(remote, ca)
	if client == nil {
		credentials, err := w.etcdCredentials(ctx, clusterContext, target)
		if err != nil {
			return err
		}
		tunnelling, fail := context.WithCancelCause(context.WithoutCancel(ctx))
		client = &memberClient{ca: ca, tunnel: tunnelling, expires: time.Now().Add(memberClientTime)}
		if client.Client, err = etcd.NewClient(render.LocalEndpoint, tunnel(remote, fail), cheaply(credentials)); err != nil {
			return err
		}
	}
	defer w.members.keep(remote, client)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(client.tunnel, func() { cancel(context.Cause(client.tunnel)) })()
	return use(ctx, client.Client)
}

func (c *memberClient) isUsable() bool {
	return c.tunnel.Err() == nil && c.Connected() && time.Now().Before(c.expires)
}

// take returns the connection that is kept through a host, if it is still good for a CA.
func (m *memberClients) take(remote *ssh.Client, ca *pki.Authority) *memberClient {
	m.mu.Lock()
	client := m.idle[remote]
	delete(m.idle, remote)
	m.mu.Unlock()
	if client != nil && (client.ca != ca || !client.isUsable()) {
		client.Close()
		return nil
	}
	return client
}

// keep closes a connection that is not to be used again.
func (m *memberClients) keep(remote *ssh.Client, client *memberClient) {
	m.mu.Lock()
	kept := m.idle[remote] == nil && time.Since(m.acted) < memberClientTime && client.isUsable()
	if kept {
		m.idle[remote] = client
	}
	m.mu.Unlock()
	if !kept {
		client.Close()
		return
	}
	client.timer.Do(func() { time.AfterFunc(time.Until(client.expires), func() { m.drop(remote) }) })
}

// drop has the next question through a host go over a new connection.
func (m *memberClients) drop(remote *ssh.Client) { m.take(remote, nil) }

func (m *memberClients) noteAction() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.acted = time.Now()
}
