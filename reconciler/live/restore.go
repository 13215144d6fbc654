package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"filippo.io/age"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// RestoreFolder holds the snapshots of a cluster's restore until that has ended, each under its SHA-256.
func RestoreFolder(settings config.Settings, cluster string) string {
	return filepath.Join(settings.StateDir, "restoring", cluster)
}

// RestorePath is where one of them lies, encrypted with the key file.
func RestorePath(settings config.Settings, cluster string, snapshot fsm.Digest) string {
	return filepath.Join(RestoreFolder(settings, cluster), string(snapshot)+backup.KeptSuffix)
}

func (j job) finishRestore(context.Context) error {
	if err := os.Remove(RestorePath(j.settings, j.Claim.Cluster, j.Restoration.SHA256)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (j job) sweep(ctx context.Context, client *kubernetes.Client) error {
	return errors.Join(client.DeleteNodesBut(ctx, j.Nodes), j.publishTrust(ctx, client))
}

// firstToBump is the first etcd whose etcdutl has --bump-revision and --mark-compacted.
var firstToBump = config.Version{Major: 3, Minor: 5, Patch: 10}

// openKept decrypts the daemon's copy of a snapshot. The fix is for when that is gone.
func (j job) openKept(snapshot fsm.Digest, fix string) (io.ReadCloser, error) {
	key, err := store.ReadKeyFile(j.settings.KeyFile)
	if err != nil {
		return nil, err
	}
	kept, err := os.Open(RestorePath(j.settings, j.Claim.Cluster, snapshot))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &reconciler.Fault{Err: errors.New("the snapshot's copy is gone from " + RestoreFolder(j.settings, j.Claim.Cluster)), Fix: fix}
	} else if err != nil {
		return nil, err
	}
	content, err := age.Decrypt(kept, key)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", kept.Name(), err), kept.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{content, kept}, nil
}

func (j job) prepareRestore(ctx context.Context) error {
	r := j.Restoration
	content, err := j.openKept(r.SHA256, "run reckon restore again; without --nats-url, on the daemon's machine")
	if err != nil {
		return err
	}
	defer content.Close()
	if err := j.run(ctx, j.layout.CheckRoomToRestore(r.Bytes)); err != nil {
		return err
	}
	snapshot := etcd.SnapshotFile.WithStream(content, r.Bytes, string(r.SHA256))
	member := etcd.Restoration{Token: r.Founding.Token, Members: render.InitialCluster(r.Founding), Name: j.Host.Name, PeerURL: j.Host.PeerURL(), Bump: r.Bump}
	if j.Spec.Etcd.Version.Compare(firstToBump) < 0 {
		scratch, err := backup.Scratch(j.settings.StateDir)
		if err != nil {
			return err
		}
		defer scratch.Close()
		if _, err := io.Copy(scratch, content); err != nil {
			return err
		}
		bumped, err := backup.Bump(scratch, r.Revision)
		if err != nil {
			return err
		}
		snapshot, member.Bump = snapshot.WithStream(io.NewSectionReader(scratch, 0, bumped.Size), bumped.Size, bumped.SHA256), 0
	}
	return j.runSlowly(ctx, j.layout.PrepareRestore(snapshot, member))
}

// Salvage copies a member's database, which needs no quorum.
func (w *World) Salvage(ctx context.Context, visit reconciler.Visit, to io.Writer) error {
	remote, release := w.connections.acquire(visit.ClusterContext, visit.Host)
	defer release()
	database := host.Fetch(ctx, remote, w.preconditions(visit.ClusterContext, visit.Host, fsm.Backup.Timeout()), layoutOf(visit.Host).Salvage())
	defer database.Close()
	_, err := io.Copy(to, database)
	return err
}
