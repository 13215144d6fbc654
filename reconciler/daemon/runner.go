package daemon

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/internal/control"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/notify"
	"github.com/reckon/reckon/reconciler/plan"
	"github.com/reckon/reckon/reconciler/status"
)

// retryDelay is the wait after a loop has failed, or NATS has refused a lease.
const retryDelay = 5 * time.Second

// clusterRunner runs one cluster's loop, and restarts it when it fails.
type clusterRunner struct {
	cluster string
	// leader names this process, where there may be others.
	leader string
	stop   context.CancelFunc
	// opened is closed once there is a loop or a failure, and ended once the runner has stopped.
	opened, ended chan struct{}
	markOpened    func()
	// requests keeps the record of sources in the order of the requests.
	requests sync.Mutex
	// notifier is nil in a command, which leaves its events for the next daemon to deliver.
	notifier *notify.Notifier

	mu   sync.Mutex
	loop *reconciler.Loop
	// failure is why the last loop ended or never began. It stays until a later one is live.
	failure error
}

// startRunner returns the cluster's runner, which it starts if there is none, under
// a lease if one is given. It returns nil if the manager has stopped.
func (m *Manager) startRunner(cluster string, lease *store.Lease) *clusterRunner {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := m.runners[cluster]; r != nil || m.ctx.Err() != nil {
		return r
	}
	ctx, stop := context.WithCancel(m.ctx)
	r := &clusterRunner{cluster: cluster, stop: stop, opened: make(chan struct{}), ended: make(chan struct{})}
	r.markOpened = sync.OnceFunc(func() { close(r.opened) })
	options := reconciler.Options{
		Cluster: cluster, Holder: m.name(), LookInterval: m.settings.LookInterval, Pace: reconciler.DefaultPace,
		Logger: m.logger.With().Str("cluster", cluster).Logger(), OnEvent: m.onEvent, Bookmarks: live.BookmarksOf(m.settings, cluster),
	}
	if lease != nil {
		r.leader, options.Leads = m.name(), lease.Holds
	}
	if m.only == "" {
		r.notifier = notify.New(options.Leads, options.Logger)
		options.OnEvent = func(event events.Event) {
			m.onEvent(event)
			r.notifier.Notice(event)
		}
	}
	m.runners[cluster] = r
	m.running.Go(func() {
		defer close(r.ended)
		defer r.markOpened()
		m.runUntilStopped(ctx, r, options)
	})
	return r
}

// stopRunners returns once nothing acts on their clusters any more.
func (m *Manager) stopRunners(runners ...*clusterRunner) {
	for _, r := range runners {
		r.stop()
	}
	for _, r := range runners {
		<-r.ended
		report, _ := r.report()
		m.mu.Lock()
		delete(m.runners, r.cluster)
		m.standby[r.cluster] = standbyReport(report, "")
		m.mu.Unlock()
	}
}

func (m *Manager) runUntilStopped(ctx context.Context, r *clusterRunner, options reconciler.Options) {
	for {
		err := m.runLoop(ctx, r, options)
		if err == nil || ctx.Err() != nil {
			return
		}
		if m.hasOnly(r.cluster) {
			m.cancel(err)
			return
		}
		if _, before := r.state(); before == nil || before.Error() != err.Error() {
			options.Logger.Error().Err(err).Msg("nothing is done to this cluster's hosts until its log can be read")
		}
		if r.set(nil, err); !sleep(ctx, retryDelay) {
			return
		}
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

func (m *Manager) runLoop(ctx context.Context, r *clusterRunner, options reconciler.Options) error {
	unsealed := m.store.Seal(ctx, r.cluster)
	log, err := m.store.Log(ctx, r.cluster)
	if err != nil {
		return err
	}
	// The log can be read as it is, and takes no new revision until it is sealed.
	if unsealed != nil {
		options.Logger.Error().Err(unsealed).Msg("the revisions that an earlier reckon stored are not sealed yet")
	}
	world := live.New(log, m.settings)
	defer world.Close()
	options.Log, options.World = log, world
	// A command ends too soon to record, and one with nothing to do is to leave the log as it was.
	if m.only == "" {
		options.Recorder = world
	}
	if r.notifier != nil {
		var delivering sync.WaitGroup
		defer delivering.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		delivering.Go(func() { r.notifier.Run(ctx, log) })
	}
	loop := reconciler.New(options)
	_, failure := r.state()
	r.set(loop, failure)
	return loop.Run(ctx)
}

// hasOnly reports whether the manager would have nothing left to do without a cluster.
func (m *Manager) hasOnly(cluster string) bool {
	if m.store.Shared() || m.watchesFolder {
		return false
	}
	names, _ := m.store.Clusters(m.ctx) // If they cannot be listed, none can be run.
	return m.only == cluster || len(names) <= 1
}

func (r *clusterRunner) set(loop *reconciler.Loop, failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.loop, r.failure = loop, failure
	r.markOpened()
}

func (r *clusterRunner) state() (*reconciler.Loop, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure != nil && r.loop != nil && r.loop.Report().Live {
		r.failure = nil
	}
	return r.loop, r.failure
}

func (r *clusterRunner) handle(ctx context.Context, request reconciler.Request) (reconciler.Reply, error) {
	<-r.opened
	loop, failure := r.state()
	switch {
	case failure != nil:
		return reconciler.Reply{}, failure
	case loop == nil:
		return reconciler.Reply{}, control.ErrNotLeader
	}
	reply, err := loop.Handle(ctx, request)
	if errors.Is(err, reconciler.ErrStopped) {
		err = control.ErrNotLeader
	}
	return reply, err
}

// report describes the cluster even if it returns an error.
func (r *clusterRunner) report() (status.Report, error) {
	loop, failure := r.state()
	report := blankReport(r.cluster)
	if failure != nil {
		report.Trouble = failure.Error()
	} else if loop != nil {
		report = loop.Report()
	}
	if r.notifier != nil {
		report.Notifications = r.notifier.Report()
	}
	report.Leader = r.leader
	return report, failure
}

func blankReport(cluster string) status.Report {
	report := status.New(fsm.NewState(cluster), plan.Plan{})
	report.Observing = true
	return report
}
