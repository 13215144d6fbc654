package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/internal/control"
	"github.com/reckon/reckon/reconciler/internal/statedir"
	"github.com/reckon/reckon/reconciler/live"
)

// createLog starts the cluster's log in this state folder, from the backup's if it has one. A dry run only opens the backup.
func (r *Restore) createLog(ctx context.Context) (err error) {
	c := r.client
	if r.Source == Survivor {
		return invalidf("the keys and the log come from a backup, so name one first; reckon restore survivor works after that")
	}
	from := backupQuery{spec: func() (*config.Cluster, error) { return r.File.Cluster, nil }, restores: true, key: r.Key}
	if err := r.open(ctx, from, backup.Auth{}); err != nil {
		return err
	}
	if of := r.snapshot.Cluster; of != "" && of != r.Cluster {
		return fmt.Errorf("%s is a backup of cluster %s, and %s describes %s", r.snapshot.Name, of, r.File.Path, r.Cluster)
	}
	if r.DryRun {
		return nil
	}
	s, err := store.Open(ctx, c.storeOptions(store.RoleVisitor))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := c.agreeOnKey(ctx, s); err != nil {
		return err
	}
	inherit := func(log *store.Log) error {
		return reconciler.Inherit(ctx, r.Cluster, log, reconciler.File{Path: r.File.Path, Spec: r.File.Cluster}, control.Operator())
	}
	if r.snapshot.log == nil {
		c.Notef("A bare snapshot holds no keys, so the cluster gets new ones. Secrets that Kubernetes has encrypted cannot be read with those.")
		err = s.Create(ctx, r.Cluster, inherit)
	} else if err = r.takeNewestLog(ctx, from); err == nil {
		err = r.importLog(ctx, s, inherit)
	}
	if err != nil {
		return err
	}
	return statedir.RecordFile(c.Settings.StateDir, r.File)
}

// takeNewestLog gives the data of a moment the newest log that can be opened.
// The backup that it was replayed from lacks any key that was made after that.
func (r *Restore) takeNewestLog(ctx context.Context, from backupQuery) error {
	if r.At == nil {
		return nil
	}
	destination, err := live.OpenDestination(r.File.Cluster, r.client.Settings)
	if err != nil {
		return err
	}
	catalog, err := from.catalog(ctx, destination, r.Source)
	if err != nil {
		return err
	}
	for _, m := range catalog.Backups {
		if m.ID == r.snapshot.id {
			break
		} else if m.Lineage != r.snapshot.Lineage {
			continue
		}
		err := r.takeLogOf(ctx, destination, m.ID)
		if !backup.IsLost(err) && !errors.Is(err, backup.ErrWrongKey) {
			return err
		}
		r.client.Notef("warning: the log and the keys come from an earlier backup than %s: %v", m.ID, err)
	}
	return nil
}

func (r *Restore) takeLogOf(ctx context.Context, destination *backup.Destination, id string) error {
	archive, err := destination.Get(ctx, id)
	if err != nil {
		return err
	}
	defer archive.Close()
	log, err := statedir.Scratch(r.client.Settings)
	if err != nil {
		return err
	}
	if _, err = backup.Unpack(archive, log, io.Discard, r.snapshot.keys...); err == nil {
		log, r.snapshot.log = r.snapshot.log, log
	}
	return errors.Join(err, log.Close())
}

// importLog seals the backup's keys and revisions to this state folder's key file alone, which it creates if there is none.
func (r *Restore) importLog(ctx context.Context, s *store.Store, inherit func(*store.Log) error) error {
	key, err := s.KeyFile(ctx)
	if err != nil {
		return err
	}
	archive, err := statedir.Scratch(r.client.Settings)
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := store.Reseal(archive, r.snapshot.log, r.snapshot.keys, key.Recipient()); err != nil {
		return fmt.Errorf("%s: %w", r.snapshot.Name, err)
	}
	if _, err := archive.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, _, err = s.Import(ctx, archive, func(log *store.Log) error {
		if log.Cluster() != r.Cluster {
			return fmt.Errorf("%s holds the log of cluster %s, and %s describes %s", r.snapshot.Name, log.Cluster(), r.File.Path, r.Cluster)
		}
		return inherit(log)
	})
	return err
}
