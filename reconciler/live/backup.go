package live

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"filippo.io/age"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/artifact"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/gate"
	"github.com/reckon/reckon/reconciler/render"
)

// OpenDestination returns where a cluster's backups lie.
func OpenDestination(spec *config.Cluster, settings config.Settings) (*backup.Destination, error) {
	return backup.Open(spec, filepath.Join(settings.StateDir, "backups"))
}

// backUp holds no lock on the member's host, so a long transfer keeps nothing from being repaired.
func (j job) backUp(ctx context.Context) error {
	destination, err := OpenDestination(j.Spec, j.settings)
	if err != nil {
		return err
	}
	key, err := store.ReadKeyFile(j.settings.KeyFile)
	if err != nil {
		return err
	}
	if err := destination.Check(ctx); err != nil {
		return err
	}
	record := &fsm.BackupRecord{Local: destination.Beside(j.settings.StateDir)}
	recipients, err := j.recipients(ctx, record)
	if err != nil {
		return err
	}
	source, now := j.Targets[j.Through[0]], time.Now().UTC().Truncate(time.Second)
	if err := gate.CheckHistory(ctx, gateCluster{j}, j.Order); err != nil {
		return err
	}
	manifest := backup.Manifest{
		ID: backup.ID(j.Spec.Name, now, uint64(j.Claim.Fence)), Cluster: j.Spec.Name, Log: j.Claim.Log, Inherited: j.Inherited, Lineage: j.Lineage,
		Taken: now, Member: source.ID.Name, EtcdVersion: source.Version, Early: j.Early, Forks: j.Forks,
	}
	if j.Keys != nil {
		manifest.SignerRetired = j.Keys.SignerRetired
	}
	stopRecording, err := j.joinChain(ctx, &manifest, destination, key, recipients)
	defer stopRecording()
	if err != nil {
		return err
	}
	remote, release := j.connections.acquire(j.ClusterContext, source)
	defer release()
	output := host.Fetch(ctx, remote, j.preconditions(j.ClusterContext, source, j.Verb.Timeout()), host.Script{Body: render.BackupProgram + " collect\n"})
	defer output.Close()
	snapshot := bufio.NewReader(output)
	line, err := snapshot.ReadString('\n')
	var revision int64
	if err == nil {
		_, err = fmt.Sscan(line, &manifest.SnapshotSize, &manifest.SnapshotSHA256, &revision)
	}
	if err != nil {
		return fmt.Errorf("%s gave no snapshot: %w", source.ID.Name, err)
	}
	// etcdutl goes by the last record, which a compaction may have dropped.
	manifest.Revision, manifest.Complete = max(manifest.Revision, revision), time.Now().UTC().Add(time.Millisecond).Truncate(time.Millisecond)

	log, err := j.exportLog(ctx, key, recipients)
	if err != nil {
		return err
	}
	defer log.Close()
	if manifest, err = destination.Put(ctx, key, manifest, log, artifact.WithProgress(snapshot, manifest.SnapshotSize, j.Progress), recipients...); err != nil {
		return err
	}
	record.Backup = events.Backup{
		ID: manifest.ID, To: destination.String(), Taken: now, Bytes: manifest.Size, EtcdRevision: manifest.Revision, Recipients: manifest.Recipients,
		Chain: string(manifest.Chain), Early: manifest.Early,
	}
	// A bucket may well forbid deleting, and the backup is good all the same.
	if _, err := destination.Prune(ctx, j.Claim.Log, j.Spec.Etcd.Backup.Keep, func() error { return j.checkGate(ctx) }); err != nil {
		record.Unpruned = err.Error()
	}
	left, _ := destination.List(ctx) // Pruning has failed in the same way, and says so.
	record.Former = formerRecipients(left, record.Recipients)
	j.yield.Backup, j.yield.Drill = record, j.newDrill(ctx, destination, record.Recipients)
	return nil
}

// newDrill returns one that another machine has left a note of, unless the log knows of it or its key opens no new backup.
func (j job) newDrill(ctx context.Context, destination *backup.Destination, recipients []string) *events.Backup {
	drill, found := destination.LastDrill(ctx)
	if !found || !slices.Contains(recipients, drill.Recipient) || slices.Contains(j.Opened, drill.Recipient) {
		return nil
	}
	return &events.Backup{By: drill.By, ID: drill.ID, Recipients: []string{drill.Recipient}}
}

// exportLog returns the log in a file that has no name, with all that is sealed in it sealed to the recipients too.
func (w *World) exportLog(ctx context.Context, key *age.X25519Identity, recipients []backup.Recipient) (*os.File, error) {
	exported, err := backup.Scratch(w.settings.StateDir)
	if err != nil {
		return nil, err
	}
	defer exported.Close()
	resealed, err := backup.Scratch(w.settings.StateDir)
	if err != nil {
		return nil, err
	}
	if _, err = w.store.Export(ctx, exported); err == nil {
		err = store.Reseal(resealed, exported, []age.Identity{key}, backup.Readers(key, recipients)...)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("export the log: %w", err), resealed.Close())
	}
	return resealed, nil
}
