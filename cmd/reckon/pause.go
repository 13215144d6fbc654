package main

import (
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
)

func (a *app) pauseCommand() *cobra.Command {
	return with(&cobra.Command{
		Use: "pause", Short: "Stop acting on hosts, but keep observing them", Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.record(command.Context(), reconciler.Request{Op: reconciler.OpPause},
				"paused: running actions finish, and no other starts before reckon resume")
		},
	}, a.messageFlag)
}
