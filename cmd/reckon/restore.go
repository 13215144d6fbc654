package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/client"
)

func (a *app) restoreCommand() *cobra.Command {
	var options client.RestoreOptions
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
			case len(args) > 0 || slices.ContainsFunc([]string{"dry-run", "file", "off", "foreign", "backup-key"}, command.Flags().Changed):
				return errors.New("--cancel ends the restore in progress, and takes no backup, -f, --off, --foreign, --backup-key or --dry-run; give it alone")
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
			options.Source, options.DryRun = args[0], a.dryRun
			restore, err := a.client.PrepareRestore(ctx, options)
			if err != nil {
				return err
			}
			return a.restore(ctx, restore)
		},
	}
	command.Flags().StringSliceVar(&options.Off, "off", nil, "continue without these `nodes`, which you have made sure are powered off")
	command.Flags().BoolVar(&options.Foreign, "foreign", false, "accept a bare snapshot of another cluster")
	command.Flags().BoolVar(&cancel, "cancel", false, "cancel a restore that has stopped nothing yet")
	return with(command, a.optionalFileFlag, backupKeyFlag, a.yesFlag, a.dryRunFlag, a.operationFlags)
}

// restore has the operator confirm that unreachable hosts are off, and type the cluster's name. It closes the restore.
func (a *app) restore(ctx context.Context, restore *client.Restore) error {
	defer restore.Close()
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
