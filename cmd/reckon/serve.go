package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler/metrics"
	"github.com/reckon/reckon/reconciler/web"
)

func (a *app) serveCommand() *cobra.Command {
	var path string
	command := &cobra.Command{
		Use:   "serve [-f FILE|DIR]",
		Short: "Run the daemon, which keeps the cluster as the file describes",
		Long: `Run the daemon. It keeps the clusters of the state folder, repairs drift, and
takes each edit of the file as a new revision. Without -f, revisions come from
"reckon apply" alone. It serves a page, an API and metrics over HTTP, and events over NATS.`,
		Args: noArgs,
		Example: `  reckon serve -f cluster.yaml
  reckon serve -f /etc/reckon/clusters --nats-url tls://nats1,tls://nats2,tls://nats3`,
		RunE: func(command *cobra.Command, _ []string) error { return a.serve(command.Context(), path) },
	}
	addFileFlag(command, &path, false)
	command.Flag("file").Usage = "the cluster `file`, or a folder of them"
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
	path, folder, err := a.checkWatchable(path)
	if err != nil {
		return err
	}
	logger := a.logger()
	s, err := a.openForDaemon(ctx, logger)
	if err != nil {
		return endOfServing(ctx, err)
	}
	defer s.Close()
	listener, err := net.Listen("tcp", a.settings.Listen)
	if err != nil {
		return fmt.Errorf("cannot serve HTTP: %w; stop what uses that port, or choose another with --listen", err)
	}
	defer listener.Close()

	if err := tidySnapshots(ctx, a.settings, s); err != nil {
		logger.Error().Err(err).Msg("a snapshot in the state folder could not be encrypted or removed")
	}
	k := newManager(ctx, a.settings, s, logger)
	defer k.stop()
	collector := metrics.New(version, k.reports)
	k.hasFolder, k.onEvent = folder, func(event events.Event) {
		collector.Count(event)
		logEvent(logger, event)
	}
	if s.Shared() {
		k.running.Go(func() { k.lead(store.RoleDaemon, (*store.Lease).Spread) })
		k.running.Go(k.standBy)
	} else if err := k.keepAll(); err != nil {
		return endOfServing(ctx, err)
	}
	logger.Info().Str("version", version).Str("stateDir", a.settings.StateDir).
		Stringer("http", listener.Addr()).Str("nats", s.URL()).Msg("reckon is running")

	var started atomic.Bool
	k.running.Go(func() {
		k.cancel(k.serveHTTP(listener, collector, func() string {
			if why := k.unready(); why != "" || started.Load() {
				return why
			}
			return "reading the cluster file"
		}))
	})
	k.attend(newWatcher(k, path), hangUps, &started)
	if ctx.Err() != nil {
		logger.Info().Msg("reckon is stopping")
	}
	return endOfServing(ctx, context.Cause(k.ctx))
}

// endOfServing makes a signal the ordinary way for the daemon to end.
func endOfServing(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// attend takes files, commands and signals until the keeper stops. It sets started once each file has been dealt with.
func (k *manager) attend(files *watcher, hangUps <-chan os.Signal, started *atomic.Bool) {
	systemd := supervisor{k.logger}
	defer systemd.stopping()
	dealtWith := files.findFiles()
	if !k.store.Shared() {
		if err := k.listen(k.ctx, ""); err != nil {
			k.cancel(err)
		}
	}
	k.running.Go(func() {
		if dealtWith(); k.ctx.Err() == nil {
			started.Store(true)
			systemd.ready()
		}
	})
	scans := time.NewTicker(scanInterval)
	defer scans.Stop()
	for {
		select {
		case <-k.ctx.Done():
			return
		case <-scans.C:
			files.findFiles()
		case <-hangUps:
			k.logger.Info().Msg("reading the cluster files again")
			systemd.reloading()
			if files.reload(); started.Load() {
				systemd.ready()
			}
		}
	}
}

// openForDaemon waits for an outside NATS that does not answer yet, as after a power cut.
func (a *app) openForDaemon(ctx context.Context, logger zerolog.Logger) (*store.Store, error) {
	options := a.storeOptions(store.RoleDaemon)
	options.Listen, options.Logger = a.settings.NATSListen, logger
	options.TLSCertFile, options.TLSKeyFile = a.settings.TLSCertFile, a.settings.TLSKeyFile
	complaints := logger.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	return backoff.Retry(ctx, func() (*store.Store, error) {
		s, err := openWithKey(ctx, options)
		if !errors.Is(err, store.ErrUnavailable) {
			return s, backoff.Permanent(err)
		}
		complaints.Error().Err(err).Msg("waiting for NATS")
		return nil, err
	}, backoff.WithMaxElapsedTime(0), backoff.WithBackOff(backoff.NewConstantBackOff(time.Second)))
}

func openWithKey(ctx context.Context, options store.Options) (*store.Store, error) {
	s, err := store.Open(ctx, options)
	if err != nil || !s.Shared() {
		return s, err
	}
	made, err := s.AgreeOnKey(ctx)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if made {
		options.Logger.Warn().Str("file", options.KeyFile).Msg("made the key file; every daemon that shares this NATS needs a copy")
	}
	return s, nil
}

// checkWatchable returns the absolute path of a file or a folder. An invalid file stops
// the daemon from starting only if it is named, and there is no revision of it to fall back on.
func (a *app) checkWatchable(path string) (absolute string, folder bool, err error) {
	if path == "" {
		return "", false, nil
	}
	if absolute, err = filepath.Abs(path); err != nil {
		return "", false, err
	}
	known, err := readSources(a.settings.StateDir)
	if err != nil {
		return "", false, err
	}
	if isFolder(path) {
		return absolute, true, nil
	}
	if _, err := config.Load(path); err != nil && known[absolute].Cluster == "" {
		return "", false, usageError(err)
	}
	return absolute, false, nil
}

// logEvent leaves out what tasks printed, since more people can read a journal than the state folder.
func logEvent(logger zerolog.Logger, event events.Event) {
	told := tell(web.HideOutput(event))
	logger.WithLevel(told.level).Str("cluster", event.Cluster()).Str("subject", event.Subject).
		Str("type", string(event.Type)).Uint64("sequence", uint64(event.Sequence)).Msg(told.text)
}
