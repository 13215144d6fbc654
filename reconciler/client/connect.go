package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler/daemon"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/internal/control"
	"github.com/reckon/reckon/reconciler/internal/statedir"
)

// mode says what a session does if no daemon is running.
type mode int

const (
	// useLog opens the log for a moment, and acts on no host.
	useLog mode = iota
	// runLoop runs the cluster's loop in this process.
	runLoop
	// runOrCreate is runLoop for a cluster that need not exist yet.
	runOrCreate
	// takeOver is runLoop, but on an outside NATS it also takes the cluster from a daemon, until the session ends.
	takeOver
	// awaitDaemon waits for a daemon.
	awaitDaemon
)

const (
	// A process that has locked the state folder takes requests within this long.
	startTimeout = time.Minute
	// One that has stopped answering unlocks it within this long, if it is exiting.
	stopTimeout = 4 * time.Second
)

// open connects to the cluster of that name or, with none, to the default one.
func (c *Client) open(ctx context.Context, cluster string, mode mode) (*session, error) {
	s := &session{Client: c, mode: mode, cluster: cluster, create: mode == runOrCreate}
	return s, s.connect(ctx)
}

// connect retries until the process that holds the state folder, if any, is ready or gone. If it fails, the session is closed.
func (s *session) connect(ctx context.Context) error {
	timeout := startTimeout
	if s.mode == awaitDaemon {
		timeout = 0
	}
	connectOnce := s.connectToFolder
	if s.usesOutsideNATS() {
		connectOnce = s.connectToNATS
	}
	began := time.Now()
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		s.close()
		err := connectOnce(ctx)
		switch {
		case err == nil:
		case errors.Is(err, control.ErrGone), errors.As(err, new(*store.HeldError)):
		case errors.Is(err, store.ErrNoAnswer) && (s.byDaemon || time.Since(began) < stopTimeout):
		case s.mode == awaitDaemon && (errors.Is(err, store.ErrNoDaemon) || errors.Is(err, ErrNoCluster) || errors.Is(err, store.ErrUnavailable)):
		default:
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(timeout), backoff.WithBackOff(control.BackOff()))
	if err != nil {
		s.close()
	}
	if held, ok := errors.AsType[*store.HeldError](err); ok && held.Role == store.RoleDaemon {
		return fmt.Errorf("a reckon daemon (pid %d) holds the state folder %s, and cannot be reached from here; run the command in the daemon's container or network namespace", held.PID, held.Dir)
	}
	return err
}

func (s *session) connectToFolder(ctx context.Context) (err error) {
	s.store, err = store.Attach(ctx, s.storeOptions(""))
	switch {
	case err == nil:
		return s.useHolder(ctx)
	case !errors.Is(err, store.ErrNoDaemon) || s.mode == awaitDaemon:
		return err
	case !s.create && !store.Exists(s.Settings.StateDir):
		return s.noClusterYet("")
	}
	options := s.storeOptions(store.RoleVisitor)
	if s.mode != useLog {
		// Other commands reach this one as they would a daemon.
		options.Role, options.Listen = store.RoleActor, "127.0.0.1:0"
	}
	if s.store, err = store.Open(ctx, options); err != nil {
		return err
	}
	if err := s.chooseCluster(ctx); err != nil {
		return err
	}
	if s.mode == useLog {
		s.controller = offline{s}
		return nil
	}
	return s.startManager(ctx)
}

// useHolder sends requests to the process that holds the state folder.
func (s *session) useHolder(ctx context.Context) error {
	if err := s.chooseCluster(ctx); err != nil {
		if !errors.Is(err, ErrNoCluster) && s.disconnected(ctx) {
			return control.ErrGone
		}
		return err
	}
	remote := &control.Remote{Store: s.store}
	// A daemon accepts connections before it takes requests.
	isDaemon, err := remote.IsDaemon(ctx, s.cluster)
	if errors.Is(err, control.ErrGone) {
		return err
	}
	s.controller, s.byDaemon = remote, isDaemon
	return nil
}

func (s *session) connectToNATS(ctx context.Context) (err error) {
	if s.store, err = store.Open(ctx, s.storeOptions(store.RoleVisitor)); err != nil {
		return err
	}
	if err := s.chooseCluster(ctx); err != nil {
		return err
	}
	roster, err := s.store.Roster(ctx)
	if err != nil {
		return err
	}
	s.byDaemon = roster.HasDaemon() && s.mode != takeOver
	switch {
	case s.mode != takeOver && (roster.HasDaemon() || roster.Leader(s.cluster) != ""):
		s.controller = &control.Remote{Store: s.store, StateDir: s.Settings.StateDir}
		return nil
	case s.mode == useLog:
		s.controller = offline{s}
		return nil
	case s.mode == awaitDaemon:
		return fmt.Errorf("%w on %s", store.ErrNoDaemon, s.location())
	}
	if err := os.MkdirAll(s.Settings.StateDir, 0o700); err != nil {
		return fmt.Errorf("cannot make the state folder: %w; choose another with --state-dir", err)
	}
	if err := s.agreeOnKey(ctx, s.store); err != nil {
		return err
	}
	return s.startManager(ctx)
}

func (s *session) startManager(ctx context.Context) (err error) {
	if err := s.snapshots().CleanUp(ctx); err != nil {
		s.Notef("warning: %v", err)
	}
	if s.manager, err = daemon.Manage(ctx, s.Settings, s.store, s.Logger, s.cluster, s.mode == takeOver); err == nil {
		s.controller = s.manager.Controller()
	}
	return err
}

func (s *session) chooseCluster(ctx context.Context) error {
	if s.create {
		return nil
	}
	names, err := s.store.Clusters(ctx)
	if err != nil {
		return err
	}
	switch s.cluster = cmp.Or(s.cluster, s.Settings.Cluster); {
	case len(names) == 0:
		return s.noClusterYet(s.cluster)
	case slices.Contains(names, s.cluster):
		return nil
	case s.cluster != "":
		return s.noCluster(s.cluster, "name one that is there ("+humanize.List(names)+"), or build it with reckon apply -f FILE")
	}
	// A destroyed cluster has no file any more, and is the default only if it is the only one.
	known, err := statedir.ReadSources(s.Settings.StateDir)
	if err != nil {
		return err
	}
	described := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !known.Describes(name) })
	switch {
	case len(names) == 1:
		s.cluster = names[0]
	case len(described) == 1 && !s.store.Shared():
		s.cluster = described[0]
	default:
		return invalidf("%s holds several clusters (%s); name one with --cluster", s.location(), strings.Join(names, ", "))
	}
	return nil
}

// disconnected reports whether a failure was the end of the connection, which a
// write can run into a moment before the NATS client has noticed.
func (s *session) disconnected(ctx context.Context) bool {
	select {
	case <-s.store.Done():
		return true
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	return false
}

// yieldToDaemon unlocks the state folder, which a daemon would need, and waits for one.
func (s *session) yieldToDaemon(ctx context.Context) error {
	if s.mode = awaitDaemon; s.isRemote() && s.store.Conn().IsConnected() {
		return nil
	}
	return s.connect(ctx)
}

func (s *session) close() {
	if s.manager != nil {
		s.manager.Stop()
	}
	if s.store != nil {
		if err := s.store.Close(); err != nil {
			s.Notef("close the state folder: %v", err)
		}
	}
	s.store, s.controller, s.manager = nil, nil, nil
}
