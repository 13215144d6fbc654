package main

import (
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
)

func (a *app) approveCommand() *cobra.Command {
	request := reconciler.Request{Op: reconciler.OpApprove}
	command := &cobra.Command{
		Use: "approve REVISION", Short: "Approve a held revision, and follow it", Args: needs(1, "which revision? Give its number; reckon status shows the one that is held"),
		Long: `Make a held revision the current one, and follow until the cluster has converged.
"reckon diff REVISION" shows what it changes.

For the current revision, approve what a block is waiting for: a change to addons,
before-install tasks on hosts that are serving, or new defaults. If more than one
of these is waiting, name one with --only.

"--only canary" lets the other hosts follow the canaries now. "--only window" lets
all the work that waits for a window start now.

"--only defaults" also approves the new defaults that status lists without a block.
To take only some of them, name those, as in "--only hardening,open-files".`,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if request.Revision, err = parseRevision(args[0]); err != nil {
				return err
			}
			return a.operate(command.Context(), request)
		},
	}
	command.Flags().StringVar((*string)(&request.Only), "only", "", "approve only `what` is named: addons, tasks, canary, window, defaults, or the names of defaults")
	addNowFlag(command, &request.Now)
	return with(command, a.dryRunFlag, a.operationFlags)
}
