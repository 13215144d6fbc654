package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

// manager runs the loops of the daemon, or of a command that acts where there is
// none: for every cluster of the state folder or, on an outside NATS, for those
// that it leads. It holds no lock while it waits for a cluster.
type manager struct {
	settings config.Settings
	store    *store.Store
	logger   zerolog.Logger
	onEvent  func(events.Event)
	// only, if set, is the one cluster that it takes requests for.
	only string
	// hasFolder says that it watches a folder, in which more clusters may appear.
	hasFolder bool

	// ctx ends when the keeper is stopped, or with the reason why it cannot go on.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup

	// listening says that it has begun to take commands.
	listening atomic.Bool

	mu      sync.Mutex
	runners map[string]*clusterRunner
	// unread counts each cluster's files that have yet to be dealt with after the start.
	unread map[string]int
	// lease and standby are for an outside NATS. The latter has a report of each cluster that another process leads.
	lease   *store.Lease
	standby map[string]plan.Report
	// refusal is what NATS last had against the keeper, until it leads again.
	refusal error
}

func newManager(ctx context.Context, settings config.Settings, s *store.Store, logger zerolog.Logger) *manager {
	k := &manager{
		settings: settings, store: s, logger: logger,
		runners: map[string]*clusterRunner{}, unread: map[string]int{}, standby: map[string]plan.Report{},
	}
	k.ctx, k.cancel = context.WithCancelCause(ctx)
	return k
}

func (k *manager) stop() {
	k.mu.Lock()
	k.cancel(nil)
	k.mu.Unlock()
	k.running.Wait()
}

// name tells a person which process this is.
func (k *manager) name() string { return machineName() + ":" + k.settings.StateDir }

func (k *manager) stopped() error {
	if cause := context.Cause(k.ctx); cause != nil && !errors.Is(cause, context.Canceled) {
		return cause
	}
	return errGone
}

// keepAll starts a loop for each cluster of the state folder, and returns once their logs are open.
func (k *manager) keepAll() error {
	names, err := k.store.Clusters(k.ctx)
	for _, name := range names {
		if c := k.take(name, nil); c != nil {
			<-c.opened
		}
	}
	if k.ctx.Err() != nil {
		return k.stopped()
	}
	return err
}

func (k *manager) kept() map[string]*clusterRunner {
	k.mu.Lock()
	defer k.mu.Unlock()
	return maps.Clone(k.runners)
}

// clusterRunner returns a cluster's charge. On a state folder it begins one if need be.
func (k *manager) clusterRunner(name string, create bool) (*clusterRunner, error) {
	switch c := k.kept()[name]; {
	case k.ctx.Err() != nil:
		return nil, k.stopped()
	case c != nil:
		return c, nil
	case k.store.Shared():
		return nil, errNotLeader
	case k.only != "" && name != k.only:
		return nil, fmt.Errorf("another reckon command is acting on cluster %s from this state folder; wait for it to end, or run reckon serve", k.only)
	}
	if err := checkLog(k.ctx, k.store, name, create); err != nil {
		return nil, err
	}
	if c := k.take(name, nil); c != nil {
		return c, nil
	}
	return nil, k.stopped()
}

// checkLog makes sure that a cluster has a log that can be opened.
func checkLog(ctx context.Context, s *store.Store, cluster string, create bool) (err error) {
	if create {
		_, err = s.CreateLog(ctx, cluster)
	} else {
		_, err = s.Log(ctx, cluster)
	}
	return err
}

// handle implements [controller].
func (k *manager) handle(ctx context.Context, name string, message message) (reconciler.Reply, error) {
	c, err := k.clusterRunner(name, message.Op == reconciler.OpSubmit)
	if err != nil {
		return reconciler.Reply{}, err
	}
	c.editing.Lock()
	defer c.editing.Unlock()
	reply, err := c.handle(ctx, message.Request)
	switch {
	case err != nil && (k.ctx.Err() != nil || errors.Is(err, context.Canceled) && ctx.Err() == nil):
		return reply, k.stopped()
	case err != nil || k.store.Shared():
		return reply, err
	}
	return reply, noteSource(k.settings.StateDir, name, message, reply)
}

// report implements [controller].
func (k *manager) report(_ context.Context, name string) (plan.Report, error) {
	c, err := k.clusterRunner(name, false)
	if err != nil {
		return plan.Report{}, err
	}
	return c.report()
}

// reports describes every cluster, in the order of their names. Only those that this process leads are live.
func (k *manager) reports() []plan.Report {
	k.mu.Lock()
	defer k.mu.Unlock()
	all := maps.Clone(k.standby)
	for name, c := range k.runners {
		all[name], _ = c.report() // A failure is the report's trouble too.
	}
	var reports []plan.Report
	for _, name := range slices.Sorted(maps.Keys(all)) {
		reports = append(reports, all[name])
	}
	return reports
}

// unready says why the daemon cannot do its job, if it cannot. The health of
// the clusters is not its own: the metrics tell of that.
func (k *manager) unready() string {
	if k.store.Shared() {
		if err := k.checkLease(); err != nil {
			return err.Error()
		}
	}
	runners := k.kept()
	for _, name := range slices.Sorted(maps.Keys(runners)) {
		switch report, _ := runners[name].report(); {
		case report.Trouble != "":
			return fmt.Sprintf("cluster %s: %s", name, report.Trouble)
		case !report.Live:
			return fmt.Sprintf("cluster %s: reading the log", name)
		}
	}
	return ""
}

// controller returns the way to a cluster's loop, wherever that runs.
func (k *manager) controller() controller {
	if k.store.Shared() {
		return &remote{store: k.store, stateDir: k.settings.StateDir, standsIn: true}
	}
	return k
}
