package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/status"
)

// Recorded is the outcome of [Client.Record].
type Recorded struct {
	reconciler.Reply
	Cluster string
	// Live says that a loop is running. Otherwise the request takes effect when one starts.
	Live bool
}

// Record puts a request in the log, and returns without acting on it.
func (c *Client) Record(ctx context.Context, request reconciler.Request) (Recorded, error) {
	return c.record(ctx, "", request)
}

func (c *Client) record(ctx context.Context, cluster string, request reconciler.Request) (Recorded, error) {
	s, err := c.open(ctx, cluster, useLog)
	if err != nil {
		return Recorded{}, err
	}
	defer s.close()
	if request.Observe && s.isRemote() {
		// The request is to be judged on the new observations, so it waits for them.
		if err := s.observeAll(ctx); err != nil {
			return Recorded{}, err
		}
	}
	reply, err := s.send(ctx, request)
	if err == nil && (request.Op == reconciler.OpCancelRestore || request.Op == reconciler.OpCancelRecovery) {
		if err = s.snapshots().DeleteEnded(ctx, s.cluster); err != nil {
			err = fmt.Errorf("it is cancelled, but its snapshot could not be deleted: %w", err)
		}
	}
	return Recorded{reply, s.cluster, s.isRemote()}, err
}

// Do makes a request to approve, back up, destroy, drain, reboot, release or rotate a CA or a key,
// and follows it to its end. If no daemon is running, it runs the loop itself.
func (c *Client) Do(ctx context.Context, request reconciler.Request, follow Follow) (status.Report, error) {
	if request.Op == reconciler.OpRelease {
		// It is judged on new observations, and before a loop could begin other work.
		request.Observe = true
		if _, err := c.Record(ctx, request); err != nil {
			return status.Report{}, err
		}
	}
	report, err := c.operate(ctx, "", runLoop, follow, func(ctx context.Context, s *session) (goal, error) {
		return s.begin(ctx, request)
	})
	switch {
	case !errors.Is(err, errBlocked) && !errors.Is(err, errTimedOut) && !errors.Is(err, errScheduled):
	case request.Op == reconciler.OpDrain:
		err = fmt.Errorf("%w\nThe drain is still requested; reckon uncordon cancels it", err)
	case request.Op == reconciler.OpReboot:
		err = fmt.Errorf("%w\nThe reboots are still requested; reckon uncordon cancels them", err)
	}
	return report, err
}

// operate calls begin to start an operation, and follows that until its goal is reached.
func (c *Client) operate(ctx context.Context, cluster string, mode mode, follow Follow, begin func(context.Context, *session) (goal, error)) (status.Report, error) {
	ctx, cancel := withTimeout(ctx, follow.Timeout)
	defer cancel()
	s, err := c.open(ctx, cluster, mode)
	if err != nil {
		return status.Report{}, err
	}
	defer s.close()
	before, err := s.current(ctx)
	if err != nil && (!s.create || !errors.Is(err, store.ErrNoCluster)) {
		return status.Report{}, err
	}
	reached, err := begin(ctx, s)
	if err != nil {
		return status.Report{}, err
	}
	return s.follow(ctx, before.Sequence, unlessBlocked(reached), follow)
}

// begin sends a request, and returns the goal that ends it.
func (s *session) begin(ctx context.Context, request reconciler.Request) (goal, error) {
	// A loop that has only just started observes every host anyway.
	request.Observe = s.isRemote()
	if request.Op == reconciler.OpApprove {
		if err := s.awaitSchedule(ctx, request.Only); err != nil {
			return nil, err
		}
	}
	reply, err := s.send(ctx, request)
	if err != nil {
		return nil, err
	}
	switch request.Op {
	case reconciler.OpApprove, reconciler.OpResolve:
		after, err := s.current(ctx)
		return convergedOn(after.Digest), err
	case reconciler.OpBackup:
		return backedUp, nil
	case reconciler.OpDestroy:
		return destroyed, nil
	case reconciler.OpRelease:
		return released, nil
	case reconciler.OpDrain:
		return drained(reply.Hosts), nil
	case reconciler.OpReboot:
		return rebooted(reply.Hosts), nil
	case reconciler.OpRestore:
		return restored(request.Snapshot.SHA256, request.Off), nil
	case reconciler.OpRotate:
		if reply.Note != "" {
			s.Notef("Note that %s.", reply.Note)
		}
		return rotated(status.RotationOf(request.CA)), nil
	case reconciler.OpRotateKey:
		return rotated(status.KeyRotationOf(request.Key)), nil
	}
	return nil, fmt.Errorf("the request %q is recorded, but has no end to wait for", request.Op)
}

// awaitSchedule lets a loop that has only just started observe the hosts. Until then it does not know what waits for a window or the canaries.
func (s *session) awaitSchedule(ctx context.Context, only admit.Scope) error {
	_, err := s.until(ctx, func(report status.Report) (bool, error) {
		concerned := only == admit.ScopeCanary || only == admit.ScopeWindow || slices.ContainsFunc(report.Blocked, status.Block.AwaitsCanaryApproval)
		return !concerned || !report.Observing || report.Trouble != "", nil
	})
	return err
}
