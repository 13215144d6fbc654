package live

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// OpenShelf returns where a cluster's backups lie.
func OpenShelf(spec *config.Cluster, settings config.Settings) (*backup.Shelf, error) {
	return backup.Open(spec, filepath.Join(settings.StateDir, "backups"))
}

// backUp holds no lock on the member's host, so a long transfer keeps nothing from being mended.
func (j job) backUp(ctx context.Context) (*fsm.BackupRecord, error) {
	shelf, err := OpenShelf(j.Spec, j.settings)
	if err != nil {
		return nil, err
	}
	key, err := store.ReadKeyFile(j.settings.KeyFile)
	if err != nil {
		return nil, err
	}
	if err := shelf.Check(ctx); err != nil {
		return nil, err
	}
	source, now := j.Targets[j.Through[0]], time.Now().UTC().Truncate(time.Second)
	// A backup of one member's own idea of the cluster would pass for the latest.
	if serving, err := j.poll(ctx); err != nil && (len(serving) == 0 || !errors.Is(err, errTooFew)) {
		return nil, err
	}
	manifest := backup.Manifest{
		ID: backup.ID(j.Spec.Name, now, uint64(j.Claim.Fence)), Cluster: j.Spec.Name, Log: j.Claim.Log, Lineage: j.Lineage,
		Taken: now, Member: source.ID.Name, EtcdVersion: source.Version,
	}
	link, release := j.links.acquire(j.Mandate, source)
	defer release()
	output := host.Fetch(ctx, link, j.warrant(j.Mandate, source, j.Verb.Timeout()), host.Script{Body: render.BackupProgram + " collect\n"})
	defer output.Close()
	snapshot := bufio.NewReader(output)
	line, err := snapshot.ReadString('\n')
	if err == nil {
		_, err = fmt.Sscan(line, &manifest.SnapshotSize, &manifest.SnapshotSHA256, &manifest.Revision)
	}
	if err != nil {
		return nil, fmt.Errorf("%s gave no snapshot: %w", source.ID.Name, err)
	}

	log, err := j.exportLog(ctx)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if manifest, err = shelf.Put(ctx, key, manifest, log, &metered{snapshot, 0, manifest.SnapshotSize, j.Progress}); err != nil {
		return nil, err
	}
	record := &fsm.BackupRecord{
		Backup: events.Backup{ID: manifest.ID, To: shelf.String(), Taken: now, Bytes: manifest.Size, EtcdRevision: manifest.Revision},
		Local:  shelf.Beside(j.settings.StateDir),
	}
	// A bucket may well forbid deleting, and the backup is good all the same.
	if _, err := shelf.Prune(ctx, j.Claim.Log, j.Spec.Etcd.Backup.Keep, func() error { return j.passGate(ctx) }); err != nil {
		record.Unpruned = err.Error()
	}
	return record, nil
}

// exportLog returns the log in a file that has no name.
func (w *World) exportLog(ctx context.Context) (*os.File, error) {
	file, err := os.CreateTemp(w.settings.StateDir, ".export-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		_, err = w.store.Export(ctx, file)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("export the log: %w", err), file.Close())
	}
	return file, nil
}

// metered tells how much has been read.
type metered struct {
	source      io.Reader
	done, total int64
	report      func(done, total int64)
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.source.Read(p)
	m.done += int64(n)
	m.report(m.done, m.total)
	return n, err
}
