package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler/metrics"
	"github.com/reckon/reckon/reconciler/plan"
)

func (a *app) serveCommand() *cobra.Command {
	var path string
	command := &cobra.Command{
		Use:   "serve [-f FILE]",
		Short: "Run the daemon, which keeps the cluster as the file describes",
		Long: `Run the daemon. It keeps the clusters of the state folder, repairs drift, and
takes each edit of the file as a new revision. Without -f, revisions come from
"reckon apply" alone. It serves a page, an API and metrics over HTTP, and events over NATS.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return a.serve(command.Context(), path) },
	}
	addFileFlag(command, &path, false)
	config.AddServeFlags(command.Flags())
	return command
}

func (a *app) serve(ctx context.Context, path string) error {
	if _, err := newGate(a.settings, zerolog.Nop()); err != nil {
		return err
	}
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	if path != "" {
		var err error
		if path, err = a.checkWatchable(path); err != nil {
			return err
		}
	}

	logger := a.logger()
	options := a.storeOptions(store.RoleDaemon)
	options.Listen, options.Logger = a.settings.NATSListen, logger
	s, err := store.Open(ctx, options)
	if err != nil {
		return err
	}
	defer s.Close()
	listener, err := net.Listen("tcp", a.settings.Listen)
	if err != nil {
		return fmt.Errorf("cannot serve HTTP: %w; stop what uses that port, or choose another with --listen", err)
	}
	defer listener.Close()

	k := newKeeper(ctx, a.settings, s, logger)
	defer k.stop()
	collector := metrics.New(version, k.reports)
	k.onEvent = func(event events.Event) {
		collector.Count(event)
		logEvent(logger, event)
	}
	if err := k.keepAll(); err != nil {
		return err
	}
	logger.Info().Str("version", version).Str("stateDir", a.settings.StateDir).
		Stringer("http", listener.Addr()).Str("nats", s.URL()).Msg("reckon is running")

	// Commands are taken only once the file has been, so that `wait` never sees the revision before it.
	started := make(chan struct{})
	k.running.Go(func() {
		k.cancel(k.serveHTTP(listener, collector, func() string { return unready(k.reports(), started) }))
	})
	start := func() {
		if err := k.listen(); err != nil {
			k.cancel(err)
		}
		close(started)
	}
	if path == "" {
		start()
	} else {
		k.running.Go(func() { k.watch(path, hangUps, start) })
	}

	<-k.ctx.Done()
	if ctx.Err() == nil {
		return context.Cause(k.ctx)
	}
	logger.Info().Msg("reckon is stopping")
	return nil
}

// checkWatchable returns a file's absolute path. An invalid file stops the
// daemon from starting only if there is no revision of it to fall back on.
func (a *app) checkWatchable(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	known, err := readSources(a.settings.StateDir)
	if err != nil {
		return "", err
	}
	if _, err := config.Load(path); err != nil && known[absolute].Cluster == "" {
		return "", usageError(err)
	}
	return absolute, nil
}

func (k *keeper) keepAll() error {
	names, err := k.store.Clusters(k.ctx)
	for _, name := range names {
		_, failure := k.loop(name, false)
		err = errors.Join(err, failure)
	}
	return err
}

func logEvent(logger zerolog.Logger, event events.Event) {
	told := tell(event)
	logger.WithLevel(told.level).Str("cluster", event.Cluster()).Str("subject", event.Subject).
		Str("type", string(event.Type)).Uint64("sequence", uint64(event.Sequence)).Msg(told.text)
}

// unready says why the daemon cannot do its job, if it cannot. The health of
// the clusters is not its own: the metrics tell of that.
func unready(reports []plan.Report, started <-chan struct{}) string {
	for _, report := range reports {
		switch {
		case report.Trouble != "":
			return fmt.Sprintf("cluster %s: %s", report.Cluster, report.Trouble)
		case !report.Live:
			return fmt.Sprintf("cluster %s: reading the log", report.Cluster)
		}
	}
	select {
	case <-started:
		return ""
	default:
		return "reading the cluster file"
	}
}
