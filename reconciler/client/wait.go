package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/status"
)

// daemonTimeout is how long Wait waits for a daemon before it observes the hosts itself.
const daemonTimeout = 5 * time.Second

// Wait returns once fresh observations show that the cluster has converged: on
// the file's revision, or on any if the file is nil. It never acts on a host.
func (c *Client) Wait(ctx context.Context, file *config.File, follow Follow) (status.Report, error) {
	ctx, cancel := withTimeout(ctx, follow.Timeout)
	defer cancel()
	var cluster string
	var spec fsm.Digest
	if file != nil {
		cluster, spec = file.Cluster.Name, reconciler.SpecDigest(file.Cluster)
	}
	for noted := false; ; noted = true {
		attempt, cancel := context.WithTimeout(ctx, daemonTimeout)
		s, err := c.open(attempt, cluster, awaitDaemon)
		cancel()
		if err == nil {
			defer s.close()
			return s.waitOnDaemon(ctx, spec, follow)
		}
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			var report *status.Report
			if report, err = c.reportIfConverged(ctx, cluster, spec); report != nil {
				return *report, nil
			}
		}
		switch {
		case errors.Is(context.Cause(ctx), errTimedOut):
			return status.Report{}, fmt.Errorf("%w: no daemon manages the cluster from %s; start one with reckon serve, or run reckon apply", context.Cause(ctx), c.location())
		case err != nil:
			return status.Report{}, err
		case !noted:
			c.Notef("waiting for a daemon on %s", c.location())
		}
	}
}

var errReleased = errors.New("the cluster was released, and is no longer managed; reckon adopt takes it back")

func (s *session) waitOnDaemon(ctx context.Context, spec fsm.Digest, follow Follow) (status.Report, error) {
	before, err := s.current(ctx)
	if err != nil {
		return status.Report{}, err
	}
	// A daemon that cannot take this, or stops now, observes every host when it is back.
	_, _ = s.send(ctx, reconciler.Request{Observe: true})
	report, err := s.follow(ctx, before.Sequence, func(report status.Report) (bool, error) {
		if report.Phase == fsm.Released {
			return false, errReleased
		}
		return converged(report) && (spec == "" || report.Digest == spec), nil
	}, follow)
	switch {
	case !errors.Is(err, errTimedOut) || spec == "" || report.Digest == spec:
		return report, err
	case report.Held != nil:
		return report, fmt.Errorf("%w: the file is not the current revision, and revision %d is held: reckon approve %[2]d", err, report.Held.Number)
	}
	return report, fmt.Errorf("%w: the file is not the current revision; is it the one that the daemon watches, and has there been no rollback since?", err)
}

// reportIfConverged checks a cluster that no daemon runs. It returns nil unless that has converged.
func (c *Client) reportIfConverged(ctx context.Context, cluster string, spec fsm.Digest) (*status.Report, error) {
	state, err := c.readState(ctx, cluster)
	if errors.Is(err, ErrNoCluster) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if state.Phase == fsm.Released {
		return nil, errReleased
	}
	report := reportOf(state)
	if !report.Converged || spec != "" && report.Digest != spec {
		return nil, nil
	}
	next, err := c.Plan(ctx, &config.File{Cluster: state.Spec()}, nil)
	if err != nil || next.Unfinished || len(next.Steps)+len(next.Blocked) > 0 {
		return nil, err
	}
	return &report, nil
}
