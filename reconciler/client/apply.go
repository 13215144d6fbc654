package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/status"
)

// ApplyOptions go with a file that is applied.
type ApplyOptions struct {
	// Message is the operator's reason, which is stored with the revision.
	Message string
	// Approved accepts a revision that would be held.
	Approved bool
	// HostKeys are unknown keys that the operator has seen and accepted.
	HostKeys []reconciler.HostKey
}

// HeldError means that a revision was recorded, and waits for approval.
type HeldError struct{ events.Revision }

func (e HeldError) Error() string {
	return fmt.Sprintf("revision %d is held, because %s; nothing has changed\nTo go ahead: reckon approve %[1]d", e.Number, e.Reason)
}

// Plan observes every host, and returns the steps that applying a file would take if those host keys were trusted. It changes nothing.
func (c *Client) Plan(ctx context.Context, file *config.File, hostKeys []reconciler.HostKey) (Plan, error) {
	name := file.Cluster.Name
	// With no log there is no key to unseal, and no state folder is created.
	var stored *store.Log
	var log reconciler.Log
	s, err := c.open(ctx, name, useLog)
	if err == nil {
		defer s.close()
		stored, err = s.log(ctx)
		log = stored
	}
	if err != nil && !errors.Is(err, ErrNoCluster) {
		return Plan{}, err
	}
	world := live.New(stored, c.Settings)
	defer world.Close()
	preview, err := reconciler.NewPreview(ctx, log, world, reconciler.File{Path: file.Path, Spec: file.Cluster, HostKeys: hostKeys})
	if err == nil && preview.Refusal != "" {
		err = invalidf("%s: %s", file.Path, preview.Refusal)
	}
	return Plan{preview, name}, err
}

// Apply makes a file the current revision, and follows the cluster until it has
// converged. With a [HeldError] it returns the cluster's report too.
func (c *Client) Apply(ctx context.Context, file *config.File, options ApplyOptions, follow Follow) (status.Report, error) {
	ctx, cancel := withTimeout(ctx, follow.Timeout)
	defer cancel()
	s, err := c.openOrCreate(ctx, file.Cluster.Name)
	if err != nil {
		return status.Report{}, err
	}
	defer s.close()
	before, err := s.current(ctx)
	if err != nil && !errors.Is(err, store.ErrNoCluster) {
		return status.Report{}, err
	}
	reply, err := s.submit(ctx, file, reconciler.Request{Observe: s.isRemote(), File: &reconciler.File{
		Path: file.Path, Spec: file.Cluster, Message: options.Message, Approved: options.Approved, HostKeys: options.HostKeys,
	}})
	switch {
	case err != nil:
		return status.Report{}, err
	case reply.Refusal != "":
		return status.Report{}, invalidf("%s: %s", file.Path, reply.Refusal)
	case reply.Held != nil:
		report, _ := s.current(ctx) // That the revision is held matters more.
		return report, HeldError{*reply.Held}
	}
	return s.follow(ctx, before.Sequence, unlessBlocked(convergedOn(reconciler.SpecDigest(file.Cluster))), follow)
}
