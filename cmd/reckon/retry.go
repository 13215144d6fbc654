package main

import (
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
)

func (a *app) retryCommand() *cobra.Command {
	return with(&cobra.Command{
		Use: "retry", Short: "Retry failed actions and refused credentials now", Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.record(command.Context(), reconciler.Request{Op: reconciler.OpRetry}, "what has failed is tried again")
		},
	}, a.messageFlag)
}
