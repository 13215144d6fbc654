package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/daemon"
)

func (a *app) serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve [-f FILE|DIR]",
		Short: "Run the daemon, which keeps the cluster as the file describes",
		Long: `Run the daemon. It manages the clusters in the state folder, repairs drift, and
takes each edit of the file as a new revision. Without -f, revisions come only from
"reckon apply". It serves a page, an API and metrics over HTTP, and events over NATS.`,
		Args: noArgs,
		Example: `  reckon serve -f cluster.yaml
  reckon serve -f /etc/reckon/clusters --nats-url tls://nats1,tls://nats2,tls://nats3`,
		RunE: func(command *cobra.Command, _ []string) error {
			reload := make(chan os.Signal, 1)
			signal.Notify(reload, syscall.SIGHUP)
			defer signal.Stop(reload)
			return daemon.Serve(command.Context(), daemon.Options{Settings: a.client.Settings, Path: a.path, Reload: reload, Version: version, Logger: a.logger()})
		},
	}
	a.optionalFileFlag(command)
	command.Flag("file").Usage = "the cluster `file`, or a folder of them"
	config.AddServeFlags(command.Flags())
	return command
}
