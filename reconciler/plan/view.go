package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// view answers the rules' questions: about the state, the time, and what earlier rules have decided.
// It has no way to write to the decision. A question that may say "not yet" returns an [obstacle].
type view struct {
	*fsm.State
	decided
	spec *config.Cluster
	now  time.Time
	// members and nodes are the hosts that have, or are to have, a machine of that kind.
	members, nodes []*fsm.Host
	// controlPlanes are the nodes that have one or are to have one.
	controlPlanes []*fsm.Host
	// fleet is nil for a cluster without Kubernetes.
	fleet *render.Wants

	// The memos hold answers that are costly to work out for a large fleet.
	preflights   map[*fsm.Host]*preflight
	etcdMemo     etcdMemo
	nodeMemo     nodeMemo
	taskMemo     taskMemo
	scheduleMemo scheduleMemo
	// firewallMemo is nil until it is needed.
	firewallMemo *render.Firewalls
}

// decided is all that a question may know of the decision so far.
type decided interface {
	// hasPlanned reports whether the decision starts such an action.
	hasPlanned(match func(fsm.Action) bool) bool
	// hasBoundedWait reports whether it has a wait that ends in bounded time.
	hasBoundedWait() bool
	// isTaken reports whether a rule has chosen an action about or on the host, even one that waits for a slot.
	isTaken(host fsm.HostID) bool
	isBlocked(host fsm.HostID) bool
	// quorumTurn describes the one thing that may affect quorum now, or is empty if there is none.
	quorumTurn() string
	// isDisrupting reports whether an action, open or planned, may take the node out of service.
	isDisrupting(h *fsm.Host) bool
	disruptedNodes() []*fsm.Host
	// newTrials returns the nodes that it puts on trial for the service.
	newTrials(service fsm.Service) []*fsm.Host
}

func newView(s *fsm.State, fleet *render.Wants, now time.Time, soFar decided) *view {
	v := &view{
		State: s, decided: soFar, spec: s.Spec(), now: now, fleet: fleet,
		members:    fsm.Where(s.Hosts, s.HasMember),
		nodes:      fsm.Where(s.Hosts, (*fsm.Host).HasNode),
		preflights: make(map[*fsm.Host]*preflight, len(s.Hosts)),
		etcdMemo:   etcdMemo{wantedFiles: map[*fsm.Host]fsm.Digests{}},
		taskMemo:   taskMemo{agendas: map[config.Point]*agenda{}},
	}
	v.controlPlanes = fsm.Where(v.nodes, func(h *fsm.Host) bool { return h.WantsControlPlane() || h.HasControlPlane() })
	v.nodeMemo = nodeMemo{wantedFiles: make(map[*fsm.Host]fsm.Digests, len(v.nodes)), certificateFaults: make(map[*fsm.Host]string, len(v.nodes))}
	return v
}

// viewOf is for a question that is asked outside a decision, and needs neither the time nor a node's files.
func viewOf(s *fsm.State) *view { return newDecision(s, nil, time.Time{}).view }

// isUnderWay reports whether an action of the kind is open or planned.
func (v *view) isUnderWay(verb fsm.Verb) bool {
	return v.isAnyUnderWay(func(action fsm.Action) bool { return action.Verb == verb })
}

func (v *view) isAnyUnderWay(match func(fsm.Action) bool) bool {
	return slices.ContainsFunc(v.Open, func(open fsm.OpenAction) bool { return match(open.Action) }) || v.hasPlanned(match)
}

// hasActions reports whether any action is open or planned.
func (v *view) hasActions() bool {
	return len(v.Open) > 0 || v.hasPlanned(func(fsm.Action) bool { return true })
}

// isQuiet reports whether nothing is under way, or about to be.
func (v *view) isQuiet() bool { return !v.hasActions() && !v.hasBoundedWait() }

// isIdle reports whether the host has no action, open or planned.
func (v *view) isIdle(h *fsm.Host) bool { return h.Busy == 0 && !v.isTaken(h.ID) }

// isFreeToUse reports whether the host is freshly observed, has no action, and is not claimed by another log.
func (v *view) isFreeToUse(h *fsm.Host) bool { return h.Known() && v.isIdle(h) && !v.ClaimedByOther(h) }

// hasBusyTwin reports whether the host's machine has an action under another name or address.
func (v *view) hasBusyTwin(h *fsm.Host) bool {
	return slices.ContainsFunc(v.Twins(h), func(twin *fsm.Host) bool { return !v.isIdle(twin) })
}

// tentativeDelay lets a half-written file be overtaken by the whole.
const tentativeDelay = 5 * time.Second

// checkFileSettled holds back a removal or a restart while the file may be half written.
func (v *view) checkFileSettled(host fsm.HostID) *obstacle {
	if v.Revision.Tentative && v.Phase == fsm.Kept {
		return v.until(v.Revision.Since.Add(tentativeDelay), waiting(host, "the file to stay unchanged for a moment, in case it is half written"))
	}
	return nil
}

// leastFailed returns the first of the hosts that have failed at the action least often.
func (v *view) leastFailed(hosts []*fsm.Host, verb fsm.Verb) *fsm.Host {
	return slices.MinFunc(hosts, func(a, b *fsm.Host) int {
		return cmp.Compare(v.Attempt(a.ID, verb).Failures, v.Attempt(b.ID, verb).Failures)
	})
}

func (v *view) hostsOf(list []fsm.HostID) []*fsm.Host {
	return fsm.Where(v.Hosts, func(h *fsm.Host) bool { return slices.Contains(list, h.ID) })
}

// keepsFailing reports whether an action has failed so often or so clearly that an operator must step in.
func (v *view) keepsFailing(host fsm.HostID, verb fsm.Verb) bool {
	return isFailing(v.Attempt(host, verb))
}

func isFailing(attempt fsm.Attempt) bool {
	return attempt.Last != nil && (attempt.Failures >= failuresToBlock || attempt.Last.Fix != "")
}
