package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon/reckon/fsm"
)

// haltIfSuperseded stops everything if another log has acted on this cluster
// since this one did: all that this log believes may be out of date.
func haltIfSuperseded(p *planner) bool {
	for _, h := range filter(p.Hosts, (*fsm.Host).Identified) {
		switch {
		case h.Ahead:
			p.block(cluster, reasonLogBehind,
				h.ID.Name+" has seen actions that this log does not hold, so this state folder is an old copy",
				"use the state folder that acted last; if that is lost: reckon adopt -f FILE")
		case p.ClaimedByOther(h) && h.Member.ID != 0 && p.DataOn(h) == fsm.OwnData:
			p.blockOnClaim(h)
		}
	}
	return len(p.plan.Blocks) > 0
}

// checkHosts clears the hosts that may be acted on, and reports every finding about the others.
func checkHosts(p *planner) {
	for _, h := range p.Hosts {
		if h.NeedsObservation() && h.Busy == 0 {
			p.wait(h.ID, "a look at the host")
		}
		if p.downForReboot(h) || p.awayAfterTask(h) {
			p.watch(h, "its reboot")
			continue
		}
		if h.Maintenance == fsm.Drained && !h.Departing() {
			p.leaveInMaintenance(h)
			continue
		}
		first := len(p.plan.Blocks)
		passes := func(check func(*fsm.Host)) bool {
			before := len(p.plan.Blocks)
			check(h)
			return len(p.plan.Blocks) == before
		}
		if p.checkHost(h) && passes(p.checkSystem) {
			// What speaks against one of its machines leaves the other to be repaired.
			p.cleared[h] = p.HasMember(h) && (!h.Member.Wanted && !p.InCluster(h) || passes(p.checkMember))
			p.nodeCleared[h] = h.HasNode() && (!h.Node.Wanted || passes(p.checkNode))
			p.holdForTasks(h, first)
		} else if p.movedAheadOfMember(h) && passes(p.checkSystem) {
			p.nodeCleared[h] = passes(p.checkNode)
		}
		// Nobody need repair a host that the cluster can do without, or one whose fault may be over.
		if !h.Wanted && !p.kept(h) || h.NeedsObservation() {
			p.plan.Blocks, p.blocked[h.ID] = p.plan.Blocks[:first], nil
		}
	}
}

// movedAheadOfMember reports whether a control plane has moved to a new address, while its machine is still a
// member under the old. That member leaves only once this API server knows another, so the node cannot wait for it.
func (p *planner) movedAheadOfMember(h *fsm.Host) bool {
	if h.NodeDeparting() || !h.ServesAPI() || p.ClaimedByOther(h) || len(p.blocked[h.ID]) > 0 {
		return false
	}
	twins := p.Twins(h)
	return len(twins) == 1 && p.InCluster(twins[0]) && p.idle(twins[0])
}

// leaveInMaintenance lets a drained host be, and says so where the cluster waits for it.
func (p *planner) leaveInMaintenance(h *fsm.Host) {
	switch fix := "reckon uncordon " + h.ID.Name; {
	case h.Member.Wanted && !h.Member.Voter, h.Node.Wanted && !h.Node.Started:
		p.block(h.ID, reasonInMaintenance, "it has yet to join, and is in maintenance", fix)
	case h.Member.GivenUp:
		p.block(h.ID, reasonInMaintenance, "its data has been given up, and it is in maintenance", fix)
	case h.Node.Wanted && h.HasControlPlane() != h.WantsControlPlane():
		p.block(h.ID, reasonInMaintenance, "its roles have changed, and it is in maintenance", fix)
	case h.Member.Wanted && !p.anyServing():
		p.block(h.ID, reasonInMaintenance, "no member is seen serving, and it is in maintenance", fix)
	case h.Member.Wanted && !slices.ContainsFunc(p.members, p.stays) && slices.ContainsFunc(p.where(p.InCluster), (*fsm.Host).MemberDeparting):
		p.block(h.ID, reasonInMaintenance, "it is to take over from a member that leaves, and is in maintenance", fix)
	case h.WantsControlPlane() && !slices.ContainsFunc(p.controlPlanes, (*fsm.Host).ServesAPI):
		p.block(h.ID, reasonInMaintenance, "no API server is seen serving, and it is in maintenance", fix)
	default:
		p.explained[h.ID] = true
	}
}

// checkHost reports whether the last observation found the host that is meant, and free for us to use.
func (p *planner) checkHost(h *fsm.Host) bool {
	switch {
	case h.Failure != nil:
		p.block(h.ID, reason(h.Failure.Reason), h.Failure.Message, h.Failure.Fix)
	case h.Observation == nil:
	case h.Impostor():
		p.block(h.ID, reasonMachineChanged,
			fmt.Sprintf("its machine id changed (was %s, is %s)", h.MachineID, h.Observation.MachineID),
			"if it was reinstalled: reckon trust "+h.ID.Name)
	case p.ClaimedByOther(h):
		p.blockOnClaim(h)
	case h.Condemned:
	default:
		return p.checkTwins(h)
	}
	return false
}

func (p *planner) blockOnClaim(h *fsm.Host) {
	claim, fix := h.Observation.Claim, "manage it from that state folder, or free it there with reckon destroy"
	if claim.Cluster == p.Cluster {
		fix = "manage it from that state folder; if that is lost or given up: reckon adopt -f FILE"
	}
	p.block(h.ID, reasonClaimedByOther, fmt.Sprintf("it is held by cluster %q of %s (log %s)", claim.Cluster, claim.Holder, claim.Log), fix)
}

// checkTwins keeps one machine from becoming two members.
func (p *planner) checkTwins(h *fsm.Host) bool {
	twins := p.Twins(h)
	if p.InCluster(h) || len(twins) == 0 || h.Node.Listed && !slices.ContainsFunc(twins, p.InCluster) {
		return true
	}
	switch twin := twins[0]; {
	case !h.Wanted:
	case twin.Wanted:
		p.block(h.ID, reasonDuplicateMachineID,
			fmt.Sprintf("it has the same machine id as %s (%s)", twin.ID.Name, h.MachineID),
			"if they are one host, drop one name; if one is a clone, give it a new /etc/machine-id")
	default:
		p.queue(h.ID, fmt.Sprintf("%s at %s to leave, which is the same host", twin.ID.Name, twin.ID.Address))
	}
	return false
}

func (p *planner) checkSystem(h *fsm.Host) {
	seen, found := h.Observation, h.Observation.Preflight
	switch {
	case found.NoSystemd:
		p.block(h.ID, reasonUnsupportedHost, "it does not run systemd", "use a Linux host with systemd")
	case seen.MachineID == "":
		p.block(h.ID, reasonUnsupportedHost, "it has no /etc/machine-id", "run systemd-machine-id-setup on it")
	case seen.Arch != "amd64" && seen.Arch != "arm64":
		p.block(h.ID, reasonUnsupportedHost, "its architecture is "+seen.Arch, "use an amd64 or arm64 host")
	}
	if len(found.MissingTools) > 0 {
		p.block(h.ID, reasonMissingTools, "it lacks "+strings.Join(found.MissingTools, ", "), "install the packages in brackets")
	}
}

func (p *planner) checkMember(h *fsm.Host) {
	found := h.Observation.Preflight
	p.checkPorts(h, found.BusyPorts)
	// These are reasons not to join, and no reason to leave a member unrepaired or a restore half done.
	if restoring := p.Restore != nil && p.Restore.Committed && p.IsFounder(h); p.DataOn(h) != fsm.OwnData && !restoring {
		if found.LowDisk {
			p.block(h.ID, reasonLowDisk, "the filesystem of "+p.DataDir(h)+" has less than 1 GiB free", "make room there")
		}
		p.checkClock(h)
		if found.LacksAddress {
			p.blockOnAddress(h)
		}
	}
	p.checkData(h)
}

func (p *planner) checkPorts(h *fsm.Host, busy []int) {
	var ports []string
	for _, port := range busy {
		ports = append(ports, strconv.Itoa(port))
	}
	if len(ports) > 0 {
		p.block(h.ID, reasonPortBusy, "another program listens on port "+strings.Join(ports, " and "),
			"stop that program (ss -ltnp on the host names it)")
	}
}

func (p *planner) checkClock(h *fsm.Host) {
	if minutes := h.Observation.Preflight.ClockMinutes; minutes != 0 {
		direction := "ahead of"
		if minutes < 0 {
			minutes, direction = -minutes, "behind"
		}
		p.block(h.ID, reasonClockSkew,
			fmt.Sprintf("its clock is %d minutes %s this machine's, so certificates would not hold", minutes, direction),
			"set the clock that is wrong (timedatectl set-ntp true)")
	}
}

func (p *planner) blockOnAddress(h *fsm.Host) {
	p.block(h.ID, reasonAddressMissing, "it does not have, or cannot resolve, the address "+h.ID.Address,
		"set the node's internalAddress to one that the host has")
}

func (p *planner) checkData(h *fsm.Host) {
	seen, dir := h.Observation, p.DataDir(h)
	const fix = "reckon touches only what it made: move that out of the way, or use another host"
	moveAway := "to have it join afresh, " + p.joinAfresh(h)
	switch status := p.DataOn(h); {
	case status == fsm.HiddenData:
		p.block(h.ID, reasonFilesystemChanged,
			fmt.Sprintf("%s is empty and lies on %s, not on %s where the member's data was", dir, seen.Filesystem, h.Member.Filesystem),
			"mount the volume; if it is gone for good: reckon trust "+h.ID.Name)
	case h.Member.Touched && (p.Restore != nil || p.Etcd.Awaited):
		// Whatever lies there is about to be set aside.
	case status == fsm.ForeignData && seen.Data.Member == 0:
		p.block(h.ID, reasonForeignEtcd, "the write-ahead log in "+dir+" is unreadable", moveAway)
	case status == fsm.ForeignData:
		message := fmt.Sprintf("%s holds the data of member %s of etcd cluster %s", dir, seen.Data.Member, seen.Data.Cluster)
		if p.InCluster(h) {
			p.block(h.ID, reasonForeignEtcd, message+", not its own, as after a restore by hand or a copy from another host", moveAway)
		} else {
			p.block(h.ID, reasonForeignEtcd, message, fix+adoptionHint(!p.Etcd.Formed()))
		}
	case h.Member.Touched || status != fsm.NoData:
	case seen.HasUnit:
		p.block(h.ID, reasonForeignEtcd, "it already has an etcd unit", fix+adoptionHint(!p.Etcd.Formed()))
	case seen.Files[fsm.FileCA] != "" || seen.Files[fsm.FileCAKey] != "":
		p.block(h.ID, reasonForeignEtcd, "it already has a CA in /etc/etcd/pki", fix)
	case seen.Preflight.Occupied:
		p.block(h.ID, reasonForeignEtcd, dir+" is not empty", fix)
	}
}

// mayTouch reports whether the host may get its first action. Before a cluster
// exists none does until all of its core have passed preflight, so that a mistake
// in the file or on one of those hosts leaves every host as it was.
func (p *planner) mayTouch(h *fsm.Host) bool {
	unfit := func(other *fsm.Host) bool { return !p.cleared[other] || p.want(other) == nil }
	if p.spec.Etcd.External != nil {
		unfit = func(other *fsm.Host) bool { return !p.nodeCleared[other] || p.nodeWant(other) == nil }
	}
	return p.mayTouchUnless(h, unfit, func(*fsm.Host) bool { return true })
}

// mayTouchUnless is given what makes a host of the core unfit, and which of them are about to be claimed.
func (p *planner) mayTouchUnless(h *fsm.Host, unfit, claimable func(*fsm.Host) bool) bool {
	if h.Touched() || p.Etcd.Founding != nil || p.Restore != nil {
		return true
	}
	core := p.wanted()
	if p.spec.Etcd.External != nil {
		core = filter(p.controlPlanes, (*fsm.Host).WantsControlPlane)
		if slices.ContainsFunc(p.nodes, func(other *fsm.Host) bool { return other.Node.Listed }) {
			return true
		}
	}
	if len(core) == 0 || slices.ContainsFunc(core, func(other *fsm.Host) bool { return unfit(other) || !other.Touched() && !other.Known() }) {
		p.queue(h.ID, "every host to pass preflight")
		return false
	}
	// Two daemons that are given the same bare hosts agree on which to claim
	// first, so one gets them all where each might have got some.
	first := slices.MinFunc(core, func(a, b *fsm.Host) int { return strings.Compare(a.MachineID, b.MachineID) })
	if h != first && first.Observation.Claim == nil && claimable(first) {
		p.queue(h.ID, first.ID.Name+" to be claimed")
		return false
	}
	return true
}
