package main

import (
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

func (a *app) approveCommand() *cobra.Command {
	op := operation{
		request: reconciler.Request{Op: reconciler.OpApprove},
		goal:    func(_ reconciler.Reply, after plan.Report) goal { return convergedOn(after.Digest) },
	}
	command := &cobra.Command{
		Use: "approve REVISION", Short: "Release a held revision, and follow it", Args: needs(1, "which revision? Give its number; reckon status shows the one that is held"),
		Long: `Put a held revision in force, and follow until the cluster has converged. "reckon
diff REVISION" shows what it changes.

For the revision in force, consent to what a block says is waiting for that: a
change to addons, before-install tasks on hosts that serve, or new defaults. If
more than one of these waits, name one with --only.`,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if op.request.Revision, err = parseRevision(args[0]); err != nil {
				return err
			}
			_, err = a.operate(command.Context(), op)
			return err
		},
	}
	command.Flags().StringVar((*string)(&op.request.Only), "only", "", "approve only `what` is named: addons, tasks or defaults")
	addTimeoutFlag(command, &op.timeout)
	return a.printsData(command)
}
