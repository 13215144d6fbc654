package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

// restore is a run of the command.
type restore struct {
	*app
	op           operation
	source       string
	file         *config.File
	yes, foreign bool
	// survivors, if set, are the only members whose data the source "survivor" may stand for.
	survivors []*fsm.Host
	// key, if set, opens a backup in place of the key file.
	key      *backup.Key
	snapshot *openedSnapshot
}

func (a *app) restoreCommand() *cobra.Command {
	r := &restore{app: a, op: operation{request: reconciler.Request{Op: reconciler.OpRestore}}}
	var path string
	var cancel bool
	command := &cobra.Command{
		Use:   "restore ID|latest|survivor|FILE",
		Short: "Replace etcd's data with a backup's",
		Long: `Replace all of etcd's data with that of a backup, a file from "etcdctl snapshot
save", or the surviving member that is furthest ahead. It needs no quorum. Nothing
stops before every member has checked the snapshot, and the old data is set aside.

With an empty state folder, give the cluster file with -f, and --backup-key or
--key-file. The keys and the history then come from the backup, and every setting
and task from the file. The hosts may be new.`,
		Example: `  reckon restore latest
  reckon restore survivor --off cp2,cp3
  reckon restore latest -f cluster.yaml --backup-key ~/.ssh/id_ed25519
  reckon restore prod-20261225T101500Z-42.tar.gz.age -f cluster.yaml --key-file reckon.key`,
		Args: func(command *cobra.Command, args []string) error {
			switch {
			case !cancel:
				return needs(1, "restore from what? Give a backup's id, latest, survivor or a file")(command, args)
			case len(args) > 0 || slices.ContainsFunc([]string{"dry-run", "file", "off", "foreign", backupKeyFlag}, command.Flags().Changed):
				return errors.New("--cancel withdraws the restore under way, and takes no backup, -f, --off, --foreign, --backup-key or --dry-run; give it alone")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) (err error) {
			if cancel {
				return a.cancelRestore(command.Context())
			}
			if r.source = args[0]; path != "" {
				if r.file, err = a.loadFile(command, path); err != nil {
					return err
				}
				r.op.cluster = r.file.Cluster.Name
			}
			if r.key, err = a.readBackupKey(command, func() (*config.Cluster, error) { return a.specOf(command, path) }); err != nil {
				return err
			}
			return r.run(command.Context())
		},
	}
	addFileFlag(command, &path, false)
	addBackupKeyFlag(command)
	command.Flags().StringSliceVar(&r.op.request.Off, "off", nil, "go on without these `nodes`, which you have made sure are powered off")
	command.Flags().BoolVar(&r.foreign, "foreign", false, "take a bare snapshot of another cluster")
	command.Flags().BoolVar(&cancel, "cancel", false, "withdraw a restore that has stopped nothing yet")
	command.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask for the cluster's name")
	r.op.addDryRunFlag(command)
	addTimeoutFlag(command, &r.op.timeout)
	return a.printsData(command)
}

func (a *app) cancelRestore(ctx context.Context) error {
	if err := a.request(ctx, reconciler.Request{Op: reconciler.OpCancelRestore}, "the restore is cancelled, and has stopped nothing"); err != nil {
		return err
	}
	return a.tidyRestoreFolder(ctx)
}

func (r *restore) run(ctx context.Context) error {
	defer func() { r.snapshot.close() }()
	draft, err := r.examine(ctx)
	if errors.Is(err, errNoState) && r.file != nil {
		if err = r.inherit(ctx); err == nil {
			draft, err = r.examine(ctx)
		}
	} else if errors.Is(err, errNoState) {
		err = r.noCluster(r.settings.Cluster, "to restore one there, give its file with -f")
	}
	if err != nil {
		return err
	}
	r.snapshot.Foreign = r.foreign
	r.op.cluster, r.op.request.Snapshot = draft.Cluster, &r.snapshot.Snapshot
	if err := plan.CheckSnapshot(draft.State, r.snapshot.Snapshot); err != nil {
		return err
	}
	if r.op.dryRun {
		return r.dryRun(ctx, draft, r.op.request)
	}
	if err := r.confirm(ctx, draft); err != nil {
		return err
	}
	if r.snapshot.recipient != "" {
		if err := r.recordDrill(ctx, r.snapshot); err != nil {
			r.notef("warning: the log has no record that the backup was opened without the key file: %v", err)
		}
	}
	r.op.goal, r.op.snapshot = r.restored, r.snapshot
	_, err = r.operate(ctx, r.op)
	return err
}

// examine looks at every host, and opens the snapshot if that is not done yet.
func (r *restore) examine(ctx context.Context) (*fsm.Draft, error) {
	s, err := r.open(ctx, r.op.cluster, visit)
	defer s.close()
	if err != nil {
		return nil, err
	}
	draft, world, err := s.survey(ctx)
	if err != nil {
		return nil, err
	}
	defer world.Close()
	switch {
	case draft.Revision == nil:
		err = fmt.Errorf("cluster %s was never built from this state folder; restore it into an empty one", s.cluster)
	case r.file != nil && reconciler.SpecDigest(r.file.Cluster) != draft.Revision.Digest:
		err = usageErrorf("%s is not the revision in force; apply it first, or leave out -f", r.file.Path)
	case r.snapshot != nil:
	case r.source == survivor:
		r.snapshot, err = r.salvage(ctx, draft.State, world)
	default:
		from := originOf(draft.State, r.key)
		if from.restores = true; r.outside() != nil {
			from.last = draft.Backups.Last
		}
		r.snapshot, err = r.openSnapshot(ctx, r.source, from)
	}
	if err == nil {
		err = world.CheckEndpoint(ctx, draft.State)
	}
	return draft, err
}

// inherit begins the cluster's log in this state folder, from the backup's if there is one.
func (r *restore) inherit(ctx context.Context) (err error) {
	switch {
	case r.source == survivor:
		return usageErrorf("the keys and the log come from a backup, so name one first; reckon restore survivor works after that")
	case r.op.dryRun:
		return usageErrorf("--dry-run needs the cluster's log, and this state folder has none; reckon backup verify checks a backup without one")
	}
	if r.snapshot, err = r.openSnapshot(ctx, r.source, origin{spec: func() (*config.Cluster, error) { return r.file.Cluster, nil }, restores: true, key: r.key}); err != nil {
		return err
	}
	if from := r.snapshot.Cluster; from != "" && from != r.op.cluster {
		return fmt.Errorf("%s is a backup of cluster %s, and %s describes %s", r.snapshot.Name, from, r.file.Path, r.op.cluster)
	}
	s, err := store.Open(ctx, r.storeOptions(store.RoleVisitor))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := r.agreeOnKey(ctx, s); err != nil {
		return err
	}
	seal := func(log *store.Log) error {
		return reconciler.Inherit(ctx, r.op.cluster, log, reconciler.File{Path: r.file.Path, Spec: r.file.Cluster}, operator())
	}
	if r.snapshot.log == nil {
		r.notef("A bare snapshot holds no keys, so the cluster gets new ones. Secrets that Kubernetes has encrypted cannot be read with those.")
		if err = r.agreeOnKey(ctx, s); err == nil {
			err = s.Create(ctx, r.op.cluster, seal)
		}
	} else {
		err = r.importLog(ctx, s, seal)
	}
	if err != nil {
		return err
	}
	return editSources(r.settings.StateDir, func(known sources) {
		known[r.file.Path] = source{r.op.cluster, r.file.Digest, reconciler.SpecDigest(r.file.Cluster)}
	})
}

// importLog seals the backup's keys and revisions to this state folder's key file alone, which it makes if need be.
func (r *restore) importLog(ctx context.Context, s *store.Store, seal func(*store.Log) error) error {
	key, err := s.KeyFile(ctx)
	if err != nil {
		return err
	}
	archive, err := backup.Scratch(r.scratchPlace())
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
		if log.Cluster() != r.op.cluster {
			return fmt.Errorf("%s holds the log of cluster %s, and %s describes %s", r.snapshot.Name, log.Cluster(), r.file.Path, r.op.cluster)
		}
		return seal(log)
	})
	return err
}

// confirm has the operator vouch for the hosts that are out of reach, and type the cluster's name.
func (r *restore) confirm(ctx context.Context, draft *fsm.Draft) error {
	for i, name := range r.op.request.Off {
		r.op.request.Off[i] = strings.ToLower(name)
	}
	for _, h := range plan.OutOfReach(draft.State) {
		if slices.Contains(r.op.request.Off, h.ID.Name) {
			continue
		}
		r.notef("%s is out of reach: %s", h.ID.Name, tame(plan.WhyOutOfReach(draft.State, h)))
		if r.yes || !isTerminal(r.stdin) {
			continue
		}
		answer, err := r.ask(ctx, "If it is running, it may go on serving the old data. Have you made sure that it is powered off? [y/N] ")
		if err != nil {
			return err
		}
		if isYes(answer) {
			r.op.request.Off = append(r.op.request.Off, h.ID.Name)
		}
	}
	if _, err := plan.AdmitRestore(draft.State, r.snapshot.Snapshot, r.op.request.Off, "", draft.Now); err != nil {
		return fmt.Errorf("%w\nNothing was restored", err)
	}
	if survivors := plan.Survivors(draft.State); r.source != survivor && len(survivors) > 0 && !slices.ContainsFunc(draft.Hosts, draft.Serving) {
		r.notef("%s still has its data, which may be newer than %s. To go on from the newest that is left: reckon restore survivor", survivors[0].ID.Name, r.snapshot.Name)
	}
	if r.yes {
		return nil
	}
	warning := fmt.Sprintf("This stops the cluster on %s, and puts %s (revision %d) in place of all of its data.",
		strings.Join(hostNames(plan.NewReport(draft.State, plan.Plan{})), ", "), r.snapshot.Name, r.snapshot.Revision)
	return r.askName(ctx, warning, r.op.cluster, "restored")
}

// restored is reached when all that is left to do waits for the hosts that are off.
func (r *restore) restored(reconciler.Reply, plan.Report) goal {
	return func(report plan.Report) (bool, error) {
		if _, underWay := report.Operation(plan.Restoring); underWay || !atRest(report) {
			return false, nil
		}
		if report.Etcd.RestoredFrom != r.snapshot.SHA256 {
			return false, errors.New("the restore was cancelled, or replaced by another")
		}
		return len(r.op.request.Off) > 0 && report.Etcd.HasQuorum && (report.Kubernetes == nil || report.Kubernetes.APIServers > 0) || report.Converged, nil
	}
}
