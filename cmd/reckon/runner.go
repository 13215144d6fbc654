package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/plan"
)

// A log that cannot be trusted is tried again after this long.
const reopenDelay = 5 * time.Second

// clusterRunner is one cluster in a keeper's care. Its failure is its own, and leaves the other clusters be.
type clusterRunner struct {
	cluster string
	// leader names this process, where there may be others.
	leader string
	stop   context.CancelFunc
	// opened is closed once there is a loop or a failure, and ended once nothing of it runs.
	opened, ended chan struct{}
	open          func()
	// editing keeps the record of sources in the order of the requests.
	editing sync.Mutex

	mu   sync.Mutex
	loop *reconciler.Loop
	// failure is why the last loop ended or never began. It stands until a later one is live.
	failure error
}

// take begins to keep a cluster, unless it is kept already, under a lease if
// there is one. It returns nil if the keeper has stopped.
func (k *manager) take(cluster string, lease *store.Lease) *clusterRunner {
	k.mu.Lock()
	defer k.mu.Unlock()
	if c := k.runners[cluster]; c != nil || k.ctx.Err() != nil {
		return c
	}
	ctx, stop := context.WithCancel(k.ctx)
	c := &clusterRunner{cluster: cluster, stop: stop, opened: make(chan struct{}), ended: make(chan struct{})}
	c.open = sync.OnceFunc(func() { close(c.opened) })
	options := reconciler.Options{
		Cluster: cluster, Holder: k.name(), LookInterval: k.settings.LookInterval, Pace: reconciler.DefaultPace,
		Logger: k.logger.With().Str("cluster", cluster).Logger(), OnEvent: k.onEvent, Bookmarks: live.BookmarksOf(k.settings, cluster),
	}
	if lease != nil {
		c.leader, options.Leads = k.name(), lease.Holds
	}
	k.runners[cluster] = c
	k.running.Go(func() {
		defer close(c.ended)
		defer c.open()
		k.keep(ctx, c, options)
	})
	return c
}

// drop returns once nothing more is done about the clusters.
func (k *manager) drop(runners ...*clusterRunner) {
	for _, c := range runners {
		c.stop()
	}
	for _, c := range runners {
		<-c.ended
		report, _ := c.report()
		k.mu.Lock()
		delete(k.runners, c.cluster)
		k.standby[c.cluster] = asSeenFromAside(report, "")
		k.mu.Unlock()
	}
}

func (k *manager) keep(ctx context.Context, c *clusterRunner, options reconciler.Options) {
	for {
		err := k.runLoop(ctx, c, options)
		if err == nil || ctx.Err() != nil {
			return
		}
		if k.hasOnly(c.cluster) {
			k.cancel(err)
			return
		}
		if _, before := c.state(); before == nil || before.Error() != err.Error() {
			options.Logger.Error().Err(err).Msg("nothing is done to this cluster's hosts until its log can be read")
		}
		c.set(nil, err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(reopenDelay):
		}
	}
}

func (k *manager) runLoop(ctx context.Context, c *clusterRunner, options reconciler.Options) error {
	unsealed := k.store.Seal(ctx, c.cluster)
	log, err := k.store.Log(ctx, c.cluster)
	if err != nil {
		return err
	}
	// The log can be read as it is, and takes no new revision until it is sealed.
	if unsealed != nil {
		options.Logger.Error().Err(unsealed).Msg("the revisions that an earlier reckon stored are not sealed yet")
	}
	world := live.New(log, k.settings)
	defer world.Close()
	options.Log, options.World = log, world
	loop := reconciler.New(options)
	_, failure := c.state()
	c.set(loop, failure)
	return loop.Run(ctx)
}

// hasOnly reports whether the keeper would have nothing left to do without a cluster.
func (k *manager) hasOnly(cluster string) bool {
	if k.store.Shared() || k.hasFolder {
		return false
	}
	names, _ := k.store.Clusters(k.ctx) // If they cannot be listed, none can be kept.
	return k.only == cluster || len(names) <= 1
}

func (c *clusterRunner) set(loop *reconciler.Loop, failure error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loop, c.failure = loop, failure
	c.open()
}

func (c *clusterRunner) state() (*reconciler.Loop, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure != nil && c.loop != nil && c.loop.Report().Live {
		c.failure = nil
	}
	return c.loop, c.failure
}

func (c *clusterRunner) handle(ctx context.Context, request reconciler.Request) (reconciler.Reply, error) {
	<-c.opened
	loop, failure := c.state()
	switch {
	case failure != nil:
		return reconciler.Reply{}, failure
	case loop == nil:
		return reconciler.Reply{}, errNotLeader
	}
	reply, err := loop.Handle(ctx, request)
	if errors.Is(err, reconciler.ErrStopped) {
		err = errNotLeader
	}
	return reply, err
}

// report describes the cluster even if it returns an error.
func (c *clusterRunner) report() (plan.Report, error) {
	loop, failure := c.state()
	report := blankReport(c.cluster)
	if failure != nil {
		report.Trouble = failure.Error()
	} else if loop != nil {
		report = loop.Report()
	}
	report.Leader = c.leader
	return report, failure
}

func blankReport(cluster string) plan.Report {
	report := plan.NewReport(fsm.NewState(cluster), plan.Plan{})
	report.Observing = true
	return report
}
