package main

import (
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
)

func (a *app) rebootCommand() *cobra.Command {
	request := reconciler.Request{Op: reconciler.OpReboot}
	command := &cobra.Command{
		Use:   "reboot NODES",
		Short: "Drain hosts, reboot them, and wait for each to be healthy",
		Long: `Drain each host, reboot it, and wait until it is healthy before the next. etcd
members and control planes go one at a time, the leader last, and workers within
policy.maxUnavailable. If a host does not come back, the rest wait.

NODES is names, globs, a role, or -l labels.`,
		RunE: func(command *cobra.Command, _ []string) error { return a.operate(command.Context(), request) },
	}
	addNowFlag(command, &request.Now)
	addSelector(command, &request.Nodes)
	return with(command, a.dryRunFlag, a.operationFlags)
}
