package main

import (
	"context"
	"errors"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
)

func (a *app) logCommand() *cobra.Command {
	command := needsSubcommand(&cobra.Command{Use: "log", Short: "Check, export or import a cluster's log"})
	command.AddCommand(
		a.printsData(&cobra.Command{
			Use: "verify", Short: "Read every event and revision, and unseal every key", Args: noArgs,
			RunE: func(command *cobra.Command, _ []string) error { return a.verifyLog(command.Context()) },
		}),
		a.printsData(&cobra.Command{
			Use: "export FILE", Short: "Write the events, and the sealed revisions and keys, to a file, or - for standard output",
			Args: needs(1, "which file? Give the one to write, or - for standard output"),
			RunE: func(command *cobra.Command, args []string) error { return a.exportLog(command.Context(), args[0]) },
		}),
		a.printsData(&cobra.Command{
			Use: "import FILE", Short: "Make a cluster's log from an export",
			Args: needs(1, "which file? Give one that reckon log export wrote"),
			Long: `Make a cluster's log from an export, in this state folder or at --nats-url. It
needs the key file that the export is sealed with.

The copy gets a new id, since the original may live on. So it can be read, and
can issue client certificates, but the hosts refuse its commands until
"reckon adopt".`,
			RunE: func(command *cobra.Command, args []string) error { return a.importLog(command.Context(), args[0]) },
		}))
	return command
}

func (a *app) printSummary(cluster, what string, summary store.Summary) error {
	if a.output == outputJSON {
		return printJSON(a.stdout, struct {
			Cluster   string `json:"cluster"`
			Events    int    `json:"events"`
			Revisions int    `json:"revisions"`
			Keys      int    `json:"keys"`
		}{cluster, summary.Events, summary.Blobs, summary.Keys})
	}
	a.printf("%s: %s: %s, %s, %s\n", cluster, what, plural(summary.Events, "event"), plural(summary.Blobs, "revision"), plural(summary.Keys, "sealed key"))
	return nil
}

func (a *app) verifyLog(ctx context.Context) error {
	s, err := a.open(ctx, "", visit)
	defer s.close()
	if err != nil {
		return err
	}
	log, err := s.log(ctx)
	if err != nil {
		return err
	}
	summary, err := log.Verify(ctx)
	if err != nil {
		return err
	}
	if err := checkFold(ctx, log); err != nil {
		return err
	}
	return a.printSummary(s.cluster, "the log is whole", summary)
}

// readableLog is a log in a store, or in an archive.
type readableLog interface {
	reconciler.LogReader
	live.KeyReader
	Cluster() string
}

// checkFold shows that a log's records fit together, as their being whole does not.
func checkFold(ctx context.Context, log readableLog) error {
	state, err := reconciler.Replay(ctx, log.Cluster(), log)
	if err == nil && state.Etcd.Authority != nil {
		_, err = live.LoadAuthority(ctx, log, state.Etcd.Authority)
	}
	if err == nil && state.Kubernetes.Keys != nil {
		_, err = live.LoadKeyring(ctx, log, state.Kubernetes.Keys)
	}
	return err
}

func (a *app) exportLog(ctx context.Context, path string) error {
	s, err := a.open(ctx, "", visit)
	defer s.close()
	if err != nil {
		return err
	}
	log, err := s.log(ctx)
	if err != nil {
		return err
	}
	if path == "-" {
		_, err := log.Export(ctx, a.stdout)
		return err
	}
	if isFolder(path) {
		return explainPath("write", path, errFolder)
	}
	// An earlier export stays until this one is whole.
	file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o600))
	if err != nil {
		return explainPath("write", path, err)
	}
	defer file.Cleanup() //nolint:errcheck // It only removes what is left of a failure.
	summary, err := log.Export(ctx, file)
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return err
	}
	a.notef("Its revisions and keys are sealed with %s. Keep a copy of that file too, in another place.", a.settings.KeyFile)
	return a.printSummary(s.cluster, "exported to "+path, summary)
}

func (a *app) importLog(ctx context.Context, path string) error {
	archive, err := openFile(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	s, err := store.Open(ctx, a.storeOptions(store.RoleVisitor))
	if err != nil {
		return err
	}
	cluster, summary, err := s.Import(ctx, archive, func(log *store.Log) error { return reconciler.Reissue(ctx, log.Cluster(), log, operator()) })
	if err = errors.Join(err, s.Close()); err != nil {
		return err
	}
	return a.printSummary(cluster, "imported", summary)
}
