package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
)

// defragmentRest keeps a database that grows back at once from costing a pause over and over.
const defragmentRest = 24 * time.Hour

// growing reports whether a member has used up a third of the room that it had. Only a compaction tells history from
// live data, so it takes this much to ask for another, and live data costs no more than a handful.
func growing(h *fsm.Host) bool {
	return h.Member.LeastUsed != 0 && h.Observation.Answer.Used >= h.Member.LeastUsed.Towards(3)
}

// crowded returns the members that are worth a compaction.
func (p *planner) crowded() []*fsm.Host {
	return p.where(func(h *fsm.Host) bool {
		return p.Serving(h) && h.Observation.Answer.Used > p.CompactsAbove() && (p.Etcd.Compaction.Time.IsZero() || growing(h))
	})
}

// historyAtStake is for a cluster that reckon has so far compacted only on NOSPACE.
func historyAtStake(p *planner) (what string, known bool) {
	if len(p.crowded()) > 0 {
		return fmt.Sprintf("the history, whose older half would go, since the database is over %d%% of its quota. "+
			"If the database keeps growing and is over %d%%, that half goes without approval", p.CompactsAbove(), fsm.MostOfQuota), true
	}
	if p.spec.Etcd.External != nil {
		return "", p.Kubernetes.Keys != nil
	}
	return "", slices.ContainsFunc(p.members, p.Serving) && !slices.ContainsFunc(p.members, (*fsm.Host).NeedsObservation)
}

// compactHistory makes room before any write is refused. It disturbs no member, so it takes only a majority, and waits in silence.
func compactHistory(p *planner) {
	crowded := filter(p.crowded(), (*fsm.Host).Known)
	if !p.Defaults[fsm.DefaultCompaction] {
		// NOSPACE would cost it its history as well.
		crowded = filter(crowded, func(h *fsm.Host) bool { return h.Observation.Answer.Used > fsm.MostOfQuota && growing(h) })
	}
	if len(crowded) == 0 || p.Paused || p.turn != "" || !p.Etcd.Known() || p.Alarmed(fsm.NoSpace) || p.Alarmed(fsm.Corrupt) ||
		p.Revision.Tentative && p.before(p.Revision.Since.Add(tentativeDelay)) {
		return
	}
	if able := p.where(func(h *fsm.Host) bool { return p.Serving(h) && p.ready(h) && runsEtcdctl(h) }); len(able) > 0 {
		p.compact(able, true, fmt.Sprintf("%s uses %d%% of its quota; the older history goes", crowded[0].ID.Name, crowded[0].Observation.Answer.Used))
	}
}

// compact runs on whichever of the hosts has failed at it least, once a majority has confirmed the history that it is to cut short.
func (p *planner) compact(on []*fsm.Host, keepRecent bool, why string) {
	h := slices.MinFunc(on, func(a, b *fsm.Host) int {
		return cmp.Compare(p.Attempt(a.ID, fsm.Compact).Failures, p.Attempt(b.ID, fsm.Compact).Failures)
	})
	gate := &fsm.Gate{OtherVoters: ids(p.where(p.Serving)), Need: fsm.Quorum(p.Voters())}
	if len(gate.OtherVoters) >= gate.Need {
		p.start(fsm.Action{Verb: fsm.Compact, Host: h.ID, Gate: gate, KeepRecent: keepRecent, KeepFrom: p.Etcd.Compaction.Revision, Why: why})
	}
}

// raised reports whether the host's member last knew of the alarm.
func raised(h *fsm.Host, alarm fsm.Alarm) bool {
	return h.Identified() && h.Observation.Answer != nil && slices.Contains(h.Observation.Answer.Alarms, alarm)
}

func (p *planner) alarmed(alarm fsm.Alarm) []*fsm.Host {
	return p.where(func(h *fsm.Host) bool { return p.Serving(h) && raised(h, alarm) })
}

// leaderLast returns the member to take next, so that leadership moves once.
func leaderLast(hosts []*fsm.Host) *fsm.Host {
	return slices.MinFunc(hosts, func(a, b *fsm.Host) int { return firstIf(!a.Leads(), !b.Leads()) })
}

// recoverSpace compacts, defragments and disarms. The recent history goes only if that has made no room. If there is still none, it says so and stops.
func recoverSpace(p *planner) {
	alarmed := p.alarmed(fsm.NoSpace)
	if len(alarmed) == 0 || len(p.alarmed(fsm.Corrupt)) > 0 {
		return
	}
	able := filter(alarmed, func(h *fsm.Host) bool { return p.ready(h) && runsEtcdctl(h) })
	if len(able) == 0 || len(p.where(p.Serving)) < fsm.Quorum(p.Voters()) {
		if p.calm() && !slices.ContainsFunc(alarmed, func(h *fsm.Host) bool { return p.taken[h.ID] }) {
			p.block(cluster, reasonEtcdAlarm, "etcd refuses writes, having raised NOSPACE, and too few members' hosts are fit to mend that from", "see the cluster's other blocks, or uncordon a member")
		}
		return
	}
	if !p.hasTurn(able[0]) {
		return
	}
	compacted := p.Etcd.Compacted
	owing := p.where(func(h *fsm.Host) bool { return p.Live(h) && p.cleared[h] && h.Member.Defragmented.Before(compacted) })
	unrepaired := p.where(func(h *fsm.Host) bool { return h.Member.ID != 0 && h.Member.Defragmented.Before(compacted) })
	full := p.where(func(h *fsm.Host) bool { return p.Serving(h) && h.Observation.Answer.Full })
	// An observation judges a database by the file's quota, and etcd by the one that it started with.
	outdated := p.where(func(h *fsm.Host) bool {
		return p.Serving(h) && h.Running() && (p.want(h) == nil || slices.Contains(p.outdatedFiles(h), fsm.FileFlags))
	})
	restarting := filter(outdated, func(h *fsm.Host) bool { return !h.MemberDeparting() })
	disarmed := slices.ContainsFunc(p.members, func(h *fsm.Host) bool {
		attempt := p.Attempt(h.ID, fsm.Disarm)
		return attempt.Last == nil && attempt.Ended.After(compacted)
	})
	switch {
	// Clients may fill the database again before an observation has seen it without the alarm.
	case compacted.IsZero(), disarmed && len(full) > 0:
		p.compact(able, true, "etcd has raised NOSPACE; the older history goes")
	case len(owing) > 0:
		p.defragment(leaderLast(owing), "etcd has raised NOSPACE, and has been compacted")
	case len(full) > 0 && p.Etcd.Compaction.KeptRecent:
		p.compact(able, false, "etcd has raised NOSPACE, and the older history has not made room; the rest goes")
	case len(full) > 0:
		p.block(cluster, reasonEtcdAlarm, "etcd refuses writes, having raised NOSPACE, and live data still fills the quota",
			"raise quota-backend-bytes in etcd.args; or delete keys, then: reckon retry")
	case len(restarting) > 0:
		p.queue(cluster, names(restarting)+" to restart, before NOSPACE is cleared")
	case disarmed && len(outdated) > 0:
		p.block(cluster, reasonEtcdAlarm, "etcd refuses writes, and raises NOSPACE again for the old quota of "+names(outdated)+", which is leaving and is not restarted",
			"see what keeps that from leaving, or put it back in the file")
	case disarmed && len(unrepaired) > 0:
		p.block(cluster, reasonEtcdAlarm, "etcd refuses writes, and raises NOSPACE again while "+names(unrepaired)+" cannot be defragmented", "bring that back, or uncordon it")
	default:
		p.start(fsm.Action{Verb: fsm.Disarm, Host: able[0].ID, Why: "every member has room again"})
	}
}

// defragmentMembers is never urgent, so it waits in silence for a time when every voter is up.
func defragmentMembers(p *planner) {
	if p.Paused || p.turn != "" || !p.Etcd.Known() || len(p.where(func(h *fsm.Host) bool { return p.up(h) && p.ready(h) })) < p.Voters() {
		return
	}
	worthIt := p.where(func(h *fsm.Host) bool {
		return p.up(h) && len(h.Observation.Answer.Alarms) == 0 && p.worthDefragmenting(h)
	})
	if len(worthIt) > 0 {
		p.defragment(leaderLast(worthIt), "much of its database is free room")
	}
}

// worthDefragmenting bears in mind that etcd writes to free room again. But the quota is on the file, and one that is close to it must not grow.
func (p *planner) worthDefragmenting(h *fsm.Host) bool {
	answer, last := h.Observation.Answer, h.Member.Defragmented
	freed := last.Before(p.Etcd.Compaction.Time) && answer.Size > fsm.HalfQuota && answer.Size-answer.Used > answer.Size/3
	return answer.Fragmented && answer.Size > fsm.NearQuota || (answer.Fragmented || freed) && !p.before(last.Add(defragmentRest))
}

func (p *planner) defragment(h *fsm.Host, why string) {
	if !p.ready(h) {
		return
	}
	if gate := p.disruptionGate(h, p.restOfQuorum(), "defragment it"); gate != nil {
		p.start(fsm.Action{Verb: fsm.Defragment, Host: h.ID, Member: h.Member.ID, Gate: gate, Why: why + p.pauseNote()})
	}
}

// reportCorruption leaves the choice to a person: the member that differs may be the one that is right.
func (p *planner) reportCorruption() {
	alarmed := p.alarmed(fsm.Corrupt)
	if len(alarmed) == 0 {
		return
	}
	const message = "etcd refuses reads and writes, having raised CORRUPT"
	switch ids := alarmed[0].Observation.Answer.Corrupt; {
	case len(ids) == 0 || ids[0] == 0 || len(ids) >= fsm.Quorum(p.Voters()):
		p.block(cluster, reasonEtcdAlarm, message+", and cannot tell which members are sound", p.restoreAdvice())
	case p.HostOf(ids[0]) == nil:
		p.block(cluster, reasonEtcdAlarm, message+" for member "+ids[0].String()+", which has been removed", "etcdctl alarm disarm")
	default:
		h := p.HostOf(ids[0])
		dir := p.DataDir(h)
		p.block(cluster, reasonEtcdAlarm, message+" for "+h.ID.Name,
			"to have it join afresh, on "+h.ID.Name+": mv "+dir+"/member "+dir+"/set-aside-corrupt && systemctl stop etcd; once it has been removed: etcdctl alarm disarm")
	}
}
