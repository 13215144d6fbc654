package main

import (
	"time"

	"github.com/spf13/cobra"
)

func (a *app) waitCommand() *cobra.Command {
	var path string
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "wait [-f FILE]",
		Short: "Wait until the cluster has converged",
		Long: `Wait until a fresh check of every host finds the cluster converged; with -f, on
that file's revision. It changes nothing, and waits for a daemon that is still starting.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			file, err := a.loadFile(command, path)
			if err != nil {
				return err
			}
			p := a.newProgress(timeout)
			return p.finish(a.client.Wait(command.Context(), file, p.Follow))
		},
	}
	addFileFlag(command, &path, false)
	addTimeoutFlag(command, &timeout)
	return a.printsData(command)
}
