package main

import (
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
)

func (a *app) drainCommand() *cobra.Command {
	request := reconciler.Request{Op: reconciler.OpDrain}
	command := &cobra.Command{
		Use:   "drain NODES",
		Short: "Make hosts safe to take down, and leave them alone",
		Long: `Put hosts into maintenance. For each, reckon waits until the cluster can do
without it, evicts its pods, and moves etcd's leadership away. From then on it counts
as down, and reckon leaves it alone until "reckon uncordon". etcd and the control
plane keep running on it. A cluster with one or two voters, or one control plane,
has no spare, and is unavailable while you take such a host down.

The content of the pods' emptyDir volumes is lost; --dry-run names those pods.
--force also unblocks a node that is stuck leaving the cluster.

NODES is names, globs, a role, or -l labels.`,
		RunE: func(command *cobra.Command, _ []string) error { return a.operate(command.Context(), request) },
	}
	addSelector(command, &request.Nodes)
	command.Flags().BoolVar(&request.Force, "force", false, "ignore disruption budgets, and delete pods that have no controller")
	return with(command, a.dryRunFlag, a.operationFlags)
}
