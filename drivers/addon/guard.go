package addon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/kube"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// guarded stands between Helm and the API. It keeps Helm from deleting what is spared or
// protected, be it of a hook or of a release that someone else has made, and from resetting an autoscaler's work.
type guarded struct {
	kube.Interface
	// ctx is that of the action. Helm passes none.
	ctx    context.Context
	client *Client
	spared []reference
}

func referenceTo(info *resource.Info) reference {
	kind := info.Mapping.Resource
	r := reference{Group: kind.Group, Version: kind.Version, Resource: kind.Resource, Name: info.Name}
	if info.Namespaced() {
		r.Namespace = info.Namespace
	}
	return r
}

func (g guarded) dispensable(resources kube.ResourceList) (dispensable kube.ResourceList, _ error) {
	lister := g.client.newLister()
	for _, info := range resources {
		r := referenceTo(info)
		if r.in(g.spared) || r.holdsData() {
			continue
		}
		found, err := g.client.metadata.Resource(r.resource()).Namespace(r.Namespace).Get(g.ctx, r.Name, meta.GetOptions{})
		if client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("%s: %w", r, err)
		}
		// A hook cannot run again before its last run is deleted, with whatever scratch volume that had.
		if err != nil || found.Annotations[releasev1.HookAnnotation] != "" && (r.Resource == "jobs" || r.Resource == "pods") || !lister.takesData(g.ctx, r, found) {
			dispensable.Append(info)
		}
	}
	return dispensable, nil
}

func (g guarded) Update(originals, targets kube.ResourceList, options ...kube.ClientUpdateOption) (*kube.Result, error) {
	dropped, err := g.dispensable(originals.Difference(targets))
	for _, info := range targets {
		if o, ok := info.Object.(object); ok && err == nil {
			err = g.client.keepScale(g.ctx, o, referenceTo(info))
		}
	}
	if err != nil {
		return &kube.Result{}, err
	}
	result, err := g.Interface.Update(append(originals.Intersect(targets), dropped...), targets, options...)
	for _, info := range targets {
		if o, ok := info.Object.(object); ok && err != nil {
			err = g.client.blameHandEdits(g.ctx, err, o, referenceTo(info))
		}
	}
	return result, err
}

func (g guarded) Delete(resources kube.ResourceList, policy meta.DeletionPropagation) (*kube.Result, []error) {
	switch resources, err := g.dispensable(resources); {
	case err != nil:
		return nil, []error{err}
	case len(resources) > 0:
		return g.Interface.Delete(resources, policy)
	}
	return &kube.Result{}, nil
}

func (g guarded) GetWaiter(strategy kube.WaitStrategy) (kube.Waiter, error) {
	waiter, err := g.Interface.GetWaiter(strategy)
	return hookWaiter{waiter, g}, err
}

// ErrHook is in the error of a hook that has been started, and has failed or run out of time.
var ErrHook = errors.New("the hook")

type hookWaiter struct {
	kube.Waiter
	guarded guarded
}

func (w hookWaiter) WatchUntilReady(hook kube.ResourceList, timeout time.Duration) error {
	ended := make(chan error, 1)
	// Helm would wait for all of the timeout, though the action has ended.
	go func() { ended <- w.Waiter.WatchUntilReady(hook, timeout) }()
	select {
	case <-w.guarded.ctx.Done():
		return w.guarded.ctx.Err()
	case err := <-ended:
		if err == nil || len(hook) == 0 {
			return err
		}
		r, outcome := referenceTo(hook[0]), "has failed"
		if errors.Is(err, context.DeadlineExceeded) {
			outcome = "has not ended within " + timeout.String()
		}
		if live, err := w.guarded.client.at(r).Get(w.guarded.ctx, r.Name, meta.GetOptions{}); err == nil {
			if rollout, _ := w.guarded.client.api.Rollout(w.guarded.ctx, live); rollout.Trouble != "" {
				outcome += ": " + rollout.Trouble
			}
		}
		return fmt.Errorf("%w %s %s", ErrHook, r, outcome)
	}
}
