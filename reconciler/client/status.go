package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/plan"
	"github.com/reckon/reckon/reconciler/status"
)

// nodeEvents is how many of a node's events its status has.
const nodeEvents = 20

// Moment is a position in a log.
type Moment = reconciler.Moment

// Status describes the cluster now or, if at is not nil, at a past moment. If a
// node is named, the report is about that alone, and comes with its latest events.
func (c *Client) Status(ctx context.Context, node string, at *Moment) (status.Report, []events.Event, error) {
	s, err := c.open(ctx, "", useLog)
	if err != nil {
		return status.Report{}, nil, err
	}
	defer s.close()
	s.waitsForNoDaemon = true
	return s.status(ctx, node, at)
}

// WatchStatus calls show with the status, and again after each poll of a daemon, until ctx ends.
func (c *Client) WatchStatus(ctx context.Context, node string, show func(status.Report) error) error {
	s, err := c.open(ctx, "", useLog)
	if err != nil {
		return err
	}
	defer s.close()
	first, _, err := s.status(ctx, node, nil)
	if err != nil {
		return err
	}
	if err = show(first); err == nil {
		err = s.yieldToDaemon(ctx)
	}
	if err == nil {
		_, err = s.until(ctx, func(report status.Report) (bool, error) { return false, show(onlyNode(report, node)) })
	}
	return endOfWatching(err)
}

func (s *session) status(ctx context.Context, node string, at *Moment) (report status.Report, latest []events.Event, err error) {
	if at == nil {
		report, err = s.current(ctx)
	} else {
		report, err = s.reportAt(ctx, *at)
	}
	if err == nil && node != "" {
		latest, err = s.latestEvents(ctx, node, report.Sequence)
		if err == nil && len(latest) == 0 && len(onlyNode(report, node).Machines()) == 0 {
			err = noNode(report, node)
		}
	}
	if err == nil && !report.Live && at == nil {
		s.Notef("No daemon is running, so this is the last state that the log recorded.")
	}
	return onlyNode(report, node), latest, err
}

func (s *session) reportAt(ctx context.Context, at Moment) (status.Report, error) {
	log, err := s.log(ctx)
	if err != nil {
		return status.Report{}, err
	}
	report, err := reconciler.DescribeAt(ctx, s.cluster, log, at)
	switch {
	case err != nil:
	case report.Sequence == 0:
		err = fmt.Errorf("the log of cluster %s begins after that moment; reckon events shows its times", s.cluster)
	case report.Sequence < uint64(at.Sequence):
		err = fmt.Errorf("the log of cluster %s ends at event %d, before %d; reckon events shows their sequences", s.cluster, report.Sequence, at.Sequence)
	}
	if err == nil && !at.Time.IsZero() {
		s.noteMoment(at.Time, report.Sequence)
	}
	return report, err
}

// noteMoment shows how a time was understood, since a wrong time zone gives a report that looks just as true.
func (s *session) noteMoment(at time.Time, sequence uint64) {
	moment := at.Local().Format(time.DateTime + " MST")
	if at.After(time.Now()) {
		s.Notef("%s is in the future, so this is the latest state; check the date and the time zone.", moment)
	} else {
		s.Notef("This is the state at %s, after event %d.", moment, sequence)
	}
}

// latestEvents returns the last few about a node up to a sequence, without the minor ones. It reads ever longer stretches back from there.
func (s *session) latestEvents(ctx context.Context, node string, last uint64) (latest []events.Event, _ error) {
	for length := uint64(store.CheckpointInterval); last > 0 && len(latest) < nodeEvents; length *= 2 {
		var found []events.Event
		before := last - min(last, length)
		err := s.replayRange(ctx, events.Sequence(before+1), events.Sequence(last), func(event events.Event) {
			if event.Subject != node {
				return
			}
			if _, level := humanize.Event(event); level > zerolog.DebugLevel {
				found = append(found[max(0, len(found)+1-nodeEvents):], event)
			}
		})
		if err != nil {
			return nil, err
		}
		latest, last = append(found, latest...), before
	}
	return latest[max(0, len(latest)-nodeEvents):], nil
}

// onlyNode narrows a report to one node, if one is named.
func onlyNode(report status.Report, node string) status.Report {
	if node == "" {
		return report
	}
	other := func(name, address string) bool { return address != "" && name != node }
	report.Members = slices.DeleteFunc(slices.Clone(report.Members), func(m status.Member) bool { return other(m.Name, m.Address) })
	report.Nodes = slices.DeleteFunc(slices.Clone(report.Nodes), func(n status.Node) bool { return other(n.Name, n.Address) })
	report.Running = slices.DeleteFunc(slices.Clone(report.Running), func(r status.Action) bool { return other(r.Name, r.Address) })
	report.Waiting = slices.DeleteFunc(slices.Clone(report.Waiting), func(w status.Wait) bool { return other(w.Name, w.Address) })
	report.Blocked = slices.DeleteFunc(slices.Clone(report.Blocked), func(b status.Block) bool { return other(b.Name, b.Address) })
	return report
}

// Hosts returns the cluster's name, and the sorted names of the hosts that its log knows.
func (c *Client) Hosts(ctx context.Context) (cluster string, hosts []string, _ error) {
	state, err := c.readState(ctx, "")
	if err != nil {
		return "", nil, err
	}
	return state.Cluster, hostNames(reportOf(state)), nil
}

// reportOf describes a state without asking the planner.
func reportOf(state *fsm.State) status.Report { return status.New(state, plan.Plan{}) }

func hostNames(report status.Report) []string {
	var names []string
	for _, machine := range report.Machines() {
		names = append(names, machine.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var errNoNode = errors.New("no node matches")

// noNode has the same words as the refusal of a request for an unknown node.
func noNode(report status.Report, pattern string) error {
	names := hostNames(report)
	if len(names) == 0 {
		return fmt.Errorf("%w %q: cluster %s has none", errNoNode, pattern, report.Cluster)
	}
	return fmt.Errorf("%w %q; the nodes are %s", errNoNode, pattern, humanize.List(names))
}
