package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler/plan"
)

const (
	// Nothing tells of a lease that runs out, so the roster is read this often.
	rosterInterval = 500 * time.Millisecond
	// A daemon asks this often for the reports of the clusters that others lead.
	standbyInterval = 2 * time.Second
)

// bid asks for clusters to lead, and returns the roster that says which those are.
type bid func(*store.Lease, context.Context) (store.Roster, error)

// lead takes one lease after another on an outside NATS, and keeps the clusters
// that the roster gives to it, until the keeper stops.
func (k *manager) lead(role store.Role, bid bid) {
	for told := ""; k.ctx.Err() == nil; {
		lease, err := k.store.TakeLease(k.ctx, role)
		if err == nil {
			told, err = "", k.leadUnder(lease, bid)
		}
		if k.store.Conn().IsClosed() {
			k.cancel(errors.Join(errors.New("NATS has closed the connection for good"), k.store.Conn().LastError()))
			return
		}
		passing := errors.Is(err, store.ErrLeaseLost) || errors.Is(err, store.ErrUnavailable)
		// Whatever else NATS has against one daemon it has against all, and they would all end together.
		if k.ctx.Err() != nil || errors.Is(err, store.ErrWrongKey) || !passing && role != store.RoleDaemon {
			k.cancel(err)
			return
		}
		if err.Error() != told {
			k.logger.Error().Err(err).Msg("nothing is done to hosts until NATS grants a new lease")
		}
		if told = err.Error(); !passing {
			k.setRefusal(err)
			k.pause(reopenDelay)
		}
	}
}

func (k *manager) setRefusal(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.refusal = err
}

// pause reports false if the keeper stops meanwhile.
func (k *manager) pause(duration time.Duration) bool {
	select {
	case <-k.ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

func (k *manager) leadUnder(lease *store.Lease, bid bid) error {
	defer lease.Release()
	ctx, cancel := context.WithCancel(k.ctx)
	defer cancel()
	defer context.AfterFunc(lease.Context(), cancel)()
	defer func() { k.drop(slices.Collect(maps.Values(k.kept()))...) }()

	changes, err := k.store.Changes(ctx)
	if err == nil {
		err = k.listen(ctx, lease.ID)
	}
	ticker := time.NewTicker(rosterInterval)
	defer ticker.Stop()
	for err == nil {
		var roster store.Roster
		if roster, err = bid(lease, ctx); err == nil {
			err = k.obey(ctx, lease, roster)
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

// obey starts and stops loops as the roster says.
func (k *manager) obey(ctx context.Context, lease *store.Lease, roster store.Roster) error {
	overloaded := roster.Overloads(lease.ID)
	runners := k.kept()
	for name, c := range runners {
		if roster.Leader(name) != lease.ID {
			k.drop(c)
			k.logger.Warn().Str("cluster", name).Msg("this daemon no longer leads the cluster")
		}
	}
	for _, name := range roster.Clusters() {
		if roster.Leader(name) != lease.ID {
			continue
		}
		c := runners[name]
		if c == nil {
			k.logger.Info().Str("cluster", name).Msg("this daemon leads the cluster")
			k.take(name, lease)
			continue
		}
		switch report, failure := c.report(); {
		case errors.Is(failure, store.ErrNoCluster):
			k.drop(c)
			return lease.Forget(ctx, name)
		// No action is cut short only to even out the load.
		case k.only == "" && roster.Wanted(name), overloaded && report.Live && len(report.Running) == 0:
			k.drop(c)
			k.logger.Info().Str("cluster", name).Msg("this daemon hands the cluster over")
			return lease.HandOver(ctx, name)
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lease, k.refusal = lease, nil
	maps.DeleteFunc(k.standby, func(name string, _ plan.Report) bool { return !roster.Has(name) })
	for _, name := range roster.Clusters() {
		if _, known := k.standby[name]; !known {
			k.standby[name] = blankReport(name)
		}
	}
	return nil
}

// checkLease says why the keeper lacks a lease, or a connection to renew it over.
func (k *manager) checkLease() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.lease != nil && k.lease.Holds() && k.store.Conn().IsConnected() {
		return nil
	}
	return cmp.Or(k.refusal, fmt.Errorf("%w at %s", store.ErrUnavailable, k.store.URL()))
}

// standBy keeps a report of each cluster that another process leads, so that
// every daemon can show them all. It also notices logs that the roster lacks.
func (k *manager) standBy() {
	for k.pause(standbyInterval) {
		roster, _ := k.store.Enroll(k.ctx) // Whatever is wrong ends the lease too, and is told of then.
		var asking errgroup.Group
		asking.SetLimit(16)
		for _, report := range k.reports() {
			if name := report.Cluster; k.kept()[name] == nil {
				asking.Go(func() error { return k.askLeader(roster.Leader(name), name) })
			}
		}
		if err := asking.Wait(); err != nil {
			k.logger.Debug().Err(err).Msg("a cluster's leader gave no report")
		}
	}
}

// askLeader keeps the last report, and names no leader in it, if none answers.
func (k *manager) askLeader(leader store.LeaseID, cluster string) (err error) {
	var result answer
	if leader != "" {
		result, err = callOnce(k.ctx, k.store, leader, question{Cluster: cluster})
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if report, listed := k.standby[cluster]; listed {
		if result.Report.Live {
			report = result.Report
		}
		k.standby[cluster] = asSeenFromAside(report, result.Report.Leader)
	}
	return err
}

// asSeenFromAside returns a loop's report as a process that does not run that loop may show it.
func asSeenFromAside(report plan.Report, leader string) plan.Report {
	report.Live, report.Leader = false, leader
	return report
}
