package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/fsm"
)

const (
	// A learner that cannot go on keeps its place this long while another host waits for it.
	stalledLearnerTime = 10 * time.Second
	// Two hosts that both stall take turns, ever more slowly, down to this.
	longestLearnerTurn = time.Hour

	stalledFix = "check that it and the voters reach each other on port " + fsm.PeerPort + ", and journalctl -u etcd on it"
)

// learner returns the wanted host that is in the member list without a vote, or nil.
func (v *view) learner() *fsm.Host {
	return fsm.First(v.members, func(h *fsm.Host) bool { return h.Member.ID != 0 && !h.Member.Voter && !h.MemberDeparting() })
}

// joiners returns the hosts that could be added now, those that have stalled least first.
func (v *view) joiners() []*fsm.Host {
	joiners := v.membersWhere(func(h *fsm.Host) bool {
		return !h.MemberDeparting() && !v.InCluster(h) && h.Member.State == fsm.Installed && v.canActOn(h) && v.isInstalled(h) && v.isEmpty(h)
	})
	slices.SortStableFunc(joiners, func(a, b *fsm.Host) int {
		return cmp.Or(
			cmp.Compare(a.Member.Stalls, b.Member.Stalls),
			firstIf(!v.keepsFailing(a.ID, fsm.AddLearner), !v.keepsFailing(b.ID, fsm.AddLearner)))
	})
	return joiners
}

// addLearner is the only way into a cluster that exists. A learner has no vote,
// so one that never starts costs nothing.
func addLearner(v *view, d *decision) {
	joiners := v.joiners()
	if len(joiners) == 0 || v.Etcd.Founding == nil {
		return
	}
	why := "a quorum"
	if v.anyServing() {
		why = "its turn to join"
		if !slices.ContainsFunc(v.Etcd.Peers, func(peer fsm.Peer) bool { return peer.Learner }) {
			addAsLearner(v, d, joiners[0])
			joiners = joiners[1:]
		}
	}
	for _, h := range joiners {
		d.waitBehind(h.ID, why)
	}
}

func addAsLearner(v *view, d *decision, h *fsm.Host) {
	if d.stoppedBy(v.checkQuorumTurn(h)) {
		return
	}
	for _, serving := range v.membersWhere(v.Serving) {
		if awaitsStorage(v, d, h, serving, v.etcdRelease(h).Version) {
			return
		}
	}
	// etcd refuses unless it would still have a quorum with one more voter that is down.
	need := min(fsm.Quorum(v.Voters()+1), v.Voters())
	if gate, shut := v.voterGate(h, need, "let etcd admit a member"); !d.stoppedBy(shut) {
		d.startVia(fsm.Action{Verb: fsm.AddLearner, Host: h.ID, Gate: gate, Why: "it is in the file and not in the member list"})
	}
}

func joinLearner(v *view, d *decision) {
	h := v.learner()
	if h == nil || !v.canActOn(h) || !v.isInstalled(h) || !v.isEmpty(h) || h.Member.HadData {
		return
	}
	switch {
	case !v.anyServing():
		d.waitBehind(h.ID, "a quorum")
	case d.stoppedBy(v.checkQuorumTurn(h)):
	default:
		// The ticket lists the members, so the list must hold still until it is used.
		if gate, shut := v.voterGate(h, 1, "let it join"); !d.stoppedBy(shut) {
			d.start(fsm.Action{Verb: fsm.Join, Host: h.ID, Member: h.Member.ID, Gate: gate, Why: "it is a learner that has not started"})
		}
	}
}

func promoteLearner(v *view, d *decision) {
	h := v.learner()
	if h == nil || !v.passedMemberPreflight(h) || !v.anyServing() {
		return
	}
	switch {
	case !v.canActOn(h):
	case !runsSteadily(h):
		return
	case !caughtUp(h):
		if v.keepsFailing(h.ID, fsm.Join) {
			failure := v.Attempt(h.ID, fsm.Join).Last
			d.block(h.ID, reasonLearnerStalled, "it is a learner and cannot catch up: "+failure.Error, cmp.Or(failure.Fix, stalledFix))
			return
		}
		if !v.before(catchUpDeadline(h)) {
			d.block(h.ID, reasonLearnerStalled, strings.TrimSuffix("it is a learner and has not caught up: "+h.Observation.LastWords, ": "), stalledFix)
			return
		}
		d.wait(h.ID, "the learner to catch up")
	case h.Observation.Stability != fsm.Steady:
		d.watch(h, "the learner to stay up")
	case !d.stoppedBy(v.checkQuorumTurn(h)):
		// With the learner, those that are up must be a quorum of the larger cluster.
		if gate, shut := v.voterGate(h, fsm.Quorum(v.Voters()+1)-1, "take in another voter"); !d.stoppedBy(shut) {
			d.startVia(fsm.Action{Verb: fsm.Promote, Host: h.ID, Member: h.Member.ID, Gate: gate, Why: "the learner has caught up"})
		}
		return
	default:
		return
	}
	// A join that is going well is finished before anything is disrupted.
	if !v.isStalledLearner(h) {
		d.etcd.turn = cmp.Or(d.etcd.turn, "the join of "+h.ID.Name)
	}
}

func caughtUp(h *fsm.Host) bool {
	answer := h.Observation.Answer
	return answer != nil && answer.Member == h.Member.ID && answer.CaughtUp && h.Observation.Contact != fsm.Unstable && !h.CrashLooping()
}

// isStalledLearner reports whether a learner will not become a voter by itself.
func (v *view) isStalledLearner(h *fsm.Host) bool {
	failing := func(verb fsm.Verb) bool { return v.keepsFailing(h.ID, verb) }
	arrived := h.Known() && caughtUp(h) && !h.CrashLooping()
	return !v.passedMemberPreflight(h) && !h.NeedsObservation() || h.CrashLooping() || !v.before(catchUpDeadline(h)) && !arrived ||
		slices.ContainsFunc([]fsm.Verb{fsm.IssueCerts, fsm.Install, fsm.Join, fsm.Start, fsm.Promote}, failing)
}

// removeStalledLearner frees the one place for a learner when another host waits for it.
func removeStalledLearner(v *view, d *decision) {
	h, joiners := v.learner(), v.joiners()
	if h == nil || len(joiners) == 0 || !v.anyServing() || !v.isStalledLearner(h) {
		return
	}
	next := joiners[0]
	if turnEnds := h.Member.Listed.Add(exponentialDelay(stalledLearnerTime, 2*next.Member.Stalls, longestLearnerTurn)); v.before(turnEnds) {
		d.wakeAt(turnEnds)
		if next.Member.Stalls == 0 {
			d.wait(next.ID, h.ID.Name+" to become a voter, or to be removed as a stalled learner")
		}
		return
	}
	removeMember(v, d, h, "it has stalled as a learner, and "+next.ID.Name+" is waiting")
}

// foundCluster founds the cluster once, when every wanted host is installed and has been seen empty. The first
// found action to be logged fixes the founders and the token, and every later one repeats them.
func foundCluster(v *view, d *decision) {
	founding := v.Etcd.Founding
	if founding == nil {
		founders := v.wantedMembers()
		prepared := fsm.Where(founders, func(h *fsm.Host) bool { return v.canActOn(h) && v.isInstalled(h) && v.isEmpty(h) })
		if len(founders) == 0 || len(prepared) < len(founders) {
			for _, h := range prepared {
				d.waitBehind(h.ID, "the other founders to be installed")
			}
			return
		}
		founding = &fsm.Founding{Token: fmt.Sprintf("%s-%d", v.LogID, v.Sequence), Founders: fsm.IDs(founders)}
	}
	for _, id := range founding.Founders {
		h := v.Host(id)
		if h == nil || !v.canActOn(h) || !v.mustKeepRunning(h) || !v.isInstalled(h) {
			continue
		}
		if v.isEmpty(h) && (founding != v.Etcd.Founding || v.mayStillFound(h)) {
			d.start(fsm.Action{Verb: fsm.Found, Host: id, Founding: founding, Why: "it is a founder"})
		}
	}
}

// mayStillFound reports whether a founder without data may be given its ticket.
// One that has ever run may have voted, and must not come back having forgotten it.
func (v *view) mayStillFound(h *fsm.Host) bool {
	if !v.IsFounder(h) || h.Member.HadData || v.Etcd.Founding.Restores {
		return false
	}
	if !v.Etcd.Formed() {
		return true
	}
	// The others formed without it. It follows them only into the cluster that they founded.
	return h.Member.Voter && len(v.Etcd.Retired) == 0 && len(v.Etcd.Peers) == len(v.Etcd.Founding.Founders)
}
