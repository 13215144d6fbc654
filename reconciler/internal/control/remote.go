package control

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/internal/statedir"
	"github.com/reckon/reckon/reconciler/status"
)

// LeaderTimeout is well above the time that a cluster takes to get a new leader.
const LeaderTimeout = time.Minute

// Remote is a [Controller] in another process: the one that holds the state
// folder or, on an outside NATS, the cluster's leader. It is for one goroutine.
type Remote struct {
	Store    *store.Store
	StateDir string
	// MayLead says that this process takes the lead of a cluster that has no leader.
	MayLead bool

	// leader is who answered last.
	leader store.LeaseID
}

// Handle implements [Controller].
func (r *Remote) Handle(ctx context.Context, cluster string, request Request) (reconciler.Reply, error) {
	sent := request
	if r.Store.Shared() && request.File != nil {
		// The same path on another machine is another source, and may hold an older file.
		sent.File = new(*request.File)
		sent.File.Path = Hostname() + ":" + request.File.Path
	}
	result, err := r.call(ctx, call{cluster, &sent})
	if err != nil || !r.Store.Shared() {
		return result.Reply, err
	}
	if _, err := os.Stat(r.StateDir); err != nil {
		return result.Reply, nil //nolint:nilerr // A command that only asks a daemon needs no state folder.
	}
	return result.Reply, statedir.RecordRequest(r.StateDir, cluster, request.Request, request.FileDigest, result.Reply)
}

// Report implements [Controller].
func (r *Remote) Report(ctx context.Context, cluster string) (status.Report, error) {
	result, err := r.call(ctx, call{Cluster: cluster})
	return result.Report, err
}

// IsDaemon reports whether the other process is a daemon, even if its answer is an error.
func (r *Remote) IsDaemon(ctx context.Context, cluster string) (bool, error) {
	result, err := r.call(ctx, call{Cluster: cluster})
	return result.Daemon, err
}

// ReportFrom asks the holder of one lease for a report, once.
func ReportFrom(ctx context.Context, s *store.Store, leader store.LeaseID, cluster string) (status.Report, error) {
	result, err := call{Cluster: cluster}.send(ctx, s, leader)
	return result.Report, err
}

// call follows a cluster from one leader to the next.
func (r *Remote) call(ctx context.Context, c call) (response, error) {
	if !r.Store.Shared() {
		result, err := c.send(ctx, r.Store, "")
		switch {
		case errors.Is(err, ErrNotLeader):
			err = ErrGone
		case errors.Is(err, ErrGone) && c.Request != nil:
			err = errUnanswered
		}
		return result, err
	}
	result, err := backoff.Retry(ctx, func() (response, error) {
		if err := r.findLeader(ctx, c); errors.Is(err, ErrNotLeader) {
			return response{}, err
		} else if err != nil {
			return response{}, backoff.Permanent(err)
		}
		result, err := c.send(ctx, r.Store, r.leader)
		switch {
		case errors.Is(err, ErrNotLeader), errors.Is(err, ErrGone) && c.idempotent():
			r.leader = ""
			return result, ErrNotLeader
		case errors.Is(err, ErrGone):
			err = errUnanswered
		}
		return result, backoff.Permanent(err)
	}, backoff.WithMaxElapsedTime(LeaderTimeout), backoff.WithBackOff(BackOff()))
	if errors.Is(err, ErrNotLeader) {
		err = fmt.Errorf("no leader of cluster %s has answered for %s; check the daemons' logs", c.Cluster, LeaderTimeout)
	}
	return result, err
}

// findLeader returns ErrNotLeader if the cluster is about to get one, and ErrGone if it is not.
func (r *Remote) findLeader(ctx context.Context, c call) error {
	if r.leader != "" {
		return nil
	}
	roster, err := r.Store.Roster(ctx)
	if err == nil && !roster.Has(c.Cluster) {
		var op reconciler.Op
		if c.Request != nil {
			op = c.Request.Op
		}
		err = CheckLog(ctx, r.Store, c.Cluster, op)
	}
	switch r.leader = roster.Leader(c.Cluster); {
	case err != nil || r.leader != "":
		return err
	case r.MayLead || roster.HasDaemon():
		return ErrNotLeader
	}
	return ErrGone
}

// BackOff paces the attempts to reach another process.
func BackOff() backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, Multiplier: 1.5, MaxInterval: 250 * time.Millisecond}
}
