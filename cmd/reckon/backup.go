package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/humanize"
)

func (a *app) backupCommand() *cobra.Command {
	command := needsSubcommand(&cobra.Command{
		Use: "backup", Short: "Take, list, check or search backups",
		Long: `A backup holds a snapshot of etcd, the log and the keys, encrypted to the key
file and to etcd.backup.recipients, by default the SSH login key. Any one of
those keys opens it.`,
	})
	now := &cobra.Command{
		Use: "now", Short: "Take a backup, and wait until it has been test-restored and stored", Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.operate(command.Context(), reconciler.Request{Op: reconciler.OpBackup})
		},
	}
	list := &cobra.Command{
		Use: "list [-f FILE]", Short: "List the backups, and the moments that can be restored", Args: noArgs,
		Long: "List the backups in etcd.backup.to. With -f, that setting comes from the file, and no state folder is needed.",
		RunE: func(command *cobra.Command, _ []string) error {
			return a.listBackups(command.Context(), a.specLoader(command))
		},
	}
	verify := &cobra.Command{
		Use: "verify [ID|latest|FILE] [-f FILE]", Short: "Open a backup as a restore would, and check all of it", Args: atMost(1),
		Long: `Read a backup, by default the latest, as a restore would: decrypt it, check every
digest, open the snapshot, replay the log and unseal the keys. It touches no host.

With --backup-key it is a drill: it proves that you can restore without the daemon's
machine, and status stops asking for that. Run it on another machine, with -f.`,
		RunE: func(command *cobra.Command, args []string) error {
			spec := a.specLoader(command)
			key, err := a.readBackupKey(command, spec)
			if err != nil {
				return err
			}
			return a.verifyBackup(command.Context(), append(args, client.Latest)[0], spec, key)
		},
	}
	command.AddCommand(with(now, a.operationFlags), with(list, a.optionalFileFlag, a.outputFlag), with(verify, a.optionalFileFlag, backupKeyFlag, a.outputFlag), a.changesCommand())
	return command
}

// specLoader reads the file once it is needed. It is nil without -f.
func (a *app) specLoader(command *cobra.Command) client.SpecLoader {
	if a.path == "" {
		return nil
	}
	return sync.OnceValues(func() (*config.Cluster, error) {
		file, err := a.loadFile(command)
		if err != nil {
			return nil, err
		}
		return file.Cluster, nil
	})
}

func (a *app) listBackups(ctx context.Context, spec client.SpecLoader) error {
	list, err := a.client.ListBackups(ctx, spec)
	switch {
	case err != nil:
		return err
	case a.output == outputJSON:
		return printJSON(a.stdout, append([]client.ListedBackup{}, list.Backups...))
	case len(list.Backups) == 0:
		a.printf("%s holds no backup of %s\n", list.Destination, list.Cluster)
		return nil
	}
	rows := [][]string{titles("ID", "TAKEN", "SIZE", "ETCD", "REVISION", "FROM", "RECIPIENTS")}
	for _, m := range list.Backups {
		rows = append(rows, []string{
			m.ID, m.Taken.Local().Format(time.DateTime), humanize.Bytes(m.Size), m.EtcdVersion.String(), strconv.FormatInt(m.Revision, 10), humanize.Printable(m.Member),
			cmp.Or(humanize.Printable(strings.Join(m.Recipients, ", ")), "-"),
		})
	}
	if !slices.ContainsFunc(list.Backups, func(m client.ListedBackup) bool { return len(m.Recipients) > 0 }) {
		for i, row := range rows {
			rows[i] = row[:len(row)-1]
		}
	}
	a.printf("%s%s", table(rows), viewSpans(list.Copies))
	a.notef("They are in %s. Each opens with a recipient's private key, or with the key file that was in use then.", list.Destination)
	return nil
}

// viewSpans lists what can be restored, the newest first, with a line for each gap.
func viewSpans(copies []client.CopySpans) (text string) {
	for _, one := range copies {
		rows := [][]string{titles("FROM", "UNTIL", "REVISIONS")}
		for i, span := range slices.Backward(one.Spans) {
			rows = append(rows, []string{humanize.Moment(span.From), humanize.Moment(span.Until), fmt.Sprintf("%d to %d", span.FirstRevision, span.LastRevision)})
			if i == 0 {
				break
			}
			before, writes := one.Spans[i-1], "not recorded"
			if before.Continues(span) {
				writes = "only by revision"
			}
			rows = append(rows, []string{styleWarn.Render("gap of " + max(0, span.From.Sub(before.Until)).Round(time.Second).String()), "", styleWarn.Render(writes)})
		}
		if text += "\nreckon restore --at reaches these moments"; len(copies) > 1 {
			text += " of the copy of the cluster that took " + one.Newest
		}
		text += ":\n" + table(rows)
	}
	return text
}

func (a *app) verifyBackup(ctx context.Context, source string, spec client.SpecLoader, key *backup.Key) error {
	result, err := a.client.VerifyBackup(ctx, source, spec, key)
	if err != nil {
		return err
	}
	contents := fmt.Sprintf("a snapshot of revision %d, %s and %s", result.Revision, humanize.Count(result.Events, "event"), humanize.Count(result.Keys, "key"))
	if result.Bare {
		contents = fmt.Sprintf("a bare snapshot of revision %d, without the log and the keys", result.Revision)
	}
	return printResult(a, result, result.Name+" is intact: "+contents+"\n")
}
