package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/plan"
)

func (a *app) backupCommand() *cobra.Command {
	command := needsSubcommand(&cobra.Command{
		Use: "backup", Short: "Take, list or check backups",
		Long: `A backup holds a snapshot of etcd, the log and the keys, encrypted with the key
file. Without that file no backup can be opened, so keep a copy of it elsewhere.`,
	})
	op := operation{request: reconciler.Request{Op: reconciler.OpBackup}, goal: backedUp}
	now := &cobra.Command{
		Use: "now", Short: "Take a backup, and wait until it has been test-restored and stored", Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := a.operate(command.Context(), op)
			if err == nil {
				a.notef("It is encrypted with %s. Keep a copy of that file elsewhere: without it, no backup can be opened.", a.settings.KeyFile)
			}
			return err
		},
	}
	addTimeoutFlag(now, &op.timeout)

	var path string
	list := &cobra.Command{
		Use: "list [-f FILE]", Short: "List the backups, the newest first", Args: noArgs,
		Long: "List the backups in etcd.backup.to. With -f, that is the file's, and no state folder is needed.",
		RunE: func(command *cobra.Command, _ []string) error {
			spec, err := a.specOf(command, path)
			if err != nil {
				return err
			}
			return a.listBackups(command.Context(), spec)
		},
	}
	verify := &cobra.Command{
		Use: "verify [ID|latest|FILE] [-f FILE]", Short: "Open a backup as a restore would, and check all of it", Args: atMost(1),
		Long: `Read a backup, by default the latest, as a restore would: decrypt it, check every
digest, open the snapshot, fold the log and unseal the keys. It touches no host.`,
		RunE: func(command *cobra.Command, args []string) error {
			return a.verifyBackup(command.Context(), append(args, latest)[0], func() (*config.Cluster, error) { return a.specOf(command, path) })
		},
	}
	addFileFlag(list, &path, false)
	addFileFlag(verify, &path, false)
	command.AddCommand(a.printsData(now), a.printsData(list), a.printsData(verify))
	return command
}

func backedUp(reconciler.Reply, plan.Report) goal {
	return func(report plan.Report) (bool, error) {
		if report.Backups == nil {
			return false, errors.New("backups were turned off meanwhile")
		}
		return report.Live && !report.Backups.Asked, nil
	}
}

// specOf returns the spec in a file or, with no path, the one in force.
func (a *app) specOf(command *cobra.Command, path string) (*config.Cluster, error) {
	if path != "" {
		file, err := a.loadFile(command, path)
		if err != nil {
			return nil, err
		}
		return file.Cluster, nil
	}
	s, state, err := a.openState(command.Context())
	defer s.close()
	if errors.Is(err, errNoState) || err == nil && state.Revision == nil {
		return nil, a.noCluster(a.settings.Cluster, "give its file with -f, or "+a.elsewhere())
	}
	if err != nil {
		return nil, err
	}
	return state.Spec(), nil
}

func (a *app) listBackups(ctx context.Context, spec *config.Cluster) error {
	shelf, err := live.OpenShelf(spec, a.settings)
	if err != nil {
		return err
	}
	manifests, err := a.usableBackups(ctx, shelf)
	switch {
	case err != nil:
		return err
	case a.output == outputJSON:
		return printJSON(a.stdout, append([]backup.Manifest{}, manifests...))
	case len(manifests) == 0:
		a.printf("%s holds no backup of %s\n", shelf, spec.Name)
		return nil
	}
	rows := [][]string{titles("ID", "TAKEN", "SIZE", "ETCD", "REVISION", "FROM")}
	for _, m := range manifests {
		rows = append(rows, []string{m.ID, m.Taken.Local().Format(time.DateTime), viewBytes(m.Size), m.EtcdVersion.String(), strconv.FormatInt(m.Revision, 10), tame(m.Member)})
	}
	a.printf("%s", table(rows))
	a.notef("They lie in %s, encrypted with %s. Keep a copy of that file elsewhere.", shelf, a.settings.KeyFile)
	return nil
}

// usableBackups warns of those that are not.
func (a *app) usableBackups(ctx context.Context, shelf *backup.Shelf) ([]backup.Manifest, error) {
	contents, err := shelf.Survey(ctx)
	for _, id := range slices.Sorted(maps.Keys(contents.Unusable)) {
		a.notef("warning: backup %s is passed over: %v", id, contents.Unusable[id])
	}
	return contents.Backups, err
}

func (a *app) verifyBackup(ctx context.Context, source string, spec func() (*config.Cluster, error)) error {
	folder, err := a.scratchFolder()
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	opened, err := a.openSnapshot(ctx, source, origin{spec: spec}, folder)
	if err != nil {
		return err
	}
	result := struct {
		plan.Snapshot
		Events int `json:"events"`
		Keys   int `json:"keys"`
	}{Snapshot: opened.Snapshot}
	if opened.log != "" {
		summary, err := a.rehearseImport(ctx, opened.log, folder)
		if err != nil {
			return fmt.Errorf("%s: %w", opened.Name, err)
		}
		result.Events, result.Keys = summary.Events, summary.Keys
	}
	switch {
	case a.output == outputJSON:
		return printJSON(a.stdout, result)
	case opened.log == "":
		a.printf("%s is whole: a bare snapshot of revision %d, without the log and the keys\n", result.Name, result.Revision)
	default:
		a.printf("%s is whole: a snapshot of revision %d, %s and %s\n", result.Name, result.Revision, plural(result.Events, "event"), plural(result.Keys, "key"))
	}
	return nil
}

// rehearseImport makes a state folder of an exported log, and reads that as a daemon would.
func (a *app) rehearseImport(ctx context.Context, path, folder string) (store.Summary, error) {
	archive, err := os.Open(path)
	if err != nil {
		return store.Summary{}, err
	}
	defer archive.Close()
	options := a.storeOptions(store.RoleVisitor)
	options.Dir, options.Outside = filepath.Join(folder, "state"), nil
	s, err := store.Open(ctx, options)
	if err != nil {
		return store.Summary{}, err
	}
	_, summary, err := s.Import(ctx, archive, func(log *store.Log) error { return checkFold(ctx, log) })
	return summary, errors.Join(err, s.Close())
}
