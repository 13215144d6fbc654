package main

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/plan"
)

// controller is how a command steers and sees a cluster, wherever its loop runs.
type controller interface {
	handle(ctx context.Context, cluster string, message message) (reconciler.Reply, error)
	report(ctx context.Context, cluster string) (plan.Report, error)
}

var (
	// errGone means that the process which ran the cluster's loop has stopped, or is not ready yet.
	errGone = errors.New("the daemon has stopped")
	// errUnanswered means that it stopped with a request in hand.
	errUnanswered = errors.New("the daemon stopped before it answered; reckon events shows whether the request was recorded")
	// errNotLeader means that a request has reached no loop, and so may be made again.
	errNotLeader = errors.New("the cluster's loop is not running here")
)

// message is a request as it travels to the process that runs the loop.
type message struct {
	reconciler.Request
	// FileDigest is that of the bytes of the request's file.
	FileDigest string `json:"fileDigest,omitempty"`
}

// question is what one process asks of another. Without a message, it asks for the report.
type question struct {
	Cluster string   `json:"cluster"`
	Message *message `json:"message,omitempty"`
}

// repeatable reports whether it does no harm to ask twice.
func (q question) repeatable() bool {
	return q.Message == nil || slices.Contains([]reconciler.Op{
		"", reconciler.OpSubmit, reconciler.OpReject, reconciler.OpPause, reconciler.OpResume,
		reconciler.OpRetry, reconciler.OpDrain, reconciler.OpUncordon, reconciler.OpIssue, reconciler.OpOpened,
	}, q.Message.Op)
}

type answer struct {
	Reply  reconciler.Reply `json:"reply"`
	Report plan.Report      `json:"report"`

	// Daemon says that the answer is a daemon's, and not a command's that acts for a while.
	Daemon bool `json:"daemon,omitempty"`

	Error     string `json:"error,omitempty"`
	Gone      bool   `json:"gone,omitempty"`
	NotLeader bool   `json:"notLeader,omitempty"`
	NoCluster bool   `json:"noCluster,omitempty"`
}

// listen answers what other processes ask of a lease, or with "" of the state folder's holder, until ctx ends.
func (k *manager) listen(ctx context.Context, as store.LeaseID) error {
	k.listening.Store(true)
	return k.store.Answer(ctx, as, func(content []byte) []byte {
		result, err := k.answer(content)
		if err != nil {
			result = answer{
				Error: err.Error(), Gone: errors.Is(err, errGone), NotLeader: errors.Is(err, errNotLeader), NoCluster: errors.Is(err, store.ErrNoCluster),
			}
		}
		result.Daemon = k.only == ""
		if content, err = json.Marshal(result); err != nil {
			k.logger.Warn().Err(err).Msg("a command could not be answered")
		}
		return content
	})
}

func (k *manager) answer(content []byte) (result answer, err error) {
	var q question
	switch err = json.Unmarshal(content, &q); {
	case err != nil:
	case k.hasUnread(q.Cluster):
		err = errNotLeader
	case q.Message == nil:
		result.Report, err = k.report(k.ctx, q.Cluster)
	default:
		result.Reply, err = k.handle(k.ctx, q.Cluster, *q.Message)
	}
	return result, err
}

func (k *manager) hasUnread(cluster string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.unread[cluster] > 0
}

// hungUp reports whether a failure was the end of the connection, which a
// write can run into a moment before the client has noticed.
func hungUp(ctx context.Context, s *store.Store) bool {
	select {
	case <-s.Done():
		return true
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	return false
}

// offline works on a log that no loop is running on.
type offline struct {
	settings config.Settings
	store    *store.Store
}

func (o offline) handle(ctx context.Context, cluster string, message message) (reconciler.Reply, error) {
	log, err := o.store.Log(ctx, cluster)
	if err != nil {
		return reconciler.Reply{}, err
	}
	world := live.New(log, o.settings)
	defer world.Close()
	return reconciler.Record(ctx, cluster, log, world, message.Request)
}

func (o offline) report(ctx context.Context, cluster string) (plan.Report, error) {
	log, err := o.store.Log(ctx, cluster)
	if err != nil {
		return plan.Report{}, err
	}
	return reconciler.Describe(ctx, cluster, log)
}
