package plan

import (
	"slices"

	"github.com/reckon/reckon/fsm"
)

func awaitRestore(p *planner) {
	p.block(cluster, reasonRestoreNeeded, "etcd's data lies in a snapshot alone, and an empty cluster is never founded in its place", "reckon restore")
}

func (p *planner) hostsOf(list []fsm.HostID) []*fsm.Host {
	return filter(p.Hosts, func(h *fsm.Host) bool { return slices.Contains(list, h.ID) })
}

func (p *planner) prepared(h *fsm.Host) bool {
	return h.Observation != nil && h.Observation.Prepared == p.Restore.Founding.Token
}

// prepareRestore has each member's own etcdutl check the snapshot and make data of it.
func prepareRestore(p *planner) {
	for _, h := range p.hostsOf(p.Restore.Founding.Founders) {
		switch {
		case p.Etcd.Formed() && p.Restore.Committed, !p.ready(h) || p.prepared(h) || p.Restore.Committed && (h.Member.HadData || p.DataOn(h) == fsm.OwnData):
		case h.Observation.ClaimsMember() && h.Observation.HasSetup() && h.Observation.Files[fsm.FileEtcdutl] == p.want(h)[fsm.FileEtcdutl]:
			p.start(fsm.Action{Verb: fsm.PrepareRestore, Host: h.ID, Why: "it is to hold " + p.Restore.Snapshot})
		case p.want(h) != nil && h.Observation.ClaimsMember():
			parts := filter(p.wrongFiles(h), func(part fsm.ManagedFile) bool { return part == fsm.FileEtcdutl || h.Observation.Files[part] == "" })
			p.start(fsm.Action{Verb: fsm.Install, Host: h.ID, Files: parts, Release: p.release(h), Why: "missing or changed: " + join(parts)})
		default:
			p.queue(h.ID, "etcd's release and the CA")
		}
	}
}

// commitRestore is the point of no return. Every host that must stop is within reach then.
func commitRestore(p *planner) {
	if p.Restore.Committed {
		return
	}
	unready := filter(p.hostsOf(p.Restore.Stopping), func(h *fsm.Host) bool {
		founder := slices.Contains(p.Restore.Founding.Founders, h.ID)
		if h.Maintenance == fsm.Drained && !h.Departing() {
			p.block(h.ID, reasonInMaintenance, "it is to be restored, and is in maintenance", "reckon uncordon "+h.ID.Name)
		} else if h.Failure != nil && !h.Wanted {
			p.block(h.ID, reason(h.Failure.Reason), h.Failure.Message, h.Failure.Fix)
		} else if h.Impostor() && !h.Wanted {
			p.block(cluster, reasonRestoreNeeded, h.ID.Name+" is to be stopped first, and another machine has its address", "run reckon restore again, with --off "+h.ID.Name)
		}
		return !h.Known() || !p.idle(h) || founder && (!p.cleared[h] || !p.prepared(h))
	})
	givers := p.where(func(h *fsm.Host) bool { return p.ready(h) && p.Serving(h) && p.Attempt(h.ID, fsm.Snapshot).Last == nil })
	switch {
	case len(unready) > 0:
		p.queue(cluster, names(unready)+" to be ready for the restore, which has stopped nothing yet")
	case slices.ContainsFunc(p.Open, func(open fsm.OpenAction) bool { return open.Verb != fsm.Backup }):
		p.queue(cluster, "the actions under way to end")
	case !p.Restore.Saved && len(givers) > 0:
		p.start(fsm.Action{Verb: fsm.Snapshot, Host: givers[0].ID, Why: "etcd's data is about to be replaced"})
	default:
		p.start(fsm.Action{Verb: fsm.CommitRestore, Why: "every member's new data is in place; from here on, etcd and the API are down until it is in use"})
	}
}

// holdsOldData reports whether the host was last seen with a member that is not the restored one.
func (p *planner) holdsOldData(h *fsm.Host) bool {
	if !h.Member.Touched || h.Observation == nil {
		return false
	}
	// One that this restore has started is not old, though its data folder may have been emptied under it.
	restored := p.DataOn(h) == fsm.OwnData || p.DataOn(h) == fsm.NoData && h.Observation.Born == p.Restore.Founding.Token
	return p.DataOn(h) == fsm.RetiredData || h.Running() && !restored
}

// stopForRestore stops the API servers and then etcd, so that nothing acts on a cache of what is undone.
func stopForRestore(p *planner) {
	if !p.Restore.Committed {
		return
	}
	haltStrayControlPlanes(p)
	astray := filter(p.hostsOf(p.Restore.Stopping), func(h *fsm.Host) bool { return h.Node.Astray })
	for _, h := range p.where(p.holdsOldData) {
		switch {
		case !h.Known() || !p.idle(h) || p.ClaimedByOther(h) || !h.Observation.ClaimsMember():
		case !p.IsFounder(h) && slices.ContainsFunc(p.Twins(h), p.IsFounder):
			// An edit has given a restored member's machine another name or address, and the data there is that member's.
		case len(astray) > 0:
			p.queue(h.ID, "the control plane of "+names(astray)+" to stop")
		default:
			p.start(fsm.Action{Verb: fsm.SetAside, Host: h.ID, Why: "it holds data from before the restore"})
		}
	}
}

// restoreMembers starts none while an old member or API server may still be serving.
func restoreMembers(p *planner) {
	if !p.Restore.Committed || p.Etcd.Formed() {
		return
	}
	// One that was vouched to be off, and is back, is stopped like the others.
	back := filter(p.hostsOf(p.Restore.Returned), func(h *fsm.Host) bool {
		return h.Observation != nil && h.Observation.Claim != nil && !p.ClaimedByOther(h) && len(p.Twins(h)) == 0
	})
	// So is one that an edit has given another name since.
	renamed := p.where(func(h *fsm.Host) bool {
		return h.Identified() && h.Running() && h.Observation.ClaimsMember() && !p.ClaimedByOther(h) && len(p.Twins(h)) == 0 &&
			!slices.Contains(p.Restore.Stopping, h.ID) && !slices.Contains(back, h)
	})
	running := filter(slices.Concat(p.hostsOf(p.Restore.Stopping), back, renamed), func(h *fsm.Host) bool { return h.Node.Astray || p.holdsOldData(h) || h.NeedsObservation() })
	for _, h := range running {
		if !h.Identified() && !h.NeedsObservation() {
			p.block(cluster, reasonRestoreNeeded, h.ID.Name+" has gone out of reach, and may still be serving what is undone", "bring it back; or power it off, and run reckon restore again")
		}
	}
	for _, h := range p.hostsOf(p.Restore.Founding.Founders) {
		switch {
		case !p.ready(h) || p.holdsOldData(h):
		case len(running) > 0:
			p.queue(h.ID, names(running)+" to stop")
		case !h.MemberDeparting() && !h.Running() && !p.installed(h):
			p.queue(h.ID, "etcd to be installed")
		case p.empty(h) && !p.prepared(h) && !h.Member.HadData:
			p.queue(h.ID, "its data to be made of the snapshot")
		case p.empty(h) && !h.Member.HadData:
			p.start(fsm.Action{Verb: fsm.Restore, Host: h.ID, Why: "every old member has stopped"})
		case p.DataOn(h) == fsm.OwnData && !h.Running() && h.Observation.Stability == fsm.Steady:
			p.start(fsm.Action{Verb: fsm.Start, Host: h.ID, Why: "etcd is not running"})
		case !h.Running() && p.lackedData(h):
			p.block(h.ID, reasonDataLost, "the data that was restored on it is gone", "if the others do not make a quorum without it, run reckon restore again")
		case p.recovering(h):
			p.wait(h.ID, "etcd to serve")
		default:
			p.block(h.ID, reasonMemberDown, "it is restored, and does not serve: "+p.diagnosis(h),
				"check that the members reach each other on port "+fsm.PeerPort+"; if too many are lost, run reckon restore again")
		}
	}
}

// finishRestore hands back to the ordinary rules, which start the control planes and bring in the other members.
func finishRestore(p *planner) {
	if p.Restore.Committed && p.Etcd.Formed() && !p.isOpen(fsm.FinishRestore) {
		p.start(fsm.Action{Verb: fsm.FinishRestore, Why: "the restored members have a quorum"})
	}
}

// haltStrayControlPlanes also catches one that was off during a restore, as soon as it is back.
func haltStrayControlPlanes(p *planner) {
	// One that started afresh before a member that was given up has stopped would read that member's data again.
	lingering := p.Restore == nil && p.isOpen(fsm.SetAside) || slices.ContainsFunc(p.members, func(h *fsm.Host) bool { return h.Member.GivenUp && h.NeedsObservation() })
	for _, h := range p.nodes {
		switch {
		case !h.Node.Astray || !h.Known() || !p.idle(h) || h.Condemned || p.ClaimedByOther(h) || !h.Observation.ClaimsNode():
		case lingering:
			p.queue(h.ID, "the data that was given up to be set aside")
		default:
			p.start(withDuplicates(h, fsm.Action{Verb: fsm.Halt, Host: h.ID, Why: "its control plane may have cached what etcd no longer holds"}, fsm.ControlPlane))
		}
	}
}

// restartOutlivedKubelets needs no gate: their pods keep running, and until then they act on what is undone.
func restartOutlivedKubelets(p *planner) {
	for _, h := range p.nodes {
		switch {
		case !h.Node.Outlived || !h.Node.Started || !p.nodeInstalled(h):
		case !slices.ContainsFunc(p.controlPlanes, (*fsm.Host).ServesAPI):
			p.queue(h.ID, "an API server")
		default:
			p.start(fsm.Action{Verb: fsm.StartNode, Host: h.ID, Services: []fsm.Service{fsm.Kubelet}, Why: "its kubelet may have cached what etcd no longer holds"})
		}
	}
}

func sweepNodes(p *planner) {
	if through := p.apiServers(nil); p.Kubernetes.Unswept && len(through) > 0 && !p.isOpen(fsm.Sweep) {
		p.start(fsm.Action{Verb: fsm.Sweep, Through: through, Why: "the snapshot may hold Nodes that are gone"})
	}
}

// restoreAdvice offers the data of the members that are left, which may be newer than any backup.
func (p *planner) restoreAdvice() string {
	if survivors := filter(Survivors(p.State), func(h *fsm.Host) bool { return !h.Observation.Damaged }); len(survivors) > 0 && len(p.alarmed(fsm.Corrupt)) == 0 {
		return "reckon restore survivor goes on from the newest data on " + names(survivors) + ", and reckon restore latest from the last backup"
	}
	return "reckon restore latest goes on from the last backup"
}
