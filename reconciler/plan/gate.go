package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reckon/reckon/fsm"
)

// runsSteadily reports whether etcd was last seen running, and not merely between two crashes.
func runsSteadily(h *fsm.Host) bool { return h.Running() && !h.CrashLooping() }

// dataOutOfSight reports whether a voter's data folder has been emptied or mounted over. etcd runs on, and would not start again.
func (p *planner) dataOutOfSight(h *fsm.Host) bool {
	return h.Member.Voter && h.Identified() && p.DataOn(h) != fsm.OwnData
}

func (p *planner) anyServing() bool { return slices.ContainsFunc(p.members, p.Serving) }

// up reports whether a voter can be counted on. One in maintenance can go at any moment.
func (p *planner) up(h *fsm.Host) bool { return p.upWithout(h, nil) }

// upWithout reports that for a time when another member is down, so that their links do not matter.
func (p *planner) upWithout(h, gone *fsm.Host) bool {
	return p.Live(h) && !h.Member.Disrupted && !h.AwaitsBoot() && !h.Settling() && p.HealthyWithout(h, gone)
}

// hasTurn reports whether something that bears on quorum may be planned for
// the host now: nothing else of the kind is under way, and every voter's
// observation is fresh.
func (p *planner) hasTurn(h *fsm.Host) bool {
	switch {
	case p.turn != "":
		p.queue(h.ID, "its turn, after "+p.turn)
	case slices.ContainsFunc(p.members, func(other *fsm.Host) bool { return p.HasVote(other) && other.NeedsObservation() }):
		p.wait(h.ID, "a look at every voter")
	case p.anyServing() && !p.Etcd.Known():
		p.wait(h.ID, "a look at the member list")
	default:
		return true
	}
	return false
}

// gate returns the condition that so many voters other than the host be up,
// or nil, with a wait or a block, if they are not. The purpose completes the
// phrase "too few voters are up to".
func (p *planner) gate(h *fsm.Host, need int, purpose string) *fsm.Gate {
	up := p.where(func(other *fsm.Host) bool { return other != h && p.upWithout(other, h) })
	if len(up) >= need {
		return &fsm.Gate{OtherVoters: ids(up), Need: need}
	}
	down := p.where(func(other *fsm.Host) bool { return other != h && p.HasVote(other) && !p.upWithout(other, h) })
	if slices.ContainsFunc(down, p.recovering) {
		p.wait(h.ID, names(down)+" to serve")
		return nil
	}
	message := fmt.Sprintf("too few voters are up to %s: that takes %d, not %d", purpose, need, len(up))
	if len(down) == 0 {
		p.block(h.ID, reasonQuorumAtRisk, message, "see the cluster's other blocks")
		return nil
	}
	p.block(h.ID, reasonQuorumAtRisk, message+" (down or in maintenance: "+names(down)+")",
		"bring those back or uncordon them, or drop a dead one from the file")
	return nil
}

// disruptionGate is the one gate for taking a serving voter down: one at a
// time, and only while so many of the others are up.
func (p *planner) disruptionGate(h *fsm.Host, need int, purpose string) *fsm.Gate {
	for _, other := range p.members {
		if other != h && other.Member.Disrupted && p.HasVote(other) {
			p.haltRoll(h, other)
			return nil
		}
	}
	return p.gateWithTransferee(h, need, purpose)
}

// gateWithTransferee is for taking any voter down. One that was last seen not to
// serve may have come back since, and been elected.
func (p *planner) gateWithTransferee(h *fsm.Host, need int, purpose string) *fsm.Gate {
	gate := p.gate(h, need, purpose)
	if gate != nil {
		gate.Transferee, gate.Answers = p.transferee(gate.OtherVoters), p.Serving(h) && p.Voters() > 1
	}
	return gate
}

// restOfQuorum is how many of the others must be up while a voter is down.
// One or two voters cannot avoid a pause, so there it is all of the others.
func (p *planner) restOfQuorum() int { return min(fsm.Quorum(p.Voters()), p.Voters()-1) }

func (p *planner) pauseNote() string {
	if p.Voters() > 2 {
		return ""
	}
	return "; with fewer than three voters, etcd pauses meanwhile"
}

func (p *planner) haltRoll(h, casualty *fsm.Host) {
	if p.recovering(casualty) {
		p.wait(h.ID, casualty.ID.Name+" to serve again")
		return
	}
	p.block(h.ID, reasonRollHalted, casualty.ID.Name+" has not stayed healthy since its restart or task", "revert the edit, or follow the fix in the block of "+casualty.ID.Name)
}

// recovering reports whether a member that is not serving may yet do so unaided.
func (p *planner) recovering(h *fsm.Host) bool {
	switch {
	case p.Attempt(h.ID, fsm.Start).Last != nil, h.Identified() && (h.CrashLooping() || h.Observation.Contact == fsm.Unstable):
		// Another try is no news until it has worked.
		return false
	case h.Busy > 0 || h.NeedsObservation() || p.downForReboot(h) || p.returnsFromTask(h):
		return true
	case !h.Identified() || h.Maintenance == fsm.Drained:
		return false
	case p.Serving(h) && !p.MemberHealthy(h):
		// A broken link does not repair itself. One that was interrupted either stays up, or turns out unstable.
		return p.PartedFrom(h, nil) == nil && p.StrayURL(h) == ""
	}
	since := h.Member.Since
	if h.Acted.After(since) {
		since = h.Acted
	}
	return p.taken[h.ID] && !p.Paused || (h.Running() || h.Observation.Stability == fsm.Interrupted) && p.before(since.Add(grace))
}

// transferee picks who leads next: one that stays and needs no restart, so that leadership moves once.
func (p *planner) transferee(otherVoters []fsm.HostID) fsm.HostID {
	if len(otherVoters) == 0 {
		return fsm.HostID{}
	}
	settled := func(h *fsm.Host) bool {
		return h.Maintenance == fsm.InService && h.Running() && p.want(h) != nil && len(p.outdatedFiles(h)) == 0
	}
	return slices.MinFunc(otherVoters, func(x, y fsm.HostID) int {
		a, b := p.Host(x), p.Host(y)
		return cmp.Or(firstIf(a.Member.Wanted, b.Member.Wanted), firstIf(settled(a), settled(b)))
	})
}

func runsEtcdctl(h *fsm.Host) bool {
	return h.Observation.ClaimsMember() && h.Observation.HasCertificates() && h.Observation.Files[fsm.FileEtcdctl] != ""
}

// operators returns the serving voters other than the host that can run
// etcdctl now, those that stay first. If there is none, the host gets a wait or a block.
func (p *planner) operators(h *fsm.Host) []*fsm.Host {
	able := p.where(func(other *fsm.Host) bool {
		return other != h && p.Live(other) && !p.ClaimedByOther(other) && runsEtcdctl(other)
	})
	free := slices.DeleteFunc(slices.Clone(able), func(other *fsm.Host) bool { return !p.idle(other) })
	switch {
	case len(able) == 0 && len(p.Open)+len(p.plan.Actions) == 0:
		p.block(h.ID, reasonQuorumAtRisk, "no serving member's host is fit to change the member list from", "see the cluster's other blocks")
	case len(free) == 0:
		p.queue(h.ID, "a serving member's host to be free")
	}
	slices.SortStableFunc(free, func(a, b *fsm.Host) int { return firstIf(a.Member.Wanted, b.Member.Wanted) })
	return free
}

// startVia plans a membership change on an operator's host, another after each failure.
func (p *planner) startVia(action fsm.Action) {
	if operators := p.operators(p.Host(action.Host)); len(operators) > 0 {
		action.Via = operators[p.Attempt(action.Host, action.Verb).Failures%len(operators)].ID
		p.start(action)
	}
}

// startSnapshot plans a snapshot on whichever of the hosts has failed at it least.
func (p *planner) startSnapshot(h *fsm.Host, on []*fsm.Host, action fsm.Action) {
	if len(on) == 0 {
		return
	}
	action.Verb = fsm.Snapshot
	action.Host = slices.MinFunc(on, func(a, b *fsm.Host) int {
		return cmp.Compare(p.Attempt(a.ID, fsm.Snapshot).Failures, p.Attempt(b.ID, fsm.Snapshot).Failures)
	}).ID
	p.start(action)
	p.queue(h.ID, "a snapshot")
}

func (p *planner) restartGate(h *fsm.Host) *fsm.Gate { return p.takeDownGate(h, "restart it") }

// takeDownGate is for a voter that is to come back, whether it serves now or not.
func (p *planner) takeDownGate(h *fsm.Host, purpose string) *fsm.Gate {
	if p.Serving(h) && p.dataOutOfSight(h) && p.Voters() == 1 {
		p.blockOnOnlyCopy(h)
		return nil
	}
	if p.Serving(h) {
		return p.disruptionGate(h, p.restOfQuorum(), purpose)
	}
	// What felled one member is not handed to another, even one that is down already.
	for _, other := range p.members {
		if other != h && other.Member.Disrupted && other.Identified() && !runsSteadily(other) {
			p.haltRoll(h, other)
			return nil
		}
	}
	if p.anyServing() {
		// A member that gives us no answer may still be voting.
		return p.gateWithTransferee(h, p.restOfQuorum(), purpose)
	}
	return p.coldGate(h)
}

// coldGate is for a cluster that serves no one, where there is nothing to lose unless it has come back.
func (p *planner) coldGate(h *fsm.Host) *fsm.Gate {
	others := p.where(func(other *fsm.Host) bool { return other != h && p.HasVote(other) && other.Identified() })
	return &fsm.Gate{OtherVoters: ids(others), Need: fsm.Quorum(p.Voters()), Cold: true, Transferee: p.transferee(ids(others))}
}

// drainGate takes no voter to be down. One that cannot be reached may well be
// serving its peers, and one that was stopped may have come back.
func (p *planner) drainGate(h *fsm.Host) *fsm.Gate {
	if h.Identified() && !p.anyServing() {
		return p.coldGate(h)
	}
	return p.disruptionGate(h, p.restOfQuorum(), "drain it")
}
