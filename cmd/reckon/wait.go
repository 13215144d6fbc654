package main

import (
	"github.com/spf13/cobra"
)

func (a *app) waitCommand() *cobra.Command {
	return with(&cobra.Command{
		Use:   "wait [-f FILE]",
		Short: "Wait until the cluster has converged",
		Long: `Wait until a fresh check of every host finds the cluster converged; with -f, on
that file's revision. It changes nothing, and waits for a daemon that is still starting.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			file, err := a.loadFile(command)
			if err != nil {
				return err
			}
			return a.finish(a.client.Wait(command.Context(), file, a.progress()))
		},
	}, a.optionalFileFlag, a.timeoutFlag, a.outputFlag)
}
