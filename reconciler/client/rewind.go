package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/recorder"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/live"
)

// DataMoment is a moment of etcd's data: that of a log's moment, or an etcd revision. The zero value is the last write that was recorded.
type DataMoment struct {
	Moment
	Revision int64
}

// resolve looks up the time of an event. Unlike in a log, a time in whole seconds is the start of that second, so that no later write is restored.
func (c *Client) resolve(ctx context.Context, cluster string, at DataMoment) (moment backup.Moment, _ error) {
	if moment = (backup.Moment{Time: at.Time, Revision: at.Revision}); at.Sequence == 0 {
		return moment, nil
	}
	err := c.ReadLog(ctx, cluster, func(log *store.Log) error {
		return log.ReplayFrom(ctx, at.Sequence, func(event events.Event) error {
			moment.Time = event.Time
			return errDone
		})
	})
	if errors.Is(err, errDone) {
		err = nil
	}
	if errors.Is(err, ErrNoCluster) || err == nil && moment.Time.IsZero() {
		err = invalidf("--at %d means an event, and the log has no such event; for a revision of etcd, give etcd:%[1]d", at.Sequence)
	} else if err == nil {
		c.Notef("Event %d is of %s. For a revision of etcd, give etcd:%[1]d.", at.Sequence, humanize.Moment(moment.Time))
	}
	return moment, err
}

// catalog returns what one copy of the cluster has stored, and those that it was restored from. The source is [Latest], or the id of one of its backups.
func (from backupQuery) catalog(ctx context.Context, destination *backup.Destination, source string) (*backup.Catalog, error) {
	all, err := destination.Catalog(ctx)
	if err == nil && source == Latest {
		source, err = from.latestIn(all.Backups, destination)
		all = all.Before(from.forks)
	}
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all.Backups, func(m backup.Manifest) bool { return m.ID == source })
	if i < 0 {
		return nil, invalidf("with --at, name a backup only to say which copy of the cluster you mean, and by its id; %s has no backup %s", destination, source)
	}
	return all.Of(append(slices.Clone(all.Backups[i].Inherited), all.Backups[i].Log)...), nil
}

// lostBase says that the backup to replay from is gone or damaged.
type lostBase struct{ error }

// openMoment replays a backup up to a moment, and returns a snapshot of the keys that keep accepts.
func (c *Client) openMoment(ctx context.Context, source string, moment backup.Moment, from backupQuery, keep func([]byte) bool) (*openedSnapshot, error) {
	spec, err := from.spec()
	if err != nil {
		return nil, err
	}
	destination, err := live.OpenDestination(spec, c.Settings)
	if err != nil {
		return nil, err
	}
	keys, err := c.identities(from.key)
	if err != nil {
		return nil, err
	}
	var unusable []*backup.SegmentError
	var lost []string
	for began := time.Now(); ; {
		catalog, err := from.catalog(ctx, destination, source)
		if err != nil {
			return nil, err
		}
		for _, id := range lost {
			catalog.DropBackup(id)
		}
		// An empty segment may merely have been replaced since the listing.
		damage := slices.DeleteFunc(slices.Clone(unusable), func(flaw *backup.SegmentError) bool { return !catalog.Drop(flaw.Segment) })
		point, err := destination.Find(ctx, catalog, moment, keys...)
		var authOf backup.Manifest
		if moment == (backup.Moment{}) && slices.ContainsFunc(damage, func(flaw *backup.SegmentError) bool { return !flaw.Empty() }) {
			err = backup.ErrNotCovered
		} else if err == nil && from.auth != nil {
			authOf, err = destination.AuthFor(ctx, catalog, moment, point, *from.auth, keys...)
		}
		var opened *openedSnapshot
		if err == nil {
			opened, err = c.replay(ctx, destination, point, authOf.ID, from, keep)
		}
		if refusal, ok := errors.AsType[*backup.AuthError](err); ok {
			return nil, explainAuth(refusal)
		}
		flaw, flawed := errors.AsType[*backup.SegmentError](err)
		if errors.As(err, new(lostBase)) {
			c.Notef("warning: %v; looking for an earlier one", err)
			lost = append(lost, point.Base.ID)
			continue
		}
		switch {
		case err == nil:
			opened.rewound.Latest = moment == backup.Moment{}
			return opened, nil
		case flawed && flaw.WrongKey() && from.key == nil:
			return nil, fmt.Errorf("%w\nIf %s is this cluster's key file, choose an earlier moment", flaw, c.Settings.KeyFile)
		case flawed && flaw.WrongKey() && !slices.ContainsFunc(catalog.Backups, func(m backup.Manifest) bool { return m.Chain == flaw.Chain && from.key.NameIn(m) != "" }):
			return nil, fmt.Errorf("%s opens none of what was recorded at that moment; %s", c.nameOf(from.key), whatOpens(catalog, flaw.Chain))
		case flawed:
			unusable = append(unusable, flaw)
		case !errors.Is(err, backup.ErrNotCovered):
			return nil, err
		case len(damage) == 0 && mayYetBeRecorded(catalog.Spans(), moment, began):
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		default:
			err = fmt.Errorf("%w\nLooked for %s in %s", err, describe(moment), destination)
			for _, flaw := range damage {
				err = errors.Join(err, flaw)
			}
			return nil, fmt.Errorf("%w\n%s", err, nearest(catalog.Spans(), moment))
		}
	}
}

func describe(moment backup.Moment) string {
	switch {
	case moment.Revision != 0:
		return fmt.Sprintf("etcd's revision %d", moment.Revision)
	case moment.Time.IsZero():
		return "the last recorded write"
	}
	return humanize.Moment(moment.Time)
}

func explainAuth(refusal *backup.AuthError) error {
	before := "--at " + humanize.Moment(refusal.Before) + ", with the users and roles from before the change"
	if refusal.After.IsZero() {
		return fmt.Errorf("%w\nIf the cluster is serving, run reckon backup now, and then this again. The nearest that can be restored without that: %s", refusal, before)
	}
	return fmt.Errorf("%w\nThe nearest that can be restored: %s, or --at %s", refusal, before, humanize.Moment(refusal.After))
}

func (c *Client) nameOf(key *backup.Key) string {
	if key == nil {
		return "the key file " + c.Settings.KeyFile
	}
	return "the key given (" + strings.Join(key.Names, ", ") + ")"
}

// whatOpens names the keys that chains are encrypted to.
func whatOpens(catalog *backup.Catalog, chains ...backup.Chain) string {
	var names []string
	for _, m := range catalog.Backups {
		if slices.Contains(chains, m.Chain) {
			names = append(names, m.Recipients...)
		}
	}
	if slices.Sort(names); len(names) == 0 {
		return "that takes the cluster's key file"
	}
	return "that takes the cluster's key file, or --backup-key with the private key of " + humanize.Printable(strings.Join(slices.Compact(names), " or "))
}

// mayYetBeRecorded reports whether the moment is just beyond a recording that seems to be going on.
func mayYetBeRecorded(spans []backup.Span, moment backup.Moment, began time.Time) bool {
	const patience = 2 * recorder.Interval
	if len(spans) == 0 || time.Since(began) > patience || moment.Time.After(began) {
		return false
	}
	last := spans[len(spans)-1]
	beyond := moment.Time.After(last.Until) || moment.Revision > last.LastRevision
	return beyond && began.Sub(last.Until) < patience && last.Until.Before(began)
}

// nearest says what can be restored in the place of a moment that cannot.
func nearest(spans []backup.Span, moment backup.Moment) string {
	if len(spans) == 0 {
		return "No writes have been recorded; that takes a running daemon, and etcd.backup.continuous. reckon backup list shows the backups themselves"
	}
	var before, after *backup.Span
	for _, span := range spans {
		if moment.Revision != 0 && span.FirstRevision > moment.Revision || !moment.Time.IsZero() && span.From.After(moment.Time) {
			after = cmp.Or(after, &span)
		} else {
			before = &span
		}
	}
	var choices []string
	if before != nil && moment.Revision != 0 {
		choices = append(choices, fmt.Sprintf("--at etcd:%d", before.LastRevision))
	} else if before != nil {
		choices = append(choices, "--at "+humanize.Moment(before.Until))
	}
	if after != nil && moment.Revision != 0 {
		choices = append(choices, fmt.Sprintf("--at etcd:%d", after.FirstRevision))
	} else if after != nil {
		choices = append(choices, "--at "+humanize.Moment(after.From))
	}
	text := "The nearest that can be restored: " + strings.Join(choices, " or ")
	if before != nil && after != nil && !moment.Time.IsZero() && before.Continues(*after) {
		text += "\nThe writes in between were recorded too late to have their times, and can be restored by revision; reckon backup changes finds one"
	}
	if before == nil {
		text += "\nIf etcd.backup.to named another place then, set it back and apply the file; reckon backup list -f shows beforehand what is there"
	}
	return text
}

func (c *Client) replay(ctx context.Context, destination *backup.Destination, point backup.Point, authOf string, from backupQuery, keep func([]byte) bool) (*openedSnapshot, error) {
	base, err := c.openSnapshot(ctx, point.Base.ID, from)
	if backup.IsLost(err) {
		return nil, lostBase{err}
	} else if err != nil {
		return nil, err
	}
	defer base.content.Close()
	rewound := &Rewound{Backup: point.Base.ID, Revision: point.Revision, Time: point.Time, Certain: point.Certain, AuthOf: authOf}
	opened, err := c.copySnapshot("the data of "+humanize.Moment(point.Time), func(file *os.File) error {
		data, err := backup.ReadKeyspace(ctx, base.content, base.Revision)
		if err == nil {
			err = destination.Replay(ctx, data, point, base.keys...)
		}
		if err == nil {
			err = data.WriteSnapshot(file, keep)
		}
		if err != nil || authOf == "" {
			return err
		}
		if authOf != point.Base.ID {
			later, err := c.openSnapshot(ctx, authOf, from)
			if err != nil {
				return fmt.Errorf("its users and roles are in a later backup: %w", err)
			}
			defer later.close()
			if err := backup.CopyAuth(file, later.content); err != nil {
				return err
			}
		}
		rewound.AuthEnabled, err = backup.AuthEnabled(file)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, base.log.Close())
	}
	opened.Cluster, opened.Lineage, opened.rewound = base.Cluster, base.Lineage, rewound
	opened.id, opened.log, opened.keys, opened.recipient = base.id, base.log, base.keys, base.recipient
	return opened, nil
}

// Rewound says which data a moment has given.
type Rewound struct {
	Backup   string `json:"backup"`
	Revision int64  `json:"etcdRevision"`
	// It holds no write that was made after Time, and every write that was made before Certain.
	Time    time.Time `json:"time"`
	Certain time.Time `json:"certainUntil"`
	// Latest says that it was asked for as the last that was recorded.
	Latest bool `json:"-"`
	// For a restore, AuthOf is the backup that etcd's users and roles come from, and AuthEnabled says that they are enforced.
	AuthOf      string `json:"usersAndRolesOf,omitempty"`
	AuthEnabled bool   `json:"authEnabled,omitempty"`
}

// noteLaterWrites says what a restore of a backup, or of a survivor, would lose that --at would not.
func (r *Restore) noteLaterWrites(ctx context.Context, from backupQuery) {
	spec, err := from.spec()
	if err != nil {
		return
	}
	destination, err := live.OpenDestination(spec, r.client.Settings)
	if err != nil {
		return
	}
	// A backup's file restores without its destination.
	catalog, err := from.catalog(ctx, destination, Latest)
	if err != nil {
		return
	}
	if spans := catalog.SpansFrom(catalog.Backups[0]); len(spans) > 0 && spans[len(spans)-1].LastRevision > r.snapshot.Revision {
		last := spans[len(spans)-1]
		r.client.Notef("%s after that data were recorded, up to %s. To keep them: reckon restore --at latest",
			humanize.Count(int(last.LastRevision-r.snapshot.Revision), "revision"), humanize.Moment(last.Until))
	}
}
