package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/plan"
	"github.com/reckon/reckon/reconciler/status"
)

// Survivor stands for the data of the surviving member that is furthest ahead, in place of a backup's id.
const Survivor = "survivor"

// RestoreOptions say what to restore.
type RestoreOptions struct {
	// Source is a backup's id, [Latest], [Survivor] or a file.
	Source string
	// At, if set, is the moment to restore. Source then says only which copy of the cluster is meant.
	At *DataMoment
	// File is needed if the state folder has no log of the cluster.
	File *config.File
	// Key, if set, opens a backup in place of the key file.
	Key *backup.Key
	// Off names the unreachable hosts that the operator has made sure are powered off.
	Off []string
	// Foreign allows a bare snapshot of another cluster.
	Foreign bool
	// DryRun forbids creating the cluster's log.
	DryRun bool
}

// Restore is a restore whose snapshot is open and checked, and that has not been requested yet.
type Restore struct {
	RestoreOptions
	// Cluster is the name of the cluster.
	Cluster string

	client *Client
	// survivors, if set, are the only members whose data Survivor may stand for.
	survivors []*fsm.Host
	draft     *fsm.Draft
	snapshot  *openedSnapshot
	// moment is At, resolved. Keys is set for a dry run, if a member has data to compare with.
	moment backup.Moment
	keys   *backup.Difference
}

// PrepareRestore observes every host, and opens the snapshot. If the cluster has
// no log here, it creates one from the backup. The caller must close the restore.
func (c *Client) PrepareRestore(ctx context.Context, options RestoreOptions) (*Restore, error) {
	r := &Restore{RestoreOptions: options, client: c}
	if options.File != nil {
		r.Cluster = options.File.Cluster.Name
	}
	for i, name := range r.Off {
		r.Off[i] = strings.ToLower(name)
	}
	if options.At != nil {
		var err error
		if r.moment, err = c.resolve(ctx, r.Cluster, *options.At); err != nil {
			return nil, err
		}
	}
	return r, r.prepare(ctx)
}

func (r *Restore) prepare(ctx context.Context) error {
	err := r.examine(ctx)
	if errors.Is(err, ErrNoCluster) && r.File != nil {
		if err = r.createLog(ctx); err == nil && r.DryRun {
			return nil
		} else if err == nil {
			err = r.examine(ctx)
		}
	} else if errors.Is(err, ErrNoCluster) {
		err = r.client.noCluster(r.client.Settings.Cluster, "to restore one there, give its file with -f")
	}
	if err != nil {
		r.Close()
		return err
	}
	r.Cluster = r.draft.Cluster
	return nil
}

// examine observes every host, and opens the snapshot if it is not open yet.
func (r *Restore) examine(ctx context.Context) (err error) {
	r.draft, err = r.client.survey(ctx, r.Cluster, func(draft *fsm.Draft, world *live.World) (err error) {
		switch {
		case draft.Revision == nil:
			err = fmt.Errorf("cluster %s was never built from this state folder; restore it into an empty one", draft.Cluster)
		case r.File != nil && reconciler.SpecDigest(r.File.Cluster) != draft.Revision.Digest:
			err = invalidf("%s is not the current revision; apply it first, or leave out -f", r.File.Path)
		case r.snapshot != nil:
		case r.Source == Survivor && r.At == nil:
			if r.snapshot, err = r.copyFromSurvivor(ctx, draft.State, world); err == nil && r.survivors == nil {
				r.noteLaterWrites(ctx, queryOf(draft.State, nil))
			}
		default:
			err = r.open(ctx, r.client.queryToRestore(draft.State, r.Key), presentAuth(ctx, draft.State, world))
		}
		if err != nil {
			return err
		}
		r.snapshot.Foreign = r.Foreign
		if err := admit.CheckSnapshot(draft.State, r.snapshot.Snapshot); err != nil {
			return err
		}
		if err := r.checkKeys(ctx, draft.State, world); err != nil {
			return err
		}
		if r.DryRun {
			r.keys = r.compare(ctx, draft.State, world)
		}
		return world.CheckEndpoint(ctx, draft.State)
	})
	return err
}

// presentAuth returns zero if no member answers.
func presentAuth(ctx context.Context, state *fsm.State, world *live.World) backup.Auth {
	for _, h := range fsm.Where(state.Survivors(), state.Serving) {
		if auth, err := world.Auth(ctx, reconciler.VisitTo(state, h)); err == nil {
			return auth
		}
	}
	return backup.Auth{}
}

// open opens the backup, or replays one up to the moment.
func (r *Restore) open(ctx context.Context, from backupQuery, present backup.Auth) (err error) {
	if from.auth = &present; r.At != nil {
		r.snapshot, err = r.client.openMoment(ctx, r.Source, r.moment, from, func([]byte) bool { return true })
	} else if r.snapshot, err = r.client.openSnapshot(ctx, r.Source, from); err == nil && r.Source == Latest {
		r.noteLaterWrites(ctx, from)
	}
	return err
}

// compare counts the keys that the restore would change, going by the first member that gives its data.
func (r *Restore) compare(ctx context.Context, state *fsm.State, world *live.World) *backup.Difference {
	for _, h := range slices.Concat(fsm.Where(state.Survivors(), state.Serving), state.Survivors()) {
		present, err := r.copyData(ctx, state, world, h)
		if err != nil {
			continue
		}
		defer present.close()
		now, errNow := backup.ReadKeyspace(ctx, present.content, present.Revision)
		then, errThen := backup.ReadKeyspace(ctx, r.snapshot.content, r.snapshot.Revision)
		if errNow == nil && errThen == nil {
			return new(then.DifferenceFrom(now))
		}
	}
	r.client.Notef("No member has data to compare with, so there is no count of the keys that would change.")
	return nil
}

func (r *Restore) copyData(ctx context.Context, state *fsm.State, world *live.World, h *fsm.Host) (*openedSnapshot, error) {
	return r.client.copySnapshot("the data of "+h.ID.Name, func(to *os.File) error { return world.Salvage(ctx, reconciler.VisitTo(state, h), to) })
}

// copyFromSurvivor copies the data of each member that is left, and returns the newest that is intact.
func (r *Restore) copyFromSurvivor(ctx context.Context, state *fsm.State, world *live.World) (newest *openedSnapshot, _ error) {
	c := r.client
	if state.Disputed() && r.survivors == nil {
		return nil, errors.New("the members disagree on the data, so a higher revision need not be the newer; reckon status shows the sides, and reckon resolve keeps one")
	}
	for _, h := range state.Survivors() {
		if r.survivors != nil && !slices.ContainsFunc(r.survivors, func(chosen *fsm.Host) bool { return chosen.ID == h.ID }) {
			continue
		}
		opened, err := r.copyData(ctx, state, world, h)
		if err != nil {
			c.Notef("warning: %v", err)
			continue
		}
		c.Notef("%s is at revision %d.", h.ID.Name, opened.Revision)
		if newest == nil || opened.Revision > newest.Revision {
			newest, opened = opened, newest
		}
		opened.close()
	}
	if newest == nil {
		return nil, errors.New("no reachable member has intact data; for the last write that was recorded: reckon restore --at latest")
	}
	if last := state.Backups.Last; last != nil && r.survivors == nil && newest.Revision < last.EtcdRevision && hasBackup(c.storedBackups(ctx, state.Spec()), last.ID) {
		return nil, fmt.Errorf("%s is older than backup %s, which is at revision %d; to lose less: reckon restore --at latest", newest.Name, last.ID, last.EtcdRevision)
	}
	return newest, ctx.Err()
}

// Close deletes the copy of the snapshot.
func (r *Restore) Close() { r.snapshot.close() }

// Snapshot describes the data that is restored.
func (r *Restore) Snapshot() admit.Snapshot { return r.snapshot.Snapshot }

// Rewound says which data the moment has given, or is nil without one.
func (r *Restore) Rewound() *Rewound { return r.snapshot.rewound }

// HasLog is false for a dry run in an empty state folder, which has only opened the data, and has no plan.
func (r *Restore) HasLog() bool { return r.draft != nil }

// Hosts returns the sorted names of the cluster's hosts.
func (r *Restore) Hosts() []string { return hostNames(reportOf(r.draft.State)) }

func (r *Restore) request() reconciler.Request {
	return reconciler.Request{Op: reconciler.OpRestore, Snapshot: &r.snapshot.Snapshot, Off: r.Off}
}

// Plan returns the steps that the restore would take. After it, the restore can only be closed.
func (r *Restore) Plan(ctx context.Context) (Plan, error) {
	next, err := dryRun(ctx, r.draft, r.request())
	next.Data, next.Keys = r.Rewound(), r.keys
	return next, err
}

// Check fails if the restore would be refused. It first reports each unreachable
// host that Off does not name, and adds it there if isOff says so.
func (r *Restore) Check(isOff func() (bool, error)) error {
	c, state := r.client, r.draft.State
	for _, h := range admit.OutOfReach(state) {
		if slices.Contains(r.Off, h.ID.Name) {
			continue
		}
		c.Notef("%s is unreachable: %s", h.ID.Name, humanize.Printable(plan.WhyOutOfReach(state, h)))
		if off, err := isOff(); err != nil {
			return err
		} else if off {
			r.Off = append(r.Off, h.ID.Name)
		}
	}
	if _, err := admit.Restore(state, r.snapshot.Snapshot, r.Off, "", r.draft.Now); err != nil {
		return fmt.Errorf("%w\nNothing was restored", err)
	}
	if survivors := state.Survivors(); r.Source != Survivor && len(survivors) > 0 && !slices.ContainsFunc(state.Hosts, state.Serving) {
		c.Notef("%s still has its data, which may be newer than %s. To use the newest data that is left: reckon restore survivor", survivors[0].ID.Name, r.snapshot.Name)
	}
	return nil
}

// Run requests the restore, and follows it to its end.
func (r *Restore) Run(ctx context.Context, follow Follow) (status.Report, error) {
	if r.snapshot.recipient != "" {
		if err := r.client.recordDrill(ctx, r.snapshot); err != nil {
			r.client.Notef("warning: the log has no record that the backup was opened without the key file: %v", err)
		}
	}
	// The snapshot is on this machine, so the loop must not run on another.
	return r.client.operate(ctx, r.Cluster, takeOver, follow, func(ctx context.Context, s *session) (reached goal, err error) {
		// The request is judged on which hosts are reachable.
		if err := s.observeAll(ctx); err != nil {
			return nil, err
		}
		err = s.snapshots().SaveForRestore(ctx, s.cluster, r.snapshot.SHA256, r.snapshot.content, func() (err error) {
			reached, err = s.begin(ctx, r.request())
			return err
		})
		return reached, err
	})
}
