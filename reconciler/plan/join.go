package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/fsm"
)

const (
	// catchUpTime is how long a learner may take to catch up before it counts as stalled.
	catchUpTime = 2 * time.Minute
	// A learner that cannot go on keeps its place this long while another host waits for it.
	stalledLearnerTime = 10 * time.Second
	// Two hosts that both stall take turns, ever more slowly, down to this.
	longestLearnerTurn = time.Hour

	stalledFix = "check that it and the voters reach each other on port " + fsm.PeerPort + ", and journalctl -u etcd on it"
)

// learner returns the wanted host that is in the member list without a vote, or nil.
func (p *planner) learner() *fsm.Host {
	for _, h := range p.members {
		if h.Member.ID != 0 && !h.Member.Voter && !h.MemberDeparting() {
			return h
		}
	}
	return nil
}

// joiners returns the hosts that could be added now, those that have stalled least first.
func (p *planner) joiners() []*fsm.Host {
	joiners := p.where(func(h *fsm.Host) bool {
		return !h.MemberDeparting() && !p.InCluster(h) && h.Member.State == fsm.Installed && p.ready(h) && p.installed(h) && p.empty(h)
	})
	slices.SortStableFunc(joiners, func(a, b *fsm.Host) int {
		return cmp.Or(
			cmp.Compare(a.Member.Stalls, b.Member.Stalls),
			firstIf(!p.failing(a.ID, fsm.AddLearner), !p.failing(b.ID, fsm.AddLearner)))
	})
	return joiners
}

// addLearner is the only way into a cluster that exists. A learner has no vote,
// so one that never starts costs nothing.
func addLearner(p *planner) {
	joiners := p.joiners()
	if len(joiners) == 0 || p.Etcd.Founding == nil {
		return
	}
	why := "a quorum"
	if p.anyServing() {
		why = "its turn to join"
		if !slices.ContainsFunc(p.Etcd.Peers, func(peer fsm.Peer) bool { return peer.Learner }) {
			p.add(joiners[0])
			joiners = joiners[1:]
		}
	}
	for _, h := range joiners {
		p.queue(h.ID, why)
	}
}

func (p *planner) add(h *fsm.Host) {
	if !p.hasTurn(h) {
		return
	}
	// etcd refuses unless it would still have a quorum with one more voter that is down.
	need := min(fsm.Quorum(p.Voters()+1), p.Voters())
	if gate := p.gate(h, need, "let etcd admit a member"); gate != nil {
		p.startVia(fsm.Action{Verb: fsm.AddLearner, Host: h.ID, Gate: gate, Why: "it is in the file and not in the member list"})
	}
}

func joinLearner(p *planner) {
	h := p.learner()
	if h == nil || !p.ready(h) || !p.installed(h) || !p.empty(h) || h.Member.HadData {
		return
	}
	switch {
	case !p.anyServing():
		p.queue(h.ID, "a quorum")
	case !p.hasTurn(h):
	default:
		// The ticket lists the members, so the list must hold still until it is used.
		if gate := p.gate(h, 1, "be joined"); gate != nil {
			p.start(fsm.Action{Verb: fsm.Join, Host: h.ID, Member: h.Member.ID, Gate: gate, Why: "it is a learner that has not started"})
		}
	}
}

func promoteLearner(p *planner) {
	h := p.learner()
	if h == nil || !p.cleared[h] || !p.anyServing() {
		return
	}
	switch {
	case !p.ready(h):
	case !runsSteadily(h):
		return
	case !caughtUp(h):
		if p.failing(h.ID, fsm.Join) {
			failure := p.Attempt(h.ID, fsm.Join).Last
			p.block(h.ID, reasonLearnerStalled, "it is a learner and cannot catch up: "+failure.Error, cmp.Or(failure.Fix, stalledFix))
			return
		}
		if !p.before(h.Member.Listed.Add(catchUpTime)) {
			p.block(h.ID, reasonLearnerStalled, strings.TrimSuffix("it is a learner and has not caught up: "+h.Observation.LastWords, ": "), stalledFix)
			return
		}
		p.wait(h.ID, "the learner to catch up")
	case h.Observation.Stability != fsm.Steady:
		p.watch(h, "the learner to stay up")
	case p.hasTurn(h):
		// With the learner, those that are up must be a quorum of the larger cluster.
		if gate := p.gate(h, fsm.Quorum(p.Voters()+1)-1, "take in another voter"); gate != nil {
			p.startVia(fsm.Action{Verb: fsm.Promote, Host: h.ID, Member: h.Member.ID, Gate: gate, Why: "the learner has caught up"})
		}
		return
	default:
		return
	}
	// A join that is going well is finished before anything is disrupted.
	if !p.stalled(h) {
		p.turn = cmp.Or(p.turn, "the join of "+h.ID.Name)
	}
}

func caughtUp(h *fsm.Host) bool {
	answer := h.Observation.Answer
	return answer != nil && answer.Member == h.Member.ID && answer.CaughtUp && h.Observation.Contact != fsm.Unstable && !h.CrashLooping()
}

// stalled reports whether a learner will not become a voter unaided.
func (p *planner) stalled(h *fsm.Host) bool {
	failing := func(verb fsm.Verb) bool { return p.failing(h.ID, verb) }
	arrived := h.Known() && caughtUp(h) && !h.CrashLooping()
	return !p.cleared[h] && !h.NeedsObservation() || h.CrashLooping() || !p.before(h.Member.Listed.Add(catchUpTime)) && !arrived ||
		slices.ContainsFunc([]fsm.Verb{fsm.IssueCerts, fsm.Install, fsm.Join, fsm.Start, fsm.Promote}, failing)
}

// removeStalledLearner frees the one place for a learner when another host waits for it.
func removeStalledLearner(p *planner) {
	h, joiners := p.learner(), p.joiners()
	if h == nil || len(joiners) == 0 || !p.anyServing() || !p.stalled(h) {
		return
	}
	next := joiners[0]
	if p.before(h.Member.Listed.Add(doubled(stalledLearnerTime, 2*next.Member.Stalls, longestLearnerTurn))) {
		if next.Member.Stalls == 0 {
			p.wait(next.ID, h.ID.Name+" to go on or give way")
		}
		return
	}
	p.remove(h, "it has stalled as a learner, and "+next.ID.Name+" is waiting")
}
