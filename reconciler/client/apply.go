package client

import (
	"context"
	"fmt"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/status"
)

// ApplyOptions go with a file that is applied.
type ApplyOptions struct {
	// Approved accepts a revision that would be held.
	Approved bool
	// Now lets its work start outside the windows.
	Now bool
	// HostKeys are unknown keys that the operator has seen and accepted.
	HostKeys []reconciler.HostKey
}

// HeldError means that a revision was recorded, and waits for approval.
type HeldError struct {
	events.Revision
	// Report is the zero report if none could be had.
	Report status.Report
}

func (e HeldError) Error() string {
	return fmt.Sprintf("revision %d is held, because %s; nothing has changed\nTo go ahead: reckon approve %[1]d", e.Number, e.Reason)
}

// Apply makes a file the current revision, and follows the cluster until it has converged.
func (c *Client) Apply(ctx context.Context, file *config.File, options ApplyOptions, follow Follow) (status.Report, error) {
	return c.operate(ctx, file.Cluster.Name, runOrCreate, follow, func(ctx context.Context, s *session) (goal, error) {
		offer := &reconciler.File{Path: file.Path, Spec: file.Cluster, Approved: options.Approved, HostKeys: options.HostKeys}
		switch reply, err := s.submit(ctx, file, reconciler.Request{Observe: s.isRemote(), File: offer, RunOptions: fsm.RunOptions{Now: options.Now}}); {
		case err != nil:
			return nil, err
		case reply.Refusal != "":
			return nil, invalidf("%s: %s", file.Path, reply.Refusal)
		case reply.Held != nil:
			report, _ := s.current(ctx) // That the revision is held matters more.
			return nil, HeldError{*reply.Held, report}
		}
		return convergedOn(reconciler.SpecDigest(file.Cluster)), nil
	})
}
