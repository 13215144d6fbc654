package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/internal/control"
	"github.com/reckon/reckon/reconciler/internal/statedir"
	"github.com/reckon/reckon/reconciler/status"
)

// Manager runs the loops of one process: for every cluster in the state folder
// or, on an outside NATS, for those that it leads. It holds no lock while it
// waits for a cluster.
type Manager struct {
	settings config.Settings
	store    *store.Store
	logger   zerolog.Logger
	onEvent  func(events.Event)
	// only is set in a command, to the one cluster that it takes requests for.
	only string
	// watchesFolder says that more clusters may appear.
	watchesFolder bool

	// ctx ends when the manager is stopped, or with the reason why it cannot continue.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup

	// listening says that it has begun to take requests, and started that it has handled each file once.
	listening, started atomic.Bool

	mu      sync.Mutex
	runners map[string]*clusterRunner
	// pendingFiles counts each cluster's files that have not been handled since the start.
	pendingFiles map[string]int
	// unusedFiles says, by path, why a watched file has yet to become a revision.
	unusedFiles map[string]error
	// lease and standby are for an outside NATS. The latter has a report of each cluster that another process leads.
	lease   *store.Lease
	standby map[string]status.Report
	// heard holds when each of those last came from its leader.
	heard map[string]time.Time
	// leaseError is why NATS last refused the manager, until it leads again.
	leaseError error
}

func newManager(ctx context.Context, settings config.Settings, s *store.Store, logger zerolog.Logger) *Manager {
	m := &Manager{
		settings: settings, store: s, logger: logger,
		runners: map[string]*clusterRunner{}, pendingFiles: map[string]int{}, standby: map[string]status.Report{},
		unusedFiles: map[string]error{}, heard: map[string]time.Time{},
	}
	m.ctx, m.cancel = context.WithCancelCause(ctx)
	return m
}

// Manage runs one cluster in this process until [Manager.Stop], and serves other
// commands' requests for it. On an outside NATS it leads the cluster if no other
// process does or, with takeOver, asks the leader to hand it over.
func Manage(ctx context.Context, settings config.Settings, s *store.Store, logger zerolog.Logger, cluster string, takeOver bool) (*Manager, error) {
	m := newManager(context.WithoutCancel(ctx), settings, s, logger)
	m.only = cluster
	var err error
	if s.Shared() {
		err = m.leadOnly(ctx, takeOver)
	} else {
		err = m.listen(m.ctx, "")
	}
	if err != nil {
		m.Stop()
		return nil, err
	}
	return m, nil
}

// Stop returns once every loop has ended.
func (m *Manager) Stop() {
	m.mu.Lock()
	m.cancel(nil)
	m.mu.Unlock()
	m.running.Wait()
}

// Err returns nil while the manager runs, and afterwards why it stopped.
func (m *Manager) Err() error {
	cause := context.Cause(m.ctx)
	if errors.Is(cause, context.Canceled) {
		return control.ErrGone
	}
	return cause
}

// Controller returns the way to a cluster's loop, which on an outside NATS may run in another process. It is for one goroutine.
func (m *Manager) Controller() control.Controller {
	if m.store.Shared() {
		return &control.Remote{Store: m.store, StateDir: m.settings.StateDir, MayLead: true}
	}
	return local{m}
}

// name tells a person which process this is.
func (m *Manager) name() string { return control.Hostname() + ":" + m.settings.StateDir }

// listen serves the calls to a lease, or with "" to the state folder's holder, until ctx ends.
func (m *Manager) listen(ctx context.Context, as store.LeaseID) error {
	m.listening.Store(true)
	server := control.Server{Controller: local{m}, Ready: m.hasNoPendingFiles, Daemon: m.only == "", Logger: m.logger}
	return m.store.Answer(ctx, as, func(payload []byte) []byte { return server.Respond(m.ctx, payload) })
}

func (m *Manager) hasNoPendingFiles(cluster string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.pendingFiles[cluster] == 0
}

// startAll starts a loop for each cluster in the state folder, and returns once their logs are open.
func (m *Manager) startAll() error {
	names, err := m.store.Clusters(m.ctx)
	for _, name := range names {
		if runner := m.startRunner(name, nil); runner != nil {
			<-runner.opened
		}
	}
	return cmp.Or(m.Err(), err)
}

func (m *Manager) allRunners() map[string]*clusterRunner {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.runners)
}

// runnerFor returns the runner that is to handle an operation. On a state folder it starts one if there is none.
func (m *Manager) runnerFor(cluster string, op reconciler.Op) (*clusterRunner, error) {
	switch runner := m.allRunners()[cluster]; {
	case m.ctx.Err() != nil:
		return nil, m.Err()
	case runner != nil:
		return runner, nil
	case m.store.Shared():
		return nil, control.ErrNotLeader
	case m.only != "" && cluster != m.only:
		return nil, fmt.Errorf("another reckon command is acting on cluster %s from this state folder; wait for it to end, or run reckon serve", m.only)
	}
	if err := control.CheckLog(m.ctx, m.store, cluster, op); err != nil {
		return nil, err
	}
	if runner := m.startRunner(cluster, nil); runner != nil {
		return runner, nil
	}
	return nil, m.Err()
}

// local is the [control.Controller] of the loops in this process.
type local struct{ *Manager }

func (m local) Handle(ctx context.Context, cluster string, request control.Request) (reconciler.Reply, error) {
	runner, err := m.runnerFor(cluster, request.Op)
	if err != nil {
		return reconciler.Reply{}, err
	}
	runner.requests.Lock()
	defer runner.requests.Unlock()
	reply, err := runner.handle(ctx, request.Request)
	switch {
	case err != nil && (m.ctx.Err() != nil || errors.Is(err, context.Canceled) && ctx.Err() == nil):
		return reply, cmp.Or(m.Err(), control.ErrGone)
	case err != nil || m.store.Shared():
		return reply, err
	}
	return reply, statedir.RecordRequest(m.settings.StateDir, cluster, request.Request, request.FileDigest, reply)
}

func (m local) Report(_ context.Context, cluster string) (status.Report, error) {
	runner, err := m.runnerFor(cluster, "")
	if err != nil {
		return status.Report{}, err
	}
	return runner.report()
}

// leaderSilence is how long a standby goes on naming a leader that has sent no report.
const leaderSilence = 3 * time.Second

// reports describes every cluster, sorted by name. Only those that this process leads are live.
func (m *Manager) reports() []status.Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := maps.Clone(m.standby)
	for name, report := range all {
		if heard, ok := m.heard[name]; ok && time.Since(heard) > leaderSilence {
			all[name] = standbyReport(report, "")
		}
	}
	for name, runner := range m.runners {
		all[name], _ = runner.report() // The report shows the failure too.
	}
	var reports []status.Report
	for _, name := range slices.Sorted(maps.Keys(all)) {
		reports = append(reports, all[name])
	}
	return reports
}

// whyNotReady is empty if the daemon can do its job. An unhealthy cluster is no reason: the metrics report that.
func (m *Manager) whyNotReady() string {
	if m.store.Shared() {
		if err := m.checkLease(); err != nil {
			return err.Error()
		}
	}
	runners := m.allRunners()
	for _, name := range slices.Sorted(maps.Keys(runners)) {
		switch report, _ := runners[name].report(); {
		case report.Trouble != "":
			return fmt.Sprintf("cluster %s: %s", name, report.Trouble)
		case !report.Live:
			return fmt.Sprintf("cluster %s: reading the log", name)
		}
	}
	if !m.started.Load() {
		return "reading the cluster file"
	}
	return ""
}
