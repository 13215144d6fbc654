package plan

import (
	"cmp"
	"slices"

	"github.com/reckon/reckon/fsm"
)

// restartOutdatedMember rolls a change through the members, one at a time. It
// stays with one whose restart failed, so a roll halts at its first failure.
func restartOutdatedMember(p *planner) {
	due := p.where(func(h *fsm.Host) bool { return p.reasonToRestart(h) != "" })
	failed := func(h *fsm.Host) bool { return p.Attempt(h.ID, fsm.Restart).Last != nil }
	halted := func(h *fsm.Host) bool {
		return slices.ContainsFunc(p.Blocks, func(block fsm.Block) bool { return block.Host == h.ID && reason(block.Reason) == reasonRollHalted })
	}
	slices.SortStableFunc(due, func(a, b *fsm.Host) int {
		return cmp.Or(
			firstIf(p.cleared[a], p.cleared[b]),
			firstIf(failed(a), failed(b)),
			firstIf(!p.Serving(a), !p.Serving(b)),
			firstIf(a.Member.Trial != nil, b.Member.Trial != nil),
			firstIf(!p.MemberHealthy(a), !p.MemberHealthy(b)),
			// A block stays with one host, whoever leads meanwhile.
			firstIf(halted(a), halted(b)),
			firstIf(!a.Leads(), !b.Leads()))
	})
	for i, h := range due {
		switch {
		case h.Maintenance == fsm.Drained:
			p.block(h.ID, reasonInMaintenance, "it needs a restart, and is in maintenance", "reckon uncordon "+h.ID.Name)
		case !p.ready(h):
		case i > 0:
			p.queue(h.ID, "its turn to restart")
		case !p.tentative(h) && p.hasTurn(h):
			p.restart(h)
		}
	}
}

func (p *planner) reasonToRestart(h *fsm.Host) string {
	if h.MemberDeparting() || !h.Identified() || !runsSteadily(h) || p.want(h) == nil || p.DataOn(h) != fsm.OwnData {
		return ""
	}
	if h.Member.Unmoved {
		return "it is to move to reckon's layout"
	}
	if parts := p.outdatedFiles(h); len(parts) > 0 {
		return "it runs with an outdated " + join(parts)
	}
	// Once only, and never while it is still starting: a large database takes its time.
	hung := p.cleared[h] && h.Member.State == fsm.Degraded && h.Observation.Process.Ready && h.Observation.Answer == nil && !h.Member.Disrupted
	if hung && p.anyServing() && !p.recovering(h) {
		return "etcd has stopped answering"
	}
	return ""
}

func (p *planner) restart(h *fsm.Host) {
	action := fsm.Action{
		Verb: fsm.Restart, Host: h.ID, Member: h.Member.ID,
		Files: p.wrongFiles(h), Release: p.release(h), Why: p.reasonToRestart(h),
	}
	if p.certificateFault(h) != "" {
		p.queue(h.ID, "its certificates")
		return
	}
	if p.Serving(h) && len(h.Observation.Preflight.FullDisks) > 0 {
		p.queue(h.ID, "room on its disk, without which it might not start again")
		return
	}
	rolls := len(p.outdatedFiles(h)) > 0 || h.Member.Unmoved
	// Under NOSPACE a larger quota is a repair, and a task that writes to etcd could not succeed before it.
	if rolls && p.awaitsFirstMember(h) || !p.Alarmed(fsm.NoSpace) && p.tasksBeforeRestart(h, p.outdatedFiles(h)) {
		return
	}
	if p.HasVote(h) {
		if action.Gate = p.restartGate(h); action.Gate == nil {
			return
		}
	}
	if p.Serving(h) {
		action.Why += p.pauseNote()
		version, last := p.spec.Etcd.Version, p.Etcd.BeforeUpgrade
		if h.Observation.Answer.StorageHoldsUp(version) {
			if why := "etcd to finish its move to " + h.Member.Version.String(); len(p.where(p.Serving)) < len(p.Etcd.Peers) {
				p.queue(h.ID, why+", which takes every member")
			} else {
				p.watch(h, why)
			}
			return
		}
		if (h.Member.Version != version || h.Member.Unmoved) && (last.Version != version || last.Taken.Before(p.Revision.Since)) {
			to := version.String()
			if h.Member.Unmoved {
				to = "reckon's layout"
			}
			p.startSnapshot(h, []*fsm.Host{h}, fsm.Action{Release: action.Release, Why: "etcd is about to move to " + to})
			return
		}
	}
	if rolls && h.Member.Voter {
		p.goFirst(&action, fsm.EtcdService)
	}
	p.start(action)
}

// awaitsFirstMember holds a restart back until the members that already run the new files have shown that those stay up.
// Besides the roll's first, such a member may be one that has joined, or was started, since the edit.
func (p *planner) awaitsFirstMember(h *fsm.Host) bool {
	for _, other := range p.members {
		if other == h || !other.Member.Voter || !p.Serving(h) {
			continue
		}
		current := other.Identified() && p.want(other) != nil && p.runsWanted(other)
		switch onTrial := other.Member.Trial != nil; {
		case onTrial && p.MemberHealthy(other):
			p.queue(h.ID, other.ID.Name+" to stay healthy, as the first host of the roll")
		case onTrial, current && other.Observation.Stability != fsm.Steady && !other.Observation.Damaged:
			p.haltRoll(h, other)
		case current && p.Serving(other) && len(p.unproven(fsm.EtcdService)) > 0 && p.before(other.Member.Since.Add(p.settleTime().Duration)):
			p.watch(other, p.settleTime().String()+" of health, before "+h.ID.Name+" restarts")
			p.queue(h.ID, other.ID.Name+" to stay healthy")
		default:
			continue
		}
		return true
	}
	return false
}

// runsWanted reports whether the member has the files that the revision asks for or, if it runs, has loaded them.
func (p *planner) runsWanted(h *fsm.Host) bool {
	if runsSteadily(h) {
		return len(p.outdatedFiles(h)) == 0
	}
	return len(h.Observation.Files.Differing(p.want(h), fsm.Loaded)) == 0
}

// startStoppedMembers needs no gate, and no quorum: that is how a cold cluster comes back.
func startStoppedMembers(p *planner) {
	for _, h := range p.members {
		switch {
		case !p.ready(h) || !p.kept(h) || runsSteadily(h) || p.DataOn(h) != fsm.OwnData:
		case h.Observation.Stability == fsm.Interrupted, h.CrashLooping() && p.Attempt(h.ID, fsm.Start).Ended.After(h.Member.Since):
			// systemd is restarting it. All that a start of ours adds is to give the data back to its owner, which takes one try.
		case h.MemberDeparting() && p.Etcd.Stale && p.anyServing():
			// A member that has been removed stops itself.
			p.wait(h.ID, "a look at the member list")
		case p.startsAsItIs(h) || p.installed(h):
			p.start(fsm.Action{Verb: fsm.Start, Host: h.ID, Why: "etcd is not running"})
		}
	}
}
