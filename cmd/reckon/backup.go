package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/plan"
)

func (a *app) backupCommand() *cobra.Command {
	command := needsSubcommand(&cobra.Command{
		Use: "backup", Short: "Take, list or check backups",
		Long: `A backup holds a snapshot of etcd, the log and the keys, encrypted to the key
file and to etcd.backup.recipients, by default the SSH login key. Any one opens it.`,
	})
	op := operation{request: reconciler.Request{Op: reconciler.OpBackup}, goal: backedUp}
	now := &cobra.Command{
		Use: "now", Short: "Take a backup, and wait until it has been test-restored and stored", Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := a.operate(command.Context(), op)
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
digest, open the snapshot, fold the log and unseal the keys. It touches no host.

With --backup-key it is a drill for the loss of the daemon's machine, and status
stops asking for one. Run it on another machine, with -f.`,
		RunE: func(command *cobra.Command, args []string) error {
			spec := sync.OnceValues(func() (*config.Cluster, error) { return a.specOf(command, path) })
			key, err := a.readBackupKey(command, spec)
			if err != nil {
				return err
			}
			source, from := append(args, latest)[0], origin{spec: spec, key: key}
			if source == latest && path == "" {
				state, err := a.stateWithSpec(command.Context())
				if err != nil {
					return err
				}
				from = originOf(state, key)
			}
			return a.verifyBackup(command.Context(), source, from)
		},
	}
	addFileFlag(list, &path, false)
	addFileFlag(verify, &path, false)
	addBackupKeyFlag(verify)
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
	state, err := a.stateWithSpec(command.Context())
	if err != nil {
		return nil, err
	}
	return state.Spec(), nil
}

func (a *app) stateWithSpec(ctx context.Context) (*fsm.State, error) {
	s, state, err := a.openState(ctx)
	defer s.close()
	if errors.Is(err, errNoState) || err == nil && state.Revision == nil {
		return nil, a.noCluster(a.settings.Cluster, "give its file with -f, or "+a.elsewhere())
	}
	return state, err
}

func (a *app) listBackups(ctx context.Context, spec *config.Cluster) error {
	destination, err := live.OpenDestination(spec, a.settings)
	if err != nil {
		return err
	}
	manifests, err := a.usableBackups(ctx, destination)
	switch {
	case err != nil:
		return err
	case a.output == outputJSON:
		return printJSON(a.stdout, append([]backup.Manifest{}, manifests...))
	case len(manifests) == 0:
		a.printf("%s holds no backup of %s\n", destination, spec.Name)
		return nil
	}
	rows := [][]string{titles("ID", "TAKEN", "SIZE", "ETCD", "REVISION", "FROM", "RECIPIENTS")}
	for _, m := range manifests {
		rows = append(rows, []string{
			m.ID, m.Taken.Local().Format(time.DateTime), viewBytes(m.Size), m.EtcdVersion.String(), strconv.FormatInt(m.Revision, 10), tame(m.Member),
			cmp.Or(tame(strings.Join(m.Recipients, ", ")), "-"),
		})
	}
	if !slices.ContainsFunc(manifests, func(m backup.Manifest) bool { return len(m.Recipients) > 0 }) {
		for i, row := range rows {
			rows[i] = row[:len(row)-1]
		}
	}
	a.printf("%s", table(rows))
	a.notef("They lie in %s. Each opens with a recipient's private key, or with the key file that was in use then.", destination)
	return nil
}

// usableBackups warns of those that are not.
func (a *app) usableBackups(ctx context.Context, destination *backup.Destination) ([]backup.Manifest, error) {
	contents, err := destination.Survey(ctx)
	for _, id := range slices.Sorted(maps.Keys(contents.Unusable)) {
		a.notef("warning: backup %s is passed over: %v", id, contents.Unusable[id])
	}
	return contents.Backups, err
}

func (a *app) verifyBackup(ctx context.Context, source string, from origin) error {
	opened, err := a.openSnapshot(ctx, source, from)
	if err != nil {
		return err
	}
	defer opened.close()
	result := struct {
		plan.Snapshot
		Events int `json:"events"`
		Keys   int `json:"keys"`
	}{Snapshot: opened.Snapshot}
	if opened.log != nil {
		archive, err := store.OpenArchive(opened.log, opened.keys...)
		if err == nil {
			err = checkFold(ctx, archive)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", opened.Name, err)
		}
		if result.Events, result.Keys = archive.Events, archive.Keys; from.key != nil {
			a.countDrill(ctx, opened, from.spec)
		}
	}
	switch {
	case a.output == outputJSON:
		return printJSON(a.stdout, result)
	case opened.log == nil:
		a.printf("%s is whole: a bare snapshot of revision %d, without the log and the keys\n", result.Name, result.Revision)
	default:
		a.printf("%s is whole: a snapshot of revision %d, %s and %s\n", result.Name, result.Revision, plural(result.Events, "event"), plural(result.Keys, "key"))
	}
	return nil
}

// countDrill fails nothing, since the backup is whole all the same.
func (a *app) countDrill(ctx context.Context, opened *openedSnapshot, spec func() (*config.Cluster, error)) {
	if opened.recipient == "" {
		a.notef("That key is the key file, and none of etcd.backup.recipients, so status goes on asking for a drill.")
		return
	}
	if a.recordDrill(ctx, opened) == nil {
		return
	}
	if err := a.leaveDrill(ctx, opened, spec); err != nil {
		a.notef("warning: the drill is not recorded, so status goes on asking for one: %v", err)
	}
}
