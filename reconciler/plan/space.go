package plan

import (
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
)

// defragmentRest keeps a database that grows back at once from costing a pause over and over.
const defragmentRest = 24 * time.Hour

// raised reports whether the host's member last knew of the alarm.
func raised(h *fsm.Host, alarm fsm.Alarm) bool {
	return h.Identified() && h.Sighting.Answer != nil && slices.Contains(h.Sighting.Answer.Alarms, alarm)
}

func (p *planner) alarmed(alarm fsm.Alarm) []*fsm.Host {
	return p.where(func(h *fsm.Host) bool { return p.Serving(h) && raised(h, alarm) })
}

// leaderLast returns the member to take next, so that leadership moves once.
func leaderLast(hosts []*fsm.Host) *fsm.Host {
	return slices.MinFunc(hosts, func(a, b *fsm.Host) int { return firstIf(!a.Leads(), !b.Leads()) })
}

// recoverSpace compacts, defragments and disarms, once. If that makes no room, it says so and stops.
func recoverSpace(p *planner) {
	alarmed := p.alarmed(fsm.NoSpace)
	if len(alarmed) == 0 || len(p.alarmed(fsm.Corrupt)) > 0 {
		return
	}
	able := filter(alarmed, func(h *fsm.Host) bool { return p.ready(h) && runsEtcdctl(h) })
	if len(able) == 0 {
		if p.calm() {
			p.block(cluster, reasonEtcdAlarm, "etcd refuses writes, having raised NOSPACE, and no member's host is fit to mend that from", "see the cluster's other blocks, or uncordon a member")
		}
		return
	}
	if !p.hasTurn(able[0]) {
		return
	}
	compacted := p.Etcd.Compacted
	owing := p.where(func(h *fsm.Host) bool { return p.Live(h) && p.cleared[h] && h.Member.Defragmented.Before(compacted) })
	unmended := p.where(func(h *fsm.Host) bool { return h.Member.ID != 0 && h.Member.Defragmented.Before(compacted) })
	full := p.where(func(h *fsm.Host) bool { return p.Serving(h) && h.Sighting.Answer.Full })
	// A look judges a database by the file's quota, and etcd by the one that it started with.
	outdated := p.where(func(h *fsm.Host) bool {
		return p.Serving(h) && h.Running() && (p.want(h) == nil || slices.Contains(p.outdatedParts(h), fsm.PartFlags))
	})
	restarting := filter(outdated, func(h *fsm.Host) bool { return !h.MemberDeparting() })
	disarmed := slices.ContainsFunc(p.members, func(h *fsm.Host) bool {
		attempt := p.Attempt(h.ID, fsm.Disarm)
		return attempt.Last == nil && attempt.Ended.After(compacted)
	})
	switch {
	// Clients may fill the database again before a look has seen it without the alarm.
	case compacted.IsZero(), disarmed && len(full) > 0:
		p.start(fsm.Action{Verb: fsm.Compact, Host: able[0].ID, Why: "etcd has raised NOSPACE"})
	case len(owing) > 0:
		p.defragment(leaderLast(owing), "etcd has raised NOSPACE, and has been compacted")
	case len(full) > 0:
		p.block(cluster, reasonEtcdAlarm, "etcd refuses writes, having raised NOSPACE, and live data still fills the quota",
			"raise quota-backend-bytes in etcd.args; or delete keys, then: reckon retry")
	case len(restarting) > 0:
		p.queue(cluster, names(restarting)+" to restart, before NOSPACE is cleared")
	case disarmed && len(outdated) > 0:
		p.block(cluster, reasonEtcdAlarm, "etcd refuses writes, and raises NOSPACE again for the old quota of "+names(outdated)+", which is leaving and is not restarted",
			"see what keeps that from leaving, or put it back in the file")
	case disarmed && len(unmended) > 0:
		p.block(cluster, reasonEtcdAlarm, "etcd refuses writes, and raises NOSPACE again while "+names(unmended)+" cannot be defragmented", "bring that back, or uncordon it")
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
		return p.up(h) && h.Sighting.Answer.Fragmented && len(h.Sighting.Answer.Alarms) == 0 && !p.before(h.Member.Defragmented.Add(defragmentRest))
	})
	if len(worthIt) > 0 {
		p.defragment(leaderLast(worthIt), "much of its database is free room")
	}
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
	switch ids := alarmed[0].Sighting.Answer.Corrupt; {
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
