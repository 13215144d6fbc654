package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler/internal/control"
	"github.com/reckon/reckon/reconciler/status"
)

const (
	// NATS does not announce that a lease has expired, so the roster is read this often.
	rosterInterval = 500 * time.Millisecond
	// A daemon asks this often for the reports of the clusters that others lead.
	standbyInterval = time.Second
)

// campaign asks for clusters to lead, and returns the roster that says which those are.
type campaign func(*store.Lease, context.Context) (store.Roster, error)

// lead takes one lease after another on an outside NATS, and runs the clusters
// that the roster assigns to it, until the manager stops.
func (m *Manager) lead(role store.Role, campaign campaign) {
	for logged := ""; m.ctx.Err() == nil; {
		lease, err := m.store.TakeLease(m.ctx, role)
		if err == nil {
			logged, err = "", m.leadUnder(lease, campaign)
		}
		if m.store.Conn().IsClosed() {
			m.cancel(errors.Join(errors.New("NATS has closed the connection for good"), m.store.Conn().LastError()))
			return
		}
		transient := errors.Is(err, store.ErrLeaseLost) || errors.Is(err, store.ErrUnavailable)
		// A daemon outlasts any other error, since that would hit all daemons and end them together.
		if m.ctx.Err() != nil || errors.Is(err, store.ErrWrongKey) || !transient && role != store.RoleDaemon {
			m.cancel(err)
			return
		}
		if err.Error() != logged {
			m.logger.Error().Err(err).Msg("nothing is done to hosts until NATS grants a new lease")
		}
		if logged = err.Error(); !transient {
			m.mu.Lock()
			m.leaseError = err
			m.mu.Unlock()
			sleep(m.ctx, retryDelay)
		}
	}
}

// leadOnly is lead for a command. It returns once that has a lease and, with takeOver, the cluster.
func (m *Manager) leadOnly(ctx context.Context, takeOver bool) error {
	if _, err := m.store.Enroll(ctx); err != nil {
		return err
	}
	m.running.Go(func() {
		m.lead(store.RoleActor, func(lease *store.Lease, ctx context.Context) (store.Roster, error) {
			return lease.Claim(ctx, m.only, takeOver)
		})
	})
	_, err := backoff.Retry(ctx, func() (_ struct{}, err error) {
		switch {
		case m.ctx.Err() != nil:
			err = backoff.Permanent(m.Err())
		case m.checkLease() != nil:
			err = fmt.Errorf("%s grants no lease", m.store.Place())
		case takeOver && m.allRunners()[m.only] == nil:
			err = fmt.Errorf("another reckon command is acting on cluster %s; wait for it to end", m.only)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(control.LeaderTimeout), backoff.WithBackOff(control.BackOff()))
	return err
}

func (m *Manager) leadUnder(lease *store.Lease, campaign campaign) error {
	defer lease.Release()
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	defer context.AfterFunc(lease.Context(), cancel)()
	defer func() { m.stopRunners(slices.Collect(maps.Values(m.allRunners()))...) }()

	changes, err := m.store.Changes(ctx)
	if err == nil {
		err = m.listen(ctx, lease.ID)
	}
	ticker := time.NewTicker(rosterInterval)
	defer ticker.Stop()
	for err == nil {
		var roster store.Roster
		if roster, err = campaign(lease, ctx); err == nil {
			err = m.applyRoster(ctx, lease, roster)
		}
		select {
		case <-ctx.Done():
			return store.ErrLeaseLost
		case <-changes:
		case <-ticker.C:
		}
	}
	return err
}

// applyRoster starts and stops loops as the roster says.
func (m *Manager) applyRoster(ctx context.Context, lease *store.Lease, roster store.Roster) error {
	overloaded := roster.Overloads(lease.ID)
	runners := m.allRunners()
	for name, runner := range runners {
		if roster.Leader(name) != lease.ID {
			m.stopRunners(runner)
			m.logger.Warn().Str("cluster", name).Msg("this daemon no longer leads the cluster")
		}
	}
	for _, name := range roster.Clusters() {
		if roster.Leader(name) != lease.ID {
			continue
		}
		runner := runners[name]
		if runner == nil {
			m.logger.Info().Str("cluster", name).Msg("this daemon leads the cluster")
			m.startRunner(name, lease)
			continue
		}
		switch report, failure := runner.report(); {
		case errors.Is(failure, store.ErrNoCluster):
			m.stopRunners(runner)
			return lease.Forget(ctx, name)
		// No action is interrupted only to balance the load.
		case m.only == "" && roster.Wanted(name), overloaded && report.Live && len(report.Running) == 0:
			m.stopRunners(runner)
			m.logger.Info().Str("cluster", name).Msg("this daemon hands the cluster over")
			return lease.HandOver(ctx, name)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lease, m.leaseError = lease, nil
	maps.DeleteFunc(m.standby, func(name string, _ status.Report) bool { return !roster.Has(name) })
	for _, name := range roster.Clusters() {
		if _, known := m.standby[name]; !known {
			m.standby[name] = blankReport(name)
		}
	}
	return nil
}

// checkLease says why the manager has no lease, or no connection to renew it over.
func (m *Manager) checkLease() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lease != nil && m.lease.Holds() && m.store.Conn().IsConnected() {
		return nil
	}
	return cmp.Or(m.leaseError, fmt.Errorf("%w at %s", store.ErrUnavailable, m.store.URL()))
}

// pollLeaders keeps a report of each cluster that another process leads, so that
// every daemon can show them all. It also notices logs that the roster lacks.
func (m *Manager) pollLeaders() {
	for sleep(m.ctx, standbyInterval) {
		roster, _ := m.store.Enroll(m.ctx) // A failure ends the lease too, and is logged then.
		var calls errgroup.Group
		calls.SetLimit(16)
		for _, report := range m.reports() {
			if name := report.Cluster; m.allRunners()[name] == nil {
				calls.Go(func() error { return m.pollLeader(roster.Leader(name), name) })
			}
		}
		if err := calls.Wait(); err != nil {
			m.logger.Debug().Err(err).Msg("a cluster's leader gave no report")
		}
	}
}

// pollLeader keeps the last report, and names no leader in it, if none answers.
func (m *Manager) pollLeader(leader store.LeaseID, cluster string) (err error) {
	var fresh status.Report
	if leader != "" {
		fresh, err = control.ReportFrom(m.ctx, m.store, leader, cluster)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if report, listed := m.standby[cluster]; listed {
		if fresh.Live {
			report, m.heard[cluster] = fresh, time.Now()
		}
		m.standby[cluster] = standbyReport(report, fresh.Leader)
	}
	return err
}

// standbyReport returns a loop's report as a process that does not run that loop may show it.
func standbyReport(report status.Report, leader string) status.Report {
	report.Live, report.Leader = false, leader
	return report
}
