package client

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/daemon"
	"github.com/reckon/reckon/reconciler/internal/control"
	"github.com/reckon/reckon/reconciler/internal/statedir"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/status"
)

// session is a connection to one cluster.
type session struct {
	*Client
	mode    mode
	cluster string
	// create says that the cluster need not exist yet.
	create bool
	// byDaemon says that a daemon runs the cluster, or did.
	byDaemon bool
	// waitsForNoDaemon has the log answer if the daemon turns out to be gone.
	waitsForNoDaemon bool

	store      *store.Store
	controller control.Controller
	// manager is set if the loop runs in this process.
	manager *daemon.Manager
}

func (s *session) isRemote() bool {
	_, ok := s.controller.(*control.Remote)
	return ok
}

func (s *session) snapshots() statedir.Snapshots {
	return statedir.Snapshots{Settings: s.Settings, Store: s.store}
}

func (s *session) log(ctx context.Context) (*store.Log, error) { return s.store.Log(ctx, s.cluster) }

func (s *session) replay(ctx context.Context, handle func(events.Event) error) error {
	log, err := s.log(ctx)
	if err != nil {
		return err
	}
	return log.Replay(ctx, handle)
}

// state folds the cluster's log.
func (s *session) state(ctx context.Context) (*fsm.State, error) {
	log, err := s.log(ctx)
	if err != nil {
		return nil, err
	}
	return reconciler.Replay(ctx, s.cluster, log)
}

// readState folds a cluster's log in a session of its own.
func (c *Client) readState(ctx context.Context, cluster string) (*fsm.State, error) {
	s, err := c.open(ctx, cluster, useLog)
	if err != nil {
		return nil, err
	}
	defer s.close()
	return s.state(ctx)
}

// send makes a request in the operator's name.
func (s *session) send(ctx context.Context, request reconciler.Request) (reconciler.Reply, error) {
	request.By, request.Message = control.Operator(), s.Message
	return s.controller.Handle(ctx, s.cluster, control.Request{Request: request})
}

// submit is send for a file. The operator's reason is stored with the revision.
func (s *session) submit(ctx context.Context, file *config.File, request reconciler.Request) (reconciler.Reply, error) {
	request.Op, request.By, request.File.Message = reconciler.OpSubmit, control.Operator(), s.Message
	return s.controller.Handle(ctx, s.cluster, control.Request{Request: request, FileDigest: file.Digest})
}

// report describes the cluster. If the daemon has gone, it first reconnects.
func (s *session) report(ctx context.Context) (status.Report, error) {
	for {
		report, err := s.controller.Report(ctx, s.cluster)
		if s.manager != nil && s.manager.Err() != nil {
			return report, s.manager.Err()
		}
		if !errors.Is(err, control.ErrGone) {
			return report, err
		}
		// Whoever stops a daemon means to stop its work, or to start it again.
		if s.byDaemon && s.mode != awaitDaemon && !s.waitsForNoDaemon {
			s.mode = awaitDaemon
			s.Notef("the daemon has stopped; waiting for it to come back")
		}
		if err := s.connect(ctx); err != nil {
			return report, err
		}
	}
}

// until polls the report until a goal is reached. A report is a copy of what the
// loop has at hand, so asking often costs the loop nothing.
func (s *session) until(ctx context.Context, reached goal) (status.Report, error) {
	var last status.Report
	pause := &backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 1.2, MaxInterval: 100 * time.Millisecond}
	for warned := false; ; {
		report, err := s.report(ctx)
		// Work that has begun continues when NATS is back.
		if errors.Is(err, store.ErrUnavailable) && last.Cluster != "" && s.controller != nil {
			if !warned {
				s.Notef("%v; waiting for it", err)
			}
			warned = true
			continue
		}
		if err != nil {
			return last, err
		}
		if report.Sequence != last.Sequence {
			pause.Reset()
		}
		last = report
		// A loop's report is empty until it has replayed its log.
		if _, isOffline := s.controller.(offline); report.Live || report.Trouble != "" || isOffline {
			if done, err := reached(report); done || err != nil {
				return report, err
			}
		}
		select {
		case <-time.After(pause.NextBackOff()):
		case <-ctx.Done():
			return last, ctx.Err()
		}
	}
}

// current returns the first report that is not empty.
func (s *session) current(ctx context.Context) (status.Report, error) {
	return s.until(ctx, func(status.Report) (bool, error) { return true, nil })
}

// observeAll returns once the loop has observed every host again.
func (s *session) observeAll(ctx context.Context) error {
	if _, err := s.send(ctx, reconciler.Request{Observe: true}); err != nil {
		return err
	}
	_, err := s.until(ctx, func(report status.Report) (bool, error) { return !report.Observing || report.Trouble != "", nil })
	return err
}

// offline is the [control.Controller] of a log that no loop is running on.
type offline struct{ *session }

func (o offline) Handle(ctx context.Context, cluster string, request control.Request) (reconciler.Reply, error) {
	log, err := o.log(ctx)
	if err != nil {
		return reconciler.Reply{}, err
	}
	world := live.New(log, o.Settings)
	defer world.Close()
	return reconciler.Record(ctx, cluster, log, world, request.Request)
}

func (o offline) Report(ctx context.Context, cluster string) (status.Report, error) {
	log, err := o.log(ctx)
	if err != nil {
		return status.Report{}, err
	}
	return reconciler.Describe(ctx, cluster, log)
}
