package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/humanize"
)

func (a *app) logCommand() *cobra.Command {
	command := needsSubcommand(&cobra.Command{Use: "log", Short: "Check, export or import a cluster's log"})
	command.AddCommand(
		with(&cobra.Command{
			Use: "verify", Short: "Read every event and revision, and unseal every key", Args: noArgs,
			RunE: func(command *cobra.Command, _ []string) error {
				summary, err := a.client.VerifyLog(command.Context())
				if err != nil {
					return err
				}
				return a.printSummary(summary, "the log is intact")
			},
		}, a.outputFlag),
		with(&cobra.Command{
			Use: "export FILE", Short: "Write the events, and the sealed revisions and keys, to a file, or - for standard output",
			Args: needs(1, "which file? Give the one to write, or - for standard output"),
			RunE: func(command *cobra.Command, args []string) error { return a.exportLog(command.Context(), args[0]) },
		}, a.outputFlag),
		with(&cobra.Command{
			Use: "import FILE", Short: "Create a cluster's log from an export",
			Args: needs(1, "which file? Give one that reckon log export wrote"),
			Long: `Create a cluster's log from an export, in this state folder or at --nats-url. It
needs the key file that the export is sealed with.

The copy gets a new id, since the original may still be in use. So it can be read, and
can issue client certificates, but the hosts refuse its commands until
"reckon adopt".`,
			RunE: func(command *cobra.Command, args []string) error {
				summary, err := a.client.ImportLog(command.Context(), args[0])
				if err != nil {
					return err
				}
				return a.printSummary(summary, "imported")
			},
		}, a.outputFlag))
	return command
}

func (a *app) printSummary(summary client.LogSummary, what string) error {
	return printResult(a, summary, fmt.Sprintf("%s: %s: %s, %s, %s\n", summary.Cluster, what,
		humanize.Count(summary.Events, "event"), humanize.Count(summary.Revisions, "revision"), humanize.Count(summary.Keys, "sealed key")))
}

func (a *app) exportLog(ctx context.Context, path string) error {
	if path == "-" {
		return a.client.ReadLog(ctx, "", func(log *store.Log) error {
			_, err := log.Export(ctx, a.stdout)
			return err
		})
	}
	summary, err := a.client.ExportLog(ctx, path)
	if err != nil {
		return err
	}
	a.notef("Its revisions and keys are sealed with %s. Keep a copy of that file too, in another place.", a.client.Settings.KeyFile)
	return a.printSummary(summary, "exported to "+path)
}
