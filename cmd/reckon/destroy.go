package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
)

func (a *app) destroyCommand() *cobra.Command {
	return with(&cobra.Command{
		Use:   "destroy",
		Short: "Take the cluster down, and clean its hosts",
		Long: `Stop every pod and etcd on every host, and remove all that reckon put there. Each
member's data is set aside in its data folder, not deleted, and the log is kept.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			if !a.yes {
				cluster, hosts, err := a.client.Hosts(ctx)
				if err == nil {
					err = a.askName(ctx, "This takes down the cluster on: "+strings.Join(hosts, ", ")+".", cluster, "destroyed")
				}
				if err != nil {
					return err
				}
				// The default cluster may have changed while the question was open.
				a.client.Settings.Cluster = cluster
			}
			return a.operate(ctx, reconciler.Request{Op: reconciler.OpDestroy})
		},
	}, a.yesFlag, a.operationFlags)
}
