package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/status"
)

func (a *app) restoreCommand() *cobra.Command {
	var options client.RestoreOptions
	var at dataMomentFlag
	var cancel bool
	command := &cobra.Command{
		Use:   "restore --at MOMENT | ID|latest|survivor|FILE",
		Short: "Replace etcd's data with that of a moment or a backup",
		Long: `Replace all of etcd's data with that of a moment, a backup, a file from "etcdctl
snapshot save", or the surviving member that is furthest ahead. It needs no quorum.
Nothing stops before every member has checked the data, and the old is set aside.

"--at latest" is the last write that the daemon recorded. "latest" alone is the
newest backup. To bring back one namespace, and stop nothing: reckon recover.

With an empty state folder, give the cluster file with -f, and --backup-key or
--key-file. The keys and the history then come from the backup, and every setting
and task from the file. The hosts may be new.`,
		Example: `  reckon restore --at "2027-01-31 14:02" --dry-run
  reckon restore --at latest
  reckon restore survivor --off cp2,cp3
  reckon restore --at latest -f cluster.yaml --backup-key ~/.ssh/id_ed25519
  reckon restore prod-20261225T101500Z-42.tar.gz.age -f cluster.yaml --key-file reckon.key`,
		Args: func(command *cobra.Command, args []string) error {
			switch {
			case !cancel && at.text != "":
				return cmp.Or(at.checkQuoted(args), atMost(1)(command, args))
			case !cancel && len(args) > 0 && isMoment(args[0]):
				return fmt.Errorf("%q is a moment, and no backup or file; give it as --at %[1]q", args[0])
			case !cancel:
				return needs(1, "restore from what? Give --at with a moment, or a backup's id, latest, survivor or a file")(command, args)
			case len(args) > 0 || slices.ContainsFunc([]string{"at", "dry-run", "file", "off", "foreign", "backup-key"}, command.Flags().Changed):
				return errors.New("--cancel ends the restore in progress, and takes no backup, --at, -f, --off, --foreign, --backup-key or --dry-run; give it alone")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) (err error) {
			ctx := command.Context()
			if cancel {
				return a.record(ctx, reconciler.Request{Op: reconciler.OpCancelRestore}, "the restore is cancelled, and has stopped nothing")
			}
			if options.File, err = a.loadFile(command); err != nil {
				return err
			}
			if options.Key, err = a.readBackupKey(command, a.specLoader(command)); err != nil {
				return err
			}
			if options.Source, options.DryRun = append(args, client.Latest)[0], a.dryRun; at.text != "" {
				options.At = &at.DataMoment
			}
			restore, err := a.client.PrepareRestore(ctx, options)
			if err != nil {
				return err
			}
			return a.restore(ctx, restore)
		},
	}
	command.Flags().Var(&at, "at", "restore to this `moment`: "+dataMomentForms)
	command.Flags().StringSliceVar(&options.Off, "off", nil, "continue without these `nodes`, which you have made sure are powered off")
	command.Flags().BoolVar(&options.Foreign, "foreign", false, "accept a bare snapshot of another cluster")
	command.Flags().BoolVar(&cancel, "cancel", false, "cancel a restore that has stopped nothing yet")
	return with(command, a.optionalFileFlag, backupKeyFlag, a.yesFlag, a.dryRunFlag, a.operationFlags)
}

// isMoment reports whether an argument can only have been meant for --at.
func isMoment(source string) bool {
	_, err := os.Stat(source)
	return err != nil && source != client.Latest && new(dataMomentFlag).Set(source) == nil
}

// restore has the operator confirm that unreachable hosts are off, and type the cluster's name. It closes the restore.
func (a *app) restore(ctx context.Context, restore *client.Restore) error {
	defer restore.Close()
	if data := restore.Rewound(); data != nil {
		a.noteRewound(*data)
	}
	if !restore.HasLog() {
		text := fmt.Sprintf("%s (revision %d) is intact, and would replace all of the data of %s\n", restore.Snapshot().Name, restore.Snapshot().Revision, restore.Cluster)
		text += "The hosts were not checked and no steps are listed, since that takes the cluster's log, which the restore puts into this state folder.\n"
		return printResult(a, client.Plan{Cluster: restore.Cluster, Steps: []client.Step{}, Blocked: []status.Block{}, Data: restore.Rewound(), Unfinished: true}, text)
	}
	if a.dryRun {
		return a.showPlan(restore.Plan(ctx))
	}
	err := restore.Check(func() (isOff bool, _ error) {
		if a.yes || !isTerminal(a.stdin) {
			return false, nil
		}
		answer, err := a.ask(ctx, "If it is running, it may keep serving the old data. Have you made sure that it is powered off? [y/N] ")
		return isYes(answer), err
	})
	if snapshot := restore.Snapshot(); err == nil && !a.yes {
		warning := fmt.Sprintf("This stops the cluster on %s, and replaces all of its data with %s (revision %d).",
			strings.Join(restore.Hosts(), ", "), snapshot.Name, snapshot.Revision)
		err = a.askName(ctx, warning, restore.Cluster, "restored")
	}
	if err != nil {
		return err
	}
	return a.finish(restore.Run(ctx, a.progress()))
}
