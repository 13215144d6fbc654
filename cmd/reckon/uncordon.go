package main

import (
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
)

func (a *app) uncordonCommand() *cobra.Command {
	request := reconciler.Request{Op: reconciler.OpUncordon}
	command := &cobra.Command{
		Use: "uncordon NODES", Short: "End the maintenance of hosts, or cancel a drain or a reboot",
		RunE: func(command *cobra.Command, _ []string) error {
			return a.record(command.Context(), request, "back in service")
		},
	}
	addSelector(command, &request.Nodes)
	return with(command, a.messageFlag)
}
