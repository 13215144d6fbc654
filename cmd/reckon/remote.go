package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

// A cluster whose leader has died has another well within this long.
const leaderPatience = time.Minute

// remote reaches a keeper over NATS: the one that holds the state folder or, on
// an outside NATS, whichever leads the cluster. It is for one goroutine.
type remote struct {
	store    *store.Store
	stateDir string
	// standsIn says that this process will lead a cluster that nobody else does.
	standsIn bool
	// leader is who answered last.
	leader store.LeaseID
}

func (r *remote) handle(ctx context.Context, cluster string, request message) (reconciler.Reply, error) {
	sent := request
	if r.store.Shared() && request.File != nil {
		// The same path on another machine is another source, and may hold an older file.
		sent.File = new(*request.File)
		sent.File.Path = machineName() + ":" + request.File.Path
	}
	result, err := r.call(ctx, question{cluster, &sent})
	if err != nil || !r.store.Shared() {
		return result.Reply, err
	}
	if _, err := os.Stat(r.stateDir); err != nil {
		return result.Reply, nil //nolint:nilerr // A command that only asks a daemon needs no state folder.
	}
	return result.Reply, noteSource(r.stateDir, cluster, request, result.Reply)
}

func (r *remote) report(ctx context.Context, cluster string) (plan.Report, error) {
	result, err := r.call(ctx, question{Cluster: cluster})
	return result.Report, err
}

// call follows a cluster from one leader to the next.
func (r *remote) call(ctx context.Context, q question) (answer, error) {
	if !r.store.Shared() {
		result, err := callOnce(ctx, r.store, "", q)
		switch {
		case errors.Is(err, errNotLeader):
			err = errGone
		case errors.Is(err, errGone) && q.Message != nil:
			err = errUnanswered
		}
		return result, err
	}
	result, err := backoff.Retry(ctx, func() (answer, error) {
		if err := r.findLeader(ctx, q); errors.Is(err, errNotLeader) {
			return answer{}, err
		} else if err != nil {
			return answer{}, backoff.Permanent(err)
		}
		result, err := callOnce(ctx, r.store, r.leader, q)
		switch {
		case errors.Is(err, errNotLeader), errors.Is(err, errGone) && q.repeatable():
			r.leader = ""
			return result, errNotLeader
		case errors.Is(err, errGone):
			err = errUnanswered
		}
		return result, backoff.Permanent(err)
	}, backoff.WithMaxElapsedTime(leaderPatience), backoff.WithBackOff(quickBackOff()))
	if errors.Is(err, errNotLeader) {
		err = fmt.Errorf("no leader of cluster %s has answered for %s; check the daemons' logs", q.Cluster, leaderPatience)
	}
	return result, err
}

// findLeader gives errNotLeader if the cluster is about to have one, and errGone if it is not.
func (r *remote) findLeader(ctx context.Context, q question) error {
	if r.leader != "" {
		return nil
	}
	roster, err := r.store.Roster(ctx)
	if err == nil && !roster.Has(q.Cluster) {
		err = checkLog(ctx, r.store, q.Cluster, q.Message != nil && q.Message.Op == reconciler.OpSubmit)
	}
	switch r.leader = roster.Leader(q.Cluster); {
	case err != nil || r.leader != "":
		return err
	case r.standsIn || roster.HasDaemon():
		return errNotLeader
	}
	return errGone
}

// callOnce gives errNotLeader if the question has reached no loop, and errGone if it may have.
func callOnce(ctx context.Context, s *store.Store, to store.LeaseID, q question) (result answer, _ error) {
	content, err := json.Marshal(q)
	if err == nil {
		content, err = s.Call(ctx, to, content)
	}
	if err == nil {
		err = json.Unmarshal(content, &result)
	}
	switch {
	case errors.Is(err, store.ErrNoDaemon), result.NotLeader:
		err = errNotLeader
	case errors.Is(err, store.ErrNoAnswer), result.Gone:
		err = errGone
	case result.NoCluster:
		err = store.ErrNoCluster
	case result.Error != "":
		err = errors.New(result.Error)
	}
	return result, err
}

func quickBackOff() backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, Multiplier: 1.5, MaxInterval: 250 * time.Millisecond}
}
