// Package daemon runs clusters. It watches their files, holds leases on an
// outside NATS, and serves requests over NATS and the page and metrics over HTTP.
// [Serve] is the daemon. [Manage] runs one cluster inside a command.
//
// Each cluster's loop and each watched file has a goroutine of its own, so none
// waits for another, and a cluster that fails leaves the others running. A
// cluster's requests are handled one at a time. A cluster's loop has ended before
// its lease is released or handed over. On a state folder, a cluster takes no
// request until its file has been submitted once, so that no command sees the
// revision from before the start.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v5"
	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/internal/statedir"
	"github.com/reckon/reckon/reconciler/metrics"
	"github.com/reckon/reckon/reconciler/web"
)

// Options configure [Serve].
type Options struct {
	Settings config.Settings
	// Path is the cluster file to watch, or a folder of them. It may be empty.
	Path string
	// Reload makes the daemon read every file again.
	Reload <-chan os.Signal
	// Version is reckon's own, for the log and the metrics.
	Version string
	Logger  zerolog.Logger
}

// InputError means that a setting, an argument or a file is invalid, so that trying again cannot help.
type InputError struct{ Err error }

func (e InputError) Error() string { return e.Err.Error() }
func (e InputError) Unwrap() error { return e.Err }

// Serve runs the daemon until ctx ends, and then returns nil once every loop has stopped.
func Serve(ctx context.Context, options Options) error {
	settings, logger := options.Settings, options.Logger
	access, err := web.NewAccessControl(web.Access{
		Listen: settings.Listen, CertFile: settings.TLSCertFile, KeyFile: settings.TLSKeyFile, TokenFile: settings.TokenFile,
	}, logger)
	if err != nil {
		return InputError{err}
	}
	path, isFolder, err := resolvePath(options.Path, settings.StateDir)
	if err != nil {
		return err
	}
	s, err := openStore(ctx, settings, logger)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer s.Close()
	listener, err := net.Listen("tcp", settings.Listen)
	if err != nil {
		return fmt.Errorf("cannot serve HTTP: %w; stop what uses that port, or choose another with --listen", err)
	}
	defer listener.Close()

	if err := (statedir.Snapshots{Settings: settings, Store: s}).CleanUp(ctx); err != nil {
		logger.Error().Err(err).Msg("a snapshot in the state folder could not be encrypted or removed")
	}
	m := newManager(ctx, settings, s, logger)
	defer m.Stop()
	collector := metrics.New(options.Version, m.reports)
	m.watchesFolder, m.onEvent = isFolder, func(event events.Event) {
		collector.Count(event)
		logEvent(logger, event)
	}
	if s.Shared() {
		m.running.Go(func() { m.lead(store.RoleDaemon, (*store.Lease).Spread) })
		m.running.Go(m.pollLeaders)
	} else if err := m.startAll(); err != nil {
		return unlessStopped(ctx, err)
	}
	logger.Info().Str("version", options.Version).Str("stateDir", settings.StateDir).
		Stringer("http", listener.Addr()).Str("nats", s.URL()).Msg("reckon is running")

	m.running.Go(m.keepCheckpoints)
	m.running.Go(func() { m.cancel(m.serveHTTP(listener, access, collector)) })
	m.serveFilesAndRequests(path, options.Reload)
	if ctx.Err() != nil {
		logger.Info().Msg("reckon is stopping")
	}
	return unlessStopped(ctx, context.Cause(m.ctx))
}

// unlessStopped drops the errors that a requested stop causes.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// serveFilesAndRequests returns when the manager stops.
func (m *Manager) serveFilesAndRequests(path string, reload <-chan os.Signal) {
	defer m.notifySystemd(systemd.SdNotifyStopping)
	files := &watcher{Manager: m, path: path, rereads: map[string]chan os.Signal{}, owners: map[string]string{}}
	waitForFiles := files.watchNew()
	if !m.store.Shared() {
		if err := m.listen(m.ctx, ""); err != nil {
			m.cancel(err)
		}
	}
	m.running.Go(func() {
		if waitForFiles(); m.ctx.Err() == nil {
			m.started.Store(true)
			m.notifySystemd(systemd.SdNotifyReady)
		}
	})
	scans := time.NewTicker(scanInterval)
	defer scans.Stop()
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-scans.C:
			files.watchNew()
		case <-reload:
			m.logger.Info().Msg("reading the cluster files again")
			m.notifySystemd(systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec())
			if files.reload(); m.started.Load() {
				m.notifySystemd(systemd.SdNotifyReady)
			}
		}
	}
}

// notifySystemd does nothing without systemd.
func (m *Manager) notifySystemd(state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		m.logger.Warn().Err(err).Msg("systemd cannot be notified")
	}
}

// openStore waits for an outside NATS that does not answer yet, as after a power cut.
func openStore(ctx context.Context, settings config.Settings, logger zerolog.Logger) (*store.Store, error) {
	options := statedir.StoreOptions(settings, store.RoleDaemon, logger)
	options.Listen, options.TLSCertFile, options.TLSKeyFile = settings.NATSListen, settings.TLSCertFile, settings.TLSKeyFile
	sampled := logger.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	return backoff.Retry(ctx, func() (*store.Store, error) {
		s, err := openWithKey(ctx, options)
		if !errors.Is(err, store.ErrUnavailable) {
			return s, backoff.Permanent(err)
		}
		sampled.Error().Err(err).Msg("waiting for NATS")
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

// resolvePath returns the absolute path of a file or a folder. An invalid file stops
// the daemon from starting only if it is named, and has no revision to fall back on.
func resolvePath(path, stateDir string) (absolute string, isFolder bool, err error) {
	if path == "" {
		return "", false, nil
	}
	if absolute, err = filepath.Abs(path); err != nil {
		return "", false, err
	}
	known, err := statedir.ReadSources(stateDir)
	if err != nil {
		return "", false, err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return absolute, true, nil
	}
	if _, err := config.Load(path); err != nil && known[absolute].Cluster == "" {
		return "", false, InputError{err}
	}
	return absolute, false, nil
}

// logEvent leaves out what tasks printed, since more people can read a journal than the state folder.
func logEvent(logger zerolog.Logger, event events.Event) {
	text, level := humanize.Event(web.HideOutput(event))
	logger.WithLevel(level).Str("cluster", event.Cluster()).Str("subject", event.Subject).
		Str("type", string(event.Type)).Uint64("sequence", uint64(event.Sequence)).Msg(text)
}
