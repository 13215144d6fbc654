package client

import (
	"context"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/status"
)

// Resolution is a choice of whose data to keep when etcd's members disagree, which has not been requested yet.
type Resolution struct {
	admit.Resolution
	// Spec is the cluster's current one.
	Spec *config.Cluster

	client  *Client
	draft   *fsm.Draft
	request reconciler.Request
}

// PrepareResolution observes every host, and works out what keeping a node's side would lose.
func (c *Client) PrepareResolution(ctx context.Context, keep string) (*Resolution, error) {
	draft, err := c.survey(ctx, "", nil)
	if err != nil {
		return nil, err
	}
	resolution, err := admit.PreviewResolve(draft.State, keep)
	if err != nil {
		return nil, err
	}
	request := reconciler.Request{Op: reconciler.OpResolve, Keep: keep, GiveUp: resolution.GivenUp()}
	return &Resolution{resolution, draft.Spec(), c, draft, request}, nil
}

// PrepareRestore takes the place of the other methods if NeedsRestore is set. The caller must close the restore.
func (r *Resolution) PrepareRestore(ctx context.Context) (*Restore, error) {
	restore := &Restore{RestoreOptions: RestoreOptions{Source: Survivor}, Cluster: r.draft.Cluster, client: r.client, survivors: r.Kept.Hosts}
	return restore, restore.prepare(ctx)
}

// Plan returns the steps that the resolution would take. It cannot be run after that.
func (r *Resolution) Plan(ctx context.Context) (Plan, error) { return dryRun(ctx, r.draft, r.request) }

// Check fails if the resolution would be refused.
func (r *Resolution) Check() error {
	_, err := admit.Resolve(r.draft.State, r.request.Keep, r.request.GiveUp, "")
	return err
}

// Run requests the resolution, and follows the cluster until it has converged.
func (r *Resolution) Run(ctx context.Context, follow Follow) (status.Report, error) {
	return r.client.operate(ctx, r.draft.Cluster, runLoop, follow, func(ctx context.Context, s *session) (goal, error) {
		// The request is judged on what the members say now.
		if err := s.observeAll(ctx); err != nil {
			return nil, err
		}
		return s.begin(ctx, r.request)
	})
}
