package live

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// RestoreFolder holds the snapshots of a cluster's restore until that has ended, each under its SHA-256.
func RestoreFolder(settings config.Settings, cluster string) string {
	return filepath.Join(settings.StateDir, "restoring", cluster)
}

func (j job) restore(ctx context.Context) error {
	folder := RestoreFolder(j.settings, j.Claim.Cluster)
	switch r := j.Restoration; j.Verb {
	case fsm.PrepareRestore:
		path := filepath.Join(folder, string(r.SHA256))
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return &reconciler.Fault{Err: errors.New("the snapshot's copy is gone from " + folder), Fix: "run reckon restore again; without --nats-url, on the daemon's machine"}
		}
		if err := j.run(ctx, j.layout.CheckRoomToRestore(r.Bytes)); err != nil {
			return err
		}
		return j.runSlowly(ctx, j.layout.PrepareRestore(etcd.SnapshotFile.WithSource(path, r.Bytes, string(r.SHA256)), etcd.Restoration{
			Token: r.Founding.Token, Members: render.InitialCluster(r.Founding), Name: j.Host.Name, PeerURL: j.Host.PeerURL(), Bump: r.Bump,
		}))
	case fsm.Restore:
		return j.run(ctx, j.layout.Restore(r.Founding.Token))
	case fsm.FinishRestore:
		if err := os.Remove(filepath.Join(folder, string(r.SHA256))); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	case fsm.Sweep:
		return j.withAPI(ctx, func(ctx context.Context, client *kubernetes.Client) error {
			return errors.Join(client.DeleteNodesBut(ctx, j.Nodes), j.publishTrust(ctx, client))
		})
	default:
		// A commit is all in the log.
		return nil
	}
}

// Salvage copies a member's database, which needs no quorum.
func (w *World) Salvage(ctx context.Context, visit reconciler.Visit, to io.Writer) error {
	link, release := w.links.acquire(visit.Mandate, visit.Host)
	defer release()
	database := host.Fetch(ctx, link, w.warrant(visit.Mandate, visit.Host, fsm.Backup.Timeout()), layoutOf(visit.Host).Salvage())
	defer database.Close()
	_, err := io.Copy(to, database)
	return err
}
