package main

import (
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
)

func (a *app) resumeCommand() *cobra.Command {
	return with(&cobra.Command{
		Use: "resume", Short: "End a pause", Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.record(command.Context(), reconciler.Request{Op: reconciler.OpResume}, "resumed")
		},
	}, a.messageFlag)
}
