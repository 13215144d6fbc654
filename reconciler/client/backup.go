package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/daemon"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/internal/control"
	"github.com/reckon/reckon/reconciler/live"
)

// SpecLoader returns the spec in a cluster file. It is called only when that is
// needed, since a backup in a local file opens without it. Nil means the current revision.
type SpecLoader func() (*config.Cluster, error)

func (c *Client) orCurrentSpec(ctx context.Context, spec SpecLoader) SpecLoader {
	if spec != nil {
		return spec
	}
	return sync.OnceValues(func() (*config.Cluster, error) {
		state, err := c.stateWithSpec(ctx)
		if err != nil {
			return nil, err
		}
		return state.Spec(), nil
	})
}

func (c *Client) stateWithSpec(ctx context.Context) (*fsm.State, error) {
	state, err := c.readState(ctx, "")
	if errors.Is(err, ErrNoCluster) || err == nil && state.Revision == nil {
		return nil, c.noCluster(c.Settings.Cluster, "give its file with -f, or "+c.otherLocation())
	}
	return state, err
}

// BackupList is what a cluster's backup destination holds, the newest first.
type BackupList struct {
	Cluster, Destination string
	Backups              []ListedBackup
	// Copies has one entry for each log that has stored backups there.
	Copies []CopySpans
}

// ListedBackup is a backup, and what can be restored by starting from it.
type ListedBackup struct {
	backup.Manifest
	Spans []backup.Span `json:"spans,omitempty"`
}

// CopySpans is what can be restored of one copy of a cluster, which is known by its newest backup.
type CopySpans struct {
	Newest string
	Spans  []backup.Span
}

// ListBackups leaves out the backups that are unusable, with a warning.
func (c *Client) ListBackups(ctx context.Context, spec SpecLoader) (BackupList, error) {
	cluster, err := c.orCurrentSpec(ctx, spec)()
	if err != nil {
		return BackupList{}, err
	}
	destination, err := live.OpenDestination(cluster, c.Settings)
	if err != nil {
		return BackupList{}, err
	}
	catalog, err := destination.Catalog(ctx)
	if err != nil {
		return BackupList{}, err
	}
	c.warnOfUnusable(catalog.Contents)
	list, logs := BackupList{Cluster: cluster.Name, Destination: destination.String()}, map[string]bool{}
	for _, m := range catalog.Backups {
		list.Backups = append(list.Backups, ListedBackup{m, catalog.SpansFrom(m)})
		if !logs[m.Log] && m.Chain != "" {
			logs[m.Log], list.Copies = true, append(list.Copies, CopySpans{m.ID, catalog.Of(m.Log).Spans()})
		}
	}
	return list, nil
}

func (c *Client) warnOfUnusable(contents backup.Contents) {
	for _, id := range slices.Sorted(maps.Keys(contents.Unusable)) {
		c.Notef("warning: backup %s is skipped: %v", id, contents.Unusable[id])
	}
}

// ReadBackupKey reads a recipient's private key. If that has a passphrase, ask is
// called for it. With no ask, the one for the SSH login to the etcd members is used.
func (c *Client) ReadBackupKey(ctx context.Context, path string, spec SpecLoader, ask func() ([]byte, error)) (*backup.Key, error) {
	file, err := openInput(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, 1<<20))
	if err != nil {
		return nil, daemon.InputError{Err: humanize.PathError("read", path, err)}
	}
	if ask == nil {
		ask = c.orCurrentSpec(ctx, spec).loginPassphrase
	}
	key, err := backup.ParseKey(content, ask)
	if err != nil {
		return nil, invalidf("--backup-key: %s %w", path, err)
	}
	return &key, nil
}

func (spec SpecLoader) loginPassphrase() ([]byte, error) {
	if cluster, err := spec(); err == nil {
		for _, node := range cluster.Nodes {
			if node.Has(config.RoleEtcd) && node.SSH.Passphrase != (config.Secret{}) {
				passphrase, err := node.SSH.Passphrase.Read()
				return []byte(passphrase), err
			}
		}
	}
	return nil, errors.New("run this on a terminal, or set ssh.passphrase in the cluster file")
}

// VerifiedBackup is a backup, or a bare snapshot, that has passed every check.
type VerifiedBackup struct {
	admit.Snapshot
	Events int `json:"events"`
	Keys   int `json:"keys"`
	// Bare says that it has neither a log nor keys.
	Bare bool `json:"-"`
}

// VerifyBackup opens a backup as a restore would. The source is an id, [Latest] or
// a file. With a recipient's key in place of the key file, it is recorded as a drill.
func (c *Client) VerifyBackup(ctx context.Context, source string, spec SpecLoader, key *backup.Key) (VerifiedBackup, error) {
	from := backupQuery{spec: c.orCurrentSpec(ctx, spec), key: key}
	if source == Latest && spec == nil {
		var err error
		if from, err = c.queryFor(ctx, nil, key); err != nil {
			return VerifiedBackup{}, err
		}
	}
	opened, err := c.openSnapshot(ctx, source, from)
	if err != nil {
		return VerifiedBackup{}, err
	}
	defer opened.close()
	if opened.log == nil {
		return VerifiedBackup{Snapshot: opened.Snapshot, Bare: true}, nil
	}
	archive, err := store.OpenArchive(opened.log, opened.keys...)
	if err == nil {
		err = checkFold(ctx, archive)
	}
	if err != nil {
		return VerifiedBackup{}, fmt.Errorf("%s: %w", opened.Name, err)
	}
	// The backup is intact whether or not the drill can be recorded.
	switch {
	case key == nil:
	case opened.recipient == "":
		c.Notef("That key is the key file, and none of etcd.backup.recipients, so status keeps asking for a drill.")
	case c.recordDrill(ctx, opened) != nil:
		if err := c.leaveDrillNote(ctx, opened, from.spec); err != nil {
			c.Notef("warning: the drill is not recorded, so status keeps asking for one: %v", err)
		}
	}
	return VerifiedBackup{Snapshot: opened.Snapshot, Events: archive.Events, Keys: archive.Keys}, nil
}

// recordDrill tells the cluster's log that a recipient's key has opened a backup.
func (c *Client) recordDrill(ctx context.Context, opened *openedSnapshot) error {
	drill := &events.Backup{ID: opened.id, Recipients: []string{opened.recipient}}
	_, err := c.record(ctx, opened.Cluster, reconciler.Request{Op: reconciler.OpOpened, Backup: drill})
	return err
}

// leaveDrillNote is recordDrill for a machine that has only the cluster's file.
func (c *Client) leaveDrillNote(ctx context.Context, opened *openedSnapshot, spec SpecLoader) error {
	cluster, err := spec()
	if err != nil {
		return err
	}
	if cluster.Name != opened.Cluster || cluster.Etcd.Backup == nil || cluster.Etcd.Backup.To == "" {
		return fmt.Errorf("the log of %s cannot be reached from here, and the file does not say where its backups go; run this on the daemon's machine", opened.Cluster)
	}
	destination, err := live.OpenDestination(cluster, c.Settings)
	if err == nil {
		err = destination.PutDrill(ctx, backup.Drill{ID: opened.id, Recipient: opened.recipient, By: control.Operator()})
	}
	if err == nil {
		c.Notef("A note of this drill is in %s. The daemon finds it with its next backup.", destination)
	}
	return err
}
