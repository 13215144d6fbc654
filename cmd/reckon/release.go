package main

import (
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
)

func (a *app) releaseCommand() *cobra.Command {
	request := reconciler.Request{Op: reconciler.OpRelease}
	command := &cobra.Command{
		Use:   "release",
		Short: "Stop managing the cluster, and leave it running",
		Long: `Take reckon's claim off every host, and change nothing else. The cluster keeps
running, but reckon no longer renews its certificates, repairs it or backs it up.
The log is kept, and "reckon adopt" takes the cluster back.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			err := a.endCluster(command.Context(), request, "reckon will no longer renew certificates or take backups on", "released")
			if err == nil {
				a.printText("\nThe cluster keeps running. Its certificates are now yours to renew; the manual's page \"Leaving reckon\" says how.\n")
			}
			return err
		},
	}
	command.Flags().BoolVar(&request.Force, "force", false, "release it although work is unfinished, or hosts cannot be reached")
	return with(command, a.yesFlag, a.operationFlags)
}
