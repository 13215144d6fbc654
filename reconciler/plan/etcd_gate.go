package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reckon/reckon/fsm"
)

// checkQuorumTurn holds back what affects quorum until nothing else of the kind is under way, and every voter's observation is fresh.
func (v *view) checkQuorumTurn(h *fsm.Host) *obstacle {
	switch {
	case v.quorumTurn() != "":
		return waitingBehind(h.ID, "its turn, after "+v.quorumTurn())
	case slices.ContainsFunc(v.members, func(other *fsm.Host) bool { return v.HasVote(other) && other.NeedsObservation() }):
		return waiting(h.ID, "every voter to be observed")
	case v.anyServing() && !v.Etcd.Known():
		return waiting(h.ID, "etcd's member list to be read")
	}
	return nil
}

// voterGate returns the condition that so many voters other than the host be up, or else why
// they are not. The purpose completes the phrase "too few voters are up to".
func (v *view) voterGate(h *fsm.Host, need int, purpose string) (*fsm.Gate, *obstacle) {
	up := v.membersWhere(func(other *fsm.Host) bool { return other != h && v.isUpWithout(other, h) })
	if len(up) >= need {
		return &fsm.Gate{OtherVoters: fsm.IDs(up), Need: need}, nil
	}
	down := v.membersWhere(func(other *fsm.Host) bool { return other != h && v.HasVote(other) && !v.isUpWithout(other, h) })
	if slices.ContainsFunc(down, v.memberMayRecover) {
		return nil, waiting(h.ID, fsm.Names(down)+" to serve")
	}
	message := fmt.Sprintf("too few voters are up to %s: that takes %d, not %d", purpose, need, len(up))
	if len(down) == 0 {
		return nil, blocked(h.ID, reasonQuorumAtRisk, message, fixOtherBlocks)
	}
	return nil, blocked(h.ID, reasonQuorumAtRisk, message+" (down or in maintenance: "+fsm.Names(down)+")",
		fixDownHosts)
}

// disruptionGate is the one gate for taking a serving voter down: one at a
// time, and only while so many of the others are up.
func (v *view) disruptionGate(h *fsm.Host, need int, purpose string) (*fsm.Gate, *obstacle) {
	for _, other := range v.members {
		if other != h && other.Member.Disrupted && v.HasVote(other) {
			return nil, v.behindMember(h, other)
		}
	}
	return v.gateWithTransferee(h, need, purpose)
}

// gateWithTransferee is for taking any voter down. One that was last seen not to
// serve may have come back since, and been elected.
func (v *view) gateWithTransferee(h *fsm.Host, need int, purpose string) (*fsm.Gate, *obstacle) {
	gate, shut := v.voterGate(h, need, purpose)
	if shut == nil {
		gate.Transferee, gate.Answers = v.transferee(gate.OtherVoters), v.Serving(h) && v.Voters() > 1
	}
	return gate, shut
}

// otherVotersNeeded is how many of the others must be up while a voter is down.
// One or two voters cannot avoid a pause, so there it is all of the others.
func (v *view) otherVotersNeeded() int { return min(fsm.Quorum(v.Voters()), v.Voters()-1) }

func (v *view) pauseNote() string {
	if v.Voters() > 2 {
		return ""
	}
	return "; with fewer than three voters, etcd pauses meanwhile"
}

// behindMember holds a host back for one that the roll has reached before it.
func (v *view) behindMember(h, earlier *fsm.Host) *obstacle {
	if v.memberMayRecover(earlier) {
		return waiting(h.ID, earlier.ID.Name+" to serve again")
	}
	return blocked(h.ID, reasonRollHalted, earlier.ID.Name+" has not stayed healthy since its restart or task", "revert the edit, or apply the fix that reckon status shows for "+earlier.ID.Name)
}

// transferee picks who leads next: one that stays and needs no restart, so that leadership moves once.
func (v *view) transferee(otherVoters []fsm.HostID) fsm.HostID {
	if len(otherVoters) == 0 {
		return fsm.HostID{}
	}
	settled := func(h *fsm.Host) bool {
		return h.Maintenance == fsm.InService && h.Running() && v.wantedFiles(h) != nil && len(v.outdatedFiles(h)) == 0
	}
	return slices.MinFunc(otherVoters, func(x, y fsm.HostID) int {
		a, b := v.Host(x), v.Host(y)
		return cmp.Or(firstIf(a.Member.Wanted, b.Member.Wanted), firstIf(settled(a), settled(b)))
	})
}

// takeDownGate is for a voter that is to come back, whether it serves now or not.
func (v *view) takeDownGate(h *fsm.Host, purpose string) (*fsm.Gate, *obstacle) {
	if v.Serving(h) && v.dataIsHidden(h) && v.Voters() == 1 {
		return nil, onlyCopy(h)
	}
	if v.Serving(h) {
		return v.disruptionGate(h, v.otherVotersNeeded(), purpose)
	}
	// A change that took one member down is not given to another, even one that is down already.
	// What a reinstalled host needs before it can run etcd again is no such change, and the quorum may hang on it.
	bare := v.awaitsBeforeInstall(h) && v.lacksEtcd(h)
	tookDown := v.membersWhere(func(other *fsm.Host) bool {
		return other != h && other.Member.Disrupted && other.Identified() && !runsSteadily(other)
	})
	if len(tookDown) > 0 && !bare {
		return nil, v.behindMember(h, tookDown[0])
	}
	if v.anyServing() {
		// A member that gives us no answer may still be voting.
		return v.gateWithTransferee(h, v.otherVotersNeeded(), purpose)
	}
	return v.noQuorumGate(h), nil
}

// noQuorumGate is for a cluster that serves no one, where there is nothing to lose unless it has come back.
func (v *view) noQuorumGate(h *fsm.Host) *fsm.Gate {
	others := v.membersWhere(func(other *fsm.Host) bool { return other != h && v.HasVote(other) && other.Identified() })
	return &fsm.Gate{OtherVoters: fsm.IDs(others), Need: fsm.Quorum(v.Voters()), Cold: true, Transferee: v.transferee(fsm.IDs(others))}
}

// majorityGate is for what takes no voter down, and needs a majority to confirm the data.
func (v *view) majorityGate() *fsm.Gate {
	return &fsm.Gate{OtherVoters: fsm.IDs(v.membersWhere(v.Serving)), Need: fsm.Quorum(v.Voters())}
}

// drainGate takes no voter to be down. One that cannot be reached may well be
// serving its peers, and one that was stopped may have come back.
func (v *view) drainGate(h *fsm.Host) (*fsm.Gate, *obstacle) {
	if h.Identified() && !v.anyServing() {
		return v.noQuorumGate(h), nil
	}
	return v.disruptionGate(h, v.otherVotersNeeded(), "drain it")
}

// removalGate asks for a quorum of the cluster that is left.
func (v *view) removalGate(h *fsm.Host) (*fsm.Gate, *obstacle) {
	switch {
	case !h.Member.Voter:
		return v.voterGate(h, 1, "remove it")
	case v.Serving(h):
		return v.disruptionGate(h, fsm.Quorum(v.Voters()-1), "remove it")
	}
	return v.gateWithTransferee(h, fsm.Quorum(v.Voters()-1), "remove it")
}
