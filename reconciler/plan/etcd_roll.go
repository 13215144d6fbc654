package plan

import (
	"cmp"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// restartOutdatedMember rolls a change through the members, one at a time. It
// stays with one whose restart failed, so a roll halts at its first failure.
func restartOutdatedMember(v *view, d *decision) {
	due := v.membersWhere(func(h *fsm.Host) bool { return v.reasonToRestart(h) != "" })
	if h := fsm.First(due, func(h *fsm.Host) bool {
		return v.awaitsUpgrade(h) && v.isHung(h) && v.checkSchedule(v.etcdStep(h)) != nil
	}); h != nil {
		restartUnchanged(v, d, h)
	}
	failed := func(h *fsm.Host) bool { return v.Attempt(h.ID, fsm.Restart).Last != nil }
	halted := func(h *fsm.Host) bool {
		return slices.ContainsFunc(v.Blocks, func(block fsm.Block) bool { return block.Host == h.ID && reason(block.Reason) == reasonRollHalted })
	}
	slices.SortStableFunc(due, func(a, b *fsm.Host) int {
		return cmp.Or(
			firstIf(v.passedMemberPreflight(a), v.passedMemberPreflight(b)),
			firstIf(failed(a), failed(b)),
			firstIf(!v.Serving(a), !v.Serving(b)),
			firstIf(a.Member.Trial != nil, b.Member.Trial != nil),
			firstIf(!v.MemberHealthy(a), !v.MemberHealthy(b)),
			v.canaryFirst(a, b),
			// A block stays with one host, whoever leads meanwhile.
			firstIf(halted(a), halted(b)),
			leaderLast(a, b))
	})
	// One that waits for the schedule has no turn, or it would hold up a repair or its own canary.
	due = fsm.Where(due, func(h *fsm.Host) bool {
		early := v.checkSchedule(v.etcdStep(h))
		if h.Maintenance == fsm.Drained || early == nil {
			return true
		}
		// The wait must not pass for the reason why a member is down.
		if v.Serving(h) {
			d.record(early)
		}
		return false
	})
	for i, h := range due {
		switch {
		case h.Maintenance == fsm.Drained:
			d.record(inMaintenance(h, "it needs a restart"))
		case !v.canActOn(h):
		case d.stoppedBy(v.checkAPIServersKnowAll(h)):
		case i > 0:
			d.waitBehind(h.ID, "its turn to restart")
		case !d.stoppedBy(v.checkFileSettled(h.ID)) && !d.stoppedBy(v.checkQuorumTurn(h)):
			d.take(v.etcdStep(h), func() { restartMember(v, d, h) })
		}
	}
}

func (v *view) reasonToRestart(h *fsm.Host) string {
	if h.MemberDeparting() || !h.Identified() || !runsSteadily(h) || v.wantedFiles(h) == nil || v.DataOn(h) != fsm.OwnData {
		return ""
	}
	if h.Member.Unmoved && h.HasEtcdPod() {
		return "it is to move from its static pod to reckon's unit"
	}
	if h.Member.Unmoved {
		return "it is to move to reckon's layout"
	}
	if files := v.outdatedFiles(h); len(files) > 0 {
		return "it runs with an outdated " + join(files)
	}
	if v.isHung(h) {
		return whyHung
	}
	return ""
}

const whyHung = "etcd has stopped answering"

// isHung holds once only, and never while the member is still starting: a large database takes its time.
func (v *view) isHung(h *fsm.Host) bool {
	silent := v.passedMemberPreflight(h) && h.Member.State == fsm.Degraded && h.Observation.Process.Ready && h.Observation.Answer == nil && !h.Member.Disrupted
	return silent && v.anyServing() && !v.memberMayRecover(h)
}

// restartUnchanged repairs a hung member with the files that it has, while its upgrade waits for the schedule.
func restartUnchanged(v *view, d *decision, h *fsm.Host) {
	if h.Maintenance == fsm.Drained || !v.canActOn(h) || d.stoppedBy(v.checkQuorumTurn(h)) {
		return
	}
	if gate, shut := v.takeDownGate(h, "restart it"); !d.stoppedBy(shut) {
		d.start(fsm.Action{Verb: fsm.Restart, Host: h.ID, Member: h.Member.ID, Gate: gate, Why: whyHung})
	}
}

func restartMember(v *view, d *decision, h *fsm.Host) {
	action := fsm.Action{
		Verb: fsm.Restart, Host: h.ID, Member: h.Member.ID,
		Files: v.wrongFiles(h), Release: v.etcdRelease(h), Why: v.reasonToRestart(h),
	}
	if v.certificateFault(h) != "" {
		d.waitBehind(h.ID, "its certificates")
		return
	}
	if v.Serving(h) && len(h.Observation.Preflight.FullDisks) > 0 {
		d.waitBehind(h.ID, "room on its disk, without which it might not start again")
		return
	}
	rolls := len(v.outdatedFiles(h)) > 0 || h.Member.Unmoved
	// Under NOSPACE a larger quota is a repair, and a task that writes to etcd could not succeed before it.
	// Nor does a restart that cannot wait for the schedule wait for a task that does.
	tasksLater := v.Alarmed(fsm.NoSpace) || v.etcdCannotWait() && v.taskIsScheduled(h)
	if rolls && d.stoppedBy(v.checkEarlierMembers(h)) || !tasksLater && d.stoppedBy(v.checkTasksBeforeRestart(h, v.outdatedFiles(h))) {
		return
	}
	if v.HasVote(h) {
		gate, shut := v.takeDownGate(h, "restart it")
		if d.stoppedBy(shut) {
			return
		}
		action.Gate = gate
	}
	if v.Serving(h) {
		action.Why += v.pauseNote()
		version, last := v.spec.Etcd.Version, v.Etcd.BeforeUpgrade
		if awaitsStorage(v, d, h, h, version) {
			return
		}
		if (h.Member.Version != version || h.Member.Unmoved) && (last.Version != version || last.Taken.Before(v.Revision.Since)) {
			to := version.String()
			if h.Member.Unmoved {
				to = "reckon's layout"
			}
			d.startSnapshot(h, []*fsm.Host{h}, fsm.Action{Release: action.Release, Why: "etcd is about to move to " + to})
			return
		}
	}
	if rolls && h.Member.Voter {
		v.putOnTrial(&action, fsm.EtcdService)
	}
	d.start(action)
}

// awaitsStorage keeps a host from running a version until the data of a serving member is new enough for that.
func awaitsStorage(v *view, d *decision, h, serving *fsm.Host, version config.Version) bool {
	if !serving.Observation.Answer.StorageHoldsUp(version) {
		return false
	}
	why := "etcd to finish its move to " + serving.Member.Version.String()
	if len(v.membersWhere(v.Serving)) < len(v.Etcd.Peers) {
		d.waitBehind(h.ID, why+", which takes every member")
		return true
	}
	d.watch(serving, why)
	if h != serving {
		d.waitBehind(h.ID, why)
	}
	return true
}

// checkEarlierMembers holds a restart back until the members that already run the new files have shown that those stay up.
// Besides the roll's first, such a member may be one that has joined, or was started, since the edit.
func (v *view) checkEarlierMembers(h *fsm.Host) *obstacle {
	for _, other := range v.members {
		if other == h || !other.Member.Voter || !v.Serving(h) {
			continue
		}
		current := other.Identified() && v.wantedFiles(other) != nil && v.runsWanted(other)
		settled := other.Member.Since.Add(v.settleTime().Duration)
		switch onTrial := other.Member.Trial != nil; {
		case onTrial && v.MemberHealthy(other):
			return waitingBehind(h.ID, other.ID.Name+" to stay healthy, as the first host of the roll")
		case onTrial, current && other.Observation.Stability != fsm.Steady && !other.Observation.Damaged:
			return v.behindMember(h, other)
		case current && v.Serving(other) && len(v.unprovenServices(other, fsm.EtcdService)) > 0 && v.before(settled):
			settling := watching(other, v.settleTime().String()+" of health, before "+h.ID.Name+" restarts")
			return v.until(settled, settling.and(waitingBehind(h.ID, other.ID.Name+" to stay healthy")))
		}
	}
	return nil
}

// runsWanted reports whether the member has the files that the revision asks for or, if it runs, has loaded them.
func (v *view) runsWanted(h *fsm.Host) bool {
	if runsSteadily(h) {
		return len(v.outdatedFiles(h)) == 0
	}
	return len(h.Observation.Files.Differing(v.wantedFiles(h), fsm.Loaded)) == 0
}

// startStoppedMembers needs no gate, and no quorum: that is how a cold cluster comes back.
func startStoppedMembers(v *view, d *decision) {
	for _, h := range v.members {
		switch {
		case !v.canActOn(h) || !v.mustKeepRunning(h) || runsSteadily(h) || v.DataOn(h) != fsm.OwnData:
		case h.HasEtcdPod():
			// The kubelet starts it, and may be doing so just now. It moves only through the gate.
		case h.Observation.Stability == fsm.Interrupted, h.CrashLooping() && v.Attempt(h.ID, fsm.Start).Ended.After(h.Member.Since):
			// systemd is restarting it. All that a start of ours adds is to give the data back to its owner, which takes one try.
		case h.MemberDeparting() && v.Etcd.Stale && v.anyServing():
			// A member that has been removed stops itself.
			d.wait(h.ID, "etcd's member list to be read")
		case v.canStartUnchanged(h) || v.isInstalled(h) || v.keepsItsVersion(h) && len(v.lostFiles(h)) == 0:
			d.start(fsm.Action{Verb: fsm.Start, Host: h.ID, Why: "etcd is not running"})
		}
	}
}
