// Package live is the real [reconciler.World]: it turns actions into calls of
// the drivers, and probes into observations. It chooses nothing. Where it refuses
// an action, it is because the gate has found that a condition of the planner's no longer holds.
//
// Its methods are safe for concurrent use. Work is spread over goroutines with conc, which hands a panic back to
// the observation or the action. On a goroutine of its own, one would end every cluster's loop.
package live

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/sourcegraph/conc/iter"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/addon"
	"github.com/reckon/reckon/drivers/artifact"
	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// AdminName is the common name of client certificates. It is etcd's own name
// for its administrator, so they keep working if someone turns its auth on.
const AdminName = "root"

// Keys is where sealed keys lie.
type Keys interface {
	KeyReader
	PutKey(ctx context.Context, name string, secret []byte) error
}

// KeyReader unseals keys.
type KeyReader interface {
	Key(ctx context.Context, name string) ([]byte, error)
}

// Store is a cluster's log, with its keys.
type Store interface {
	Keys
	Export(ctx context.Context, to io.Writer) (store.Summary, error)
}

// World reaches one cluster's hosts over SSH.
type World struct {
	store       Store
	settings    config.Settings
	artifacts   *artifact.Cache
	connections *connections
	members     memberClients
	clientCerts clientCerts
	addons      addon.Memory
	links       sync.Map // of linkKey to *host.Link

	// unsealing is held while the store is asked, which must hold up no handshake.
	unsealing   sync.Mutex
	authorities map[string]*pki.Authority
	keyrings    map[string]*Keyring

	mu sync.Mutex
	// clocks holds each host's clock as the last observation read it.
	clocks map[fsm.HostID]clockReading
	// committed holds the highest raft index that a voter of each cluster has reported.
	committed map[uint64]uint64
}

// New returns a world that keeps its downloads in the state folder, and hangs up on a host that it has no more use for.
func New(log Store, settings config.Settings) *World {
	return &World{
		store: log, settings: settings, artifacts: artifact.NewCache(filepath.Join(settings.StateDir, "downloads")),
		connections: newConnections(time.Minute + 2*settings.LookInterval),
		members:     memberClients{idle: map[*ssh.Client]*memberClient{}},
		authorities: map[string]*pki.Authority{}, keyrings: map[string]*Keyring{},
		clocks: map[fsm.HostID]clockReading{}, committed: map[uint64]uint64{},
	}
}

// Close ends every connection.
func (w *World) Close() { w.connections.pool.Close() }

// LoadAuthority unseals a cluster's CA.
func LoadAuthority(ctx context.Context, keys KeyReader, authority *fsm.Authority) (*pki.Authority, error) {
	if authority == nil {
		return nil, errors.New("the cluster has no certificate authority yet; apply its file first")
	}
	sealed, err := keys.Key(ctx, authority.Key)
	if err != nil {
		return nil, fmt.Errorf("unseal the cluster's CA: %w", err)
	}
	return pki.ParseAuthority(sealed)
}

func (w *World) authority(ctx context.Context, authority *fsm.Authority) (*pki.Authority, error) {
	w.unsealing.Lock()
	defer w.unsealing.Unlock()
	if authority != nil && w.authorities[authority.Key] != nil {
		return w.authorities[authority.Key], nil
	}
	ca, err := LoadAuthority(ctx, w.store, authority)
	if err == nil {
		w.authorities[authority.Key] = ca
	}
	return ca, err
}

type clockReading struct{ theirs, ours time.Time }

// hostNow returns the time by a host's own clock, whatever has been done to ours since it was read.
func (w *World) hostNow(id fsm.HostID) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	reading, ok := w.clocks[id]
	if !ok {
		return time.Now()
	}
	return reading.theirs.Add(time.Since(reading.ours))
}

func (w *World) etcdCredentials(ctx context.Context, clusterContext reconciler.ClusterContext, target reconciler.Target) (*tls.Config, error) {
	ca, err := w.authority(ctx, clusterContext.Authority)
	if err != nil {
		return nil, err
	}
	return w.credentialsFor(target.ID, ca, pki.Request{CommonName: AdminName})
}

func layoutOf(target reconciler.Target) etcd.Layout {
	path := func(managed fsm.ManagedFile) string { return render.PlaceOf(managed).Path }
	layout := etcd.Layout{
		DataDir: target.DataDir, Endpoint: "https://" + render.LocalEndpoint,
		Etcd: path(fsm.FileEtcd), Etcdctl: path(fsm.FileEtcdctl), Etcdutl: path(fsm.FileEtcdutl), Launcher: path(fsm.FileLauncher), Flags: path(fsm.FileFlags),
		CA: path(fsm.FileCA), ClientCert: path(fsm.FileClientCert), ClientKey: render.KeyOf(fsm.FileClientCert).Path,
		Ticket: render.TicketPath,
		All:    append(placePaths(render.BackupPlaces), path(fsm.FileCA), path(fsm.FileCAKey)),
	}
	for _, managed := range fsm.Programs {
		layout.Programs = append(layout.Programs, path(managed))
	}
	for _, managed := range fsm.Setup {
		layout.All = append(layout.All, path(managed))
	}
	for _, leaf := range fsm.Leaves {
		layout.All = append(layout.All, path(leaf), render.KeyOf(leaf).Path)
	}
	return layout
}

func sshTarget(target reconciler.Target) ssh.Target {
	return ssh.Target{Address: target.Node.Address, Settings: target.Node.SSH, PinnedKey: target.HostKey}
}

// concurrently calls f for all items at once, and returns the results in their order.
func concurrently[T, R any](items []T, f func(T) R) []R {
	return iter.Mapper[T, R]{MaxGoroutines: len(items)}.Map(items, func(item *T) R { return f(*item) })
}
