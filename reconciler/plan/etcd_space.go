package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
)

// defragmentInterval keeps a database that grows back at once from costing a pause over and over.
const defragmentInterval = 24 * time.Hour

// hasGrownSinceCompaction reports whether a member has used up a third of the room that it had. Only a compaction tells history from
// live data, so it takes this much to ask for another, and live data costs no more than a handful.
func hasGrownSinceCompaction(h *fsm.Host) bool {
	return h.Member.LeastUsed != 0 && h.Observation.Answer.Used >= h.Member.LeastUsed.Towards(3)
}

// membersToCompact returns the members that are worth a compaction.
func (v *view) membersToCompact() []*fsm.Host {
	return v.membersWhere(func(h *fsm.Host) bool {
		return v.Serving(h) && h.Observation.Answer.Used > v.CompactsAbove() && (v.Etcd.Compaction.Time.IsZero() || hasGrownSinceCompaction(h))
	})
}

// compactionEffect is for a cluster that reckon has so far compacted only on NOSPACE.
func compactionEffect(v *view) (what string, known bool) {
	if len(v.membersToCompact()) > 0 {
		return fmt.Sprintf("the history, whose older half would go, since the database is over %d%% of its quota. "+
			"If the database keeps growing and is over %d%%, that half goes without approval", v.CompactsAbove(), fsm.MostOfQuota), true
	}
	if v.spec.Etcd.External != nil {
		return "", v.Kubernetes.Keys != nil
	}
	return "", slices.ContainsFunc(v.members, v.Serving) && !slices.ContainsFunc(v.members, (*fsm.Host).NeedsObservation)
}

// compactHistory makes room before any write is refused. It disturbs no member, so it takes only a majority, and waits in silence.
func compactHistory(v *view, d *decision) {
	crowded := fsm.Where(v.membersToCompact(), (*fsm.Host).Known)
	if !v.Defaults[fsm.DefaultCompaction] {
		// NOSPACE would cost it its history as well.
		crowded = fsm.Where(crowded, func(h *fsm.Host) bool {
			return h.Observation.Answer.Used > fsm.MostOfQuota && hasGrownSinceCompaction(h)
		})
	}
	if len(crowded) == 0 || v.Paused || v.quorumTurn() != "" || !v.Etcd.Known() || v.Alarmed(fsm.NoSpace) || v.Alarmed(fsm.Corrupt) {
		return
	}
	if settled := v.Revision.Since.Add(tentativeDelay); v.Revision.Tentative && v.before(settled) {
		d.wakeAt(settled)
		return
	}
	if able := v.membersWhere(func(h *fsm.Host) bool { return v.Serving(h) && v.canActOn(h) && runsEtcdctl(h) }); len(able) > 0 {
		compact(v, d, able, true, fmt.Sprintf("%s uses %d%% of its quota; the older history goes", crowded[0].ID.Name, crowded[0].Observation.Answer.Used))
	}
}

// compact runs on whichever of the hosts has failed at it least, once a majority has confirmed the history that it is to cut short.
func compact(v *view, d *decision, on []*fsm.Host, keepRecent bool, why string) {
	h, gate := v.leastFailed(on, fsm.Compact), v.majorityGate()
	if len(gate.OtherVoters) >= gate.Need {
		d.start(fsm.Action{Verb: fsm.Compact, Host: h.ID, Gate: gate, KeepRecent: keepRecent, KeepFrom: v.Etcd.Compaction.Revision, Why: why})
	}
}

func (v *view) membersWithAlarm(alarm fsm.Alarm) []*fsm.Host {
	return v.membersWhere(func(h *fsm.Host) bool { return v.Serving(h) && h.HasAlarm(alarm) })
}

// recoverSpace compacts, defragments and disarms. The recent history goes only if that has made no room. If there is still none, it says so and stops.
func recoverSpace(v *view, d *decision) {
	alarmed := v.membersWithAlarm(fsm.NoSpace)
	if len(alarmed) == 0 || len(v.membersWithAlarm(fsm.Corrupt)) > 0 {
		return
	}
	able := fsm.Where(alarmed, func(h *fsm.Host) bool { return v.canActOn(h) && runsEtcdctl(h) })
	if len(able) == 0 || len(v.membersWhere(v.Serving)) < fsm.Quorum(v.Voters()) {
		if v.isQuiet() && !slices.ContainsFunc(alarmed, func(h *fsm.Host) bool { return v.isTaken(h.ID) }) {
			d.block(cluster, reasonEtcdAlarm, "etcd refuses writes, having raised NOSPACE, and too few members are up and reachable to recover from that", fixOtherBlocks+"; if a member is in maintenance: reckon uncordon NODE")
		}
		return
	}
	if d.stoppedBy(v.checkQuorumTurn(able[0])) {
		return
	}
	compacted := v.Etcd.Compacted
	fragmented := v.membersWhere(func(h *fsm.Host) bool {
		return v.Live(h) && v.passedMemberPreflight(h) && h.Member.Defragmented.Before(compacted)
	})
	skipped := v.membersWhere(func(h *fsm.Host) bool { return h.Member.ID != 0 && h.Member.Defragmented.Before(compacted) })
	full := v.membersWhere(func(h *fsm.Host) bool { return v.Serving(h) && h.Observation.Answer.Full })
	stillFull := fsm.Where(full, func(h *fsm.Host) bool { return !slices.Contains(skipped, h) })
	// An observation judges a database by the file's quota, and etcd by the one that it started with.
	outdated := v.membersWhere(func(h *fsm.Host) bool {
		return v.Serving(h) && h.Running() && (v.wantedFiles(h) == nil || slices.Contains(v.outdatedFiles(h), fsm.FileFlags))
	})
	restarting := fsm.Where(outdated, func(h *fsm.Host) bool { return !h.MemberDeparting() })
	disarmed := slices.ContainsFunc(v.members, func(h *fsm.Host) bool {
		attempt := v.Attempt(h.ID, fsm.Disarm)
		return attempt.Last == nil && attempt.Ended.After(compacted)
	})
	switch {
	// Clients may fill the database again before an observation has seen it without the alarm.
	case compacted.IsZero(), disarmed && len(full) > 0:
		compact(v, d, able, true, "etcd has raised NOSPACE; the older history goes")
	case len(fragmented) > 0:
		defragmentMember(v, d, slices.MinFunc(fragmented, leaderLast), "etcd has raised NOSPACE, and has been compacted")
	case len(full) > 0 && len(stillFull) == 0:
		d.block(cluster, reasonEtcdAlarm, "etcd refuses writes, having raised NOSPACE, and "+fsm.Names(full)+" cannot be defragmented", fixDownHosts)
	case len(full) > 0 && v.Etcd.Compaction.KeptRecent:
		compact(v, d, able, false, "etcd has raised NOSPACE, and the older history has not made room; the rest goes")
	case len(full) > 0:
		d.block(cluster, reasonEtcdAlarm, "etcd refuses writes, having raised NOSPACE, and live data still fills the quota",
			"raise quota-backend-bytes in etcd.args; or delete keys, then: reckon retry")
	case len(restarting) > 0:
		d.waitBehind(cluster, fsm.Names(restarting)+" to restart, before NOSPACE is cleared")
	case disarmed && len(outdated) > 0:
		d.block(cluster, reasonEtcdAlarm, "etcd refuses writes, and raises NOSPACE again for the old quota of "+fsm.Names(outdated)+", which is leaving and is not restarted",
			"fix what reckon status shows that it waits for, or put it back in the file")
	case disarmed && len(skipped) > 0:
		d.block(cluster, reasonEtcdAlarm, "etcd refuses writes, and raises NOSPACE again while "+fsm.Names(skipped)+" cannot be defragmented", fixDownHosts)
	default:
		d.start(fsm.Action{Verb: fsm.Disarm, Host: able[0].ID, Why: "every member has room again"})
	}
}

// defragmentMembers is never urgent, so it waits in silence for a time when every voter is up.
func defragmentMembers(v *view, d *decision) {
	if v.Paused || v.quorumTurn() != "" || !v.Etcd.Known() || len(v.membersWhere(func(h *fsm.Host) bool { return v.isUp(h) && v.canActOn(h) })) < v.Voters() {
		return
	}
	for _, h := range v.members {
		d.wakeAt(h.Member.Defragmented.Add(defragmentInterval))
	}
	due := v.membersWhere(func(h *fsm.Host) bool {
		return v.isUp(h) && len(h.Observation.Answer.Alarms) == 0 && v.worthDefragmenting(h)
	})
	if !v.nextWindow().IsZero() {
		// Only relief of a filling quota starts outside a window.
		due = fsm.Where(due, func(h *fsm.Host) bool { return h.Observation.Answer.Size > fsm.HalfQuota })
	}
	if len(due) > 0 {
		defragmentMember(v, d, slices.MinFunc(due, leaderLast), "much of its database is free room")
	}
}

// worthDefragmenting bears in mind that etcd writes to free room again. But the quota is on the file, and one that is close to it must not grow.
func (v *view) worthDefragmenting(h *fsm.Host) bool {
	answer, last := h.Observation.Answer, h.Member.Defragmented
	freed := last.Before(v.Etcd.Compaction.Time) && answer.Size > fsm.HalfQuota && answer.Size-answer.Used > answer.Size/3
	return answer.Fragmented && answer.Size > fsm.NearQuota || (answer.Fragmented || freed) && !v.before(last.Add(defragmentInterval))
}

func defragmentMember(v *view, d *decision, h *fsm.Host, why string) {
	if !v.canActOn(h) {
		return
	}
	if gate, shut := v.disruptionGate(h, v.otherVotersNeeded(), "defragment it"); !d.stoppedBy(shut) {
		d.start(fsm.Action{Verb: fsm.Defragment, Host: h.ID, Member: h.Member.ID, Gate: gate, Why: why + v.pauseNote()})
	}
}

// reportCorruption leaves the choice to a person: the member that differs may be the one that is right.
func reportCorruption(v *view, d *decision) {
	alarmed := v.membersWithAlarm(fsm.Corrupt)
	if len(alarmed) == 0 {
		return
	}
	const message = "etcd refuses reads and writes, having raised CORRUPT"
	switch ids := alarmed[0].Observation.Answer.Corrupt; {
	case len(ids) == 0 || ids[0] == 0 || len(ids) >= fsm.Quorum(v.Voters()):
		d.block(cluster, reasonEtcdAlarm, message+", and cannot tell which members are sound", v.restoreAdvice())
	case v.HostOf(ids[0]) == nil:
		d.block(cluster, reasonEtcdAlarm, message+" for member "+ids[0].String()+", which has been removed", "etcdctl alarm disarm")
	default:
		h := v.HostOf(ids[0])
		dir := v.DataDir(h)
		d.block(cluster, reasonEtcdAlarm, message+" for "+h.ID.Name,
			"to have it rejoin with a fresh copy of the data, on "+h.ID.Name+": mv "+dir+"/member "+dir+"/set-aside-corrupt && systemctl stop etcd; once it has been removed: etcdctl alarm disarm")
	}
}
