package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon/reckon/fsm"
)

// checkNotSuperseded stops everything if another log has acted on this cluster
// since this one did: all that this log believes may be out of date.
func (v *view) checkNotSuperseded() (found *obstacle) {
	for _, h := range fsm.Where(v.Hosts, (*fsm.Host).Identified) {
		switch {
		case h.Ahead:
			found = found.and(blocked(cluster, reasonLogBehind,
				h.ID.Name+" has seen actions that this log does not hold, so this state folder is an old copy",
				"use the state folder that acted last; if that is lost: reckon adopt -f FILE"))
		case v.ClaimedByOther(h) && h.Member.ID != 0 && v.DataOn(h) == fsm.OwnData:
			found = found.and(claimedByOther(v.State, h))
		}
	}
	return found
}

// checkHosts reports what prevents actions on each host.
func checkHosts(v *view, d *decision) {
	for _, h := range v.Hosts {
		if h.NeedsObservation() && h.Busy == 0 {
			d.wait(h.ID, "the host to be observed")
		}
		switch {
		case v.mayBeRebooting(h):
			d.watch(h, "its reboot")
		case restsInMaintenance(h):
			d.record(v.checkNotNeeded(h))
			d.explained[h.ID] = true
		default:
			p := v.preflightOf(h)
			if d.record(p.found); p.silenced {
				d.explained[h.ID] = true
			}
		}
	}
}

func (v *view) mayBeRebooting(h *fsm.Host) bool { return v.downForReboot(h) || v.awayAfterTask(h) }

// preflight is the verdict on one host's last observation. It does not depend on what the rules decide.
type preflight struct {
	*view
	// member and node say that nothing prevents actions on that machine of the host.
	member, node bool
	// tasks says that tasks may run on it, and beforeInstall that some must before anything is installed.
	tasks, beforeInstall bool
	found                *obstacle
	// silenced says that blocks were found, which nobody need act on.
	silenced bool
}

func (v *view) passedMemberPreflight(h *fsm.Host) bool { return v.preflightOf(h).member }

func (v *view) passedNodePreflight(h *fsm.Host) bool { return v.preflightOf(h).node }

func (v *view) preflightOf(h *fsm.Host) *preflight {
	p := v.preflights[h]
	if p == nil {
		p = &preflight{view: v}
		p.run(h)
		v.preflights[h] = p
	}
	return p
}

func (p *preflight) run(h *fsm.Host) {
	if p.mayBeRebooting(h) || restsInMaintenance(h) {
		return
	}
	p.found = checkIdentity(p.State, h)
	usable := p.found == nil && h.Observation != nil && !h.MustClean
	if usable {
		p.found = p.checkTwins(h)
	}
	if usable && p.found == nil && p.passes(h, p.checkSystem) {
		// A finding about one of its machines leaves the other to be repaired.
		p.member = p.HasMember(h) && (!h.Member.Wanted && !p.InCluster(h) || p.passes(h, p.checkMember))
		p.node = h.HasNode() && (!h.Node.Wanted || p.passes(h, p.checkNode))
		p.holdForTasks(h)
	} else if len(p.blocks()) == 0 && p.movedAheadOfMember(h) && p.passes(h, p.checkSystem) {
		p.node = p.passes(h, p.checkNode)
	}
	// Nobody need fix a host that the cluster can do without, or one whose fault may be over.
	if !h.Wanted && !p.mustKeepRunning(h) || h.NeedsObservation() {
		p.silence()
	}
}

func (p *preflight) passes(h *fsm.Host, check func(*fsm.Host)) bool {
	before := len(p.blocks())
	check(h)
	return len(p.blocks()) == before
}

func (p *preflight) block(host fsm.HostID, why reason, message, fix string) {
	p.found = p.found.and(blocked(host, why, message, fix))
}

func (p *preflight) blocks() []fsm.Block {
	if p.found == nil {
		return nil
	}
	return p.found.blocks
}

func (p *preflight) has(reasons ...reason) bool {
	return slices.ContainsFunc(p.blocks(), func(block fsm.Block) bool { return slices.Contains(reasons, reason(block.Reason)) })
}

func (p *preflight) silence() {
	if len(p.blocks()) > 0 {
		p.found.blocks, p.silenced = nil, true
	}
}

// movedAheadOfMember reports whether a control plane has moved to a new address, while its machine is still a
// member under the old. That member leaves only once this API server knows another or is gone, so the node cannot wait for it.
func (v *view) movedAheadOfMember(h *fsm.Host) bool {
	if !h.WantsControlPlane() && !h.HasControlPlane() || !h.Identified() || !h.Node.Listed || h.MustClean || v.ClaimedByOther(h) {
		return false
	}
	twins := v.Twins(h)
	return len(twins) == 1 && v.InCluster(twins[0]) && twins[0].Busy == 0
}

// checkIdentity blocks a host unless the last observation found the machine that is meant, and free for us to use.
func checkIdentity(s *fsm.State, h *fsm.Host) *obstacle {
	switch {
	case h.Failure != nil:
		return blocked(h.ID, reason(h.Failure.Reason), h.Failure.Message, h.Failure.Fix)
	case h.Observation == nil:
	case h.Impostor():
		return blocked(h.ID, reasonMachineChanged,
			fmt.Sprintf("its machine id changed (was %s, is %s)", h.MachineID, h.Observation.MachineID),
			"if it was reinstalled: reckon trust "+h.ID.Name)
	case s.ClaimedByOther(h):
		return claimedByOther(s, h)
	}
	return nil
}

func claimedByOther(s *fsm.State, h *fsm.Host) *obstacle {
	claim, fix := h.Observation.Claim, "manage it from that state folder, or free it there with reckon destroy"
	if claim.Cluster == s.Cluster {
		fix = "manage it from that state folder; if that is lost or given up: reckon adopt -f FILE"
	}
	return blocked(h.ID, reasonClaimedByOther, fmt.Sprintf("it is held by cluster %q of %s (log %s)", claim.Cluster, claim.Holder, claim.Log), fix)
}

// checkTwins keeps one machine from becoming two members.
func (v *view) checkTwins(h *fsm.Host) *obstacle {
	twins := v.Twins(h)
	if v.InCluster(h) || len(twins) == 0 || h.Node.Listed && !slices.ContainsFunc(twins, v.InCluster) {
		return nil
	}
	switch twin := twins[0]; {
	case !h.Wanted:
		return &obstacle{}
	case twin.Wanted:
		return blocked(h.ID, reasonDuplicateMachineID,
			fmt.Sprintf("it has the same machine id as %s (%s)", twin.ID.Name, h.MachineID),
			"if they are one host, remove one of them from the file; if one is a clone, give it a new /etc/machine-id")
	case v.mayBlockQuorum(h) && v.DataOn(h) == fsm.RetiredData && !slices.ContainsFunc(twins, func(twin *fsm.Host) bool { return v.InCluster(twin) || twin.Node.Listed }):
		// The other name is forgotten only once etcd answers again, which this process may be preventing.
		return nil
	default:
		return waitingBehind(h.ID, fmt.Sprintf("%s at %s to leave, which is the same host", twin.ID.Name, twin.ID.Address))
	}
}

func (p *preflight) checkSystem(h *fsm.Host) {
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
		// Without these, reckon can neither tell what is on the host nor run an action there.
		p.found = p.found.and(lacksTools(h, "it lacks "+join(found.MissingTools)))
	}
}

func (p *preflight) checkPorts(h *fsm.Host, busy []int) {
	var ports []string
	for _, port := range busy {
		ports = append(ports, strconv.Itoa(port))
	}
	if len(ports) > 0 {
		p.block(h.ID, reasonPortBusy, "another program listens on port "+strings.Join(ports, " and "),
			"stop that program (ss -ltnp on the host names it)")
	}
}

func (p *preflight) checkClock(h *fsm.Host) {
	if minutes := h.Observation.Preflight.ClockMinutes; minutes != 0 {
		direction := "ahead of"
		if minutes < 0 {
			minutes, direction = -minutes, "behind"
		}
		p.block(h.ID, reasonClockSkew,
			fmt.Sprintf("its clock is %d minutes %s this machine's, so certificates would not be valid there", minutes, direction),
			"set the clock that is wrong (timedatectl set-ntp true)")
	}
}

func (p *preflight) blockOnAddress(h *fsm.Host) {
	p.block(h.ID, reasonAddressMissing, "it does not have, or cannot resolve, the address "+h.ID.Address,
		"set the node's internalAddress to one that the host has")
}

// WhyOutOfReach says why reckon cannot act on a host, with the way to repair it.
func WhyOutOfReach(s *fsm.State, h *fsm.Host) string {
	found := checkIdentity(s, h)
	if found == nil {
		return "it has yet to be seen"
	}
	return found.blocks[0].Message + "; " + found.blocks[0].Fix
}

// reportFullDisks comes after every other rule, so that its block holds up no repair and hides no other block.
func reportFullDisks(v *view, d *decision) {
	for _, h := range v.Hosts {
		if !h.Identified() || len(h.Observation.Preflight.FullDisks) == 0 || !h.Wanted || h.Maintenance == fsm.Drained ||
			v.ClaimedByOther(h) || slices.Contains(d.blocked[h.ID], reasonLowDisk) {
			continue
		}
		var faults, fixes []string
		for _, disk := range h.Observation.Preflight.FullDisks {
			fault, fix := describeFullDisk(disk)
			faults, fixes = append(faults, "the filesystem at "+disk.Mount+" "+fault), append(fixes, fix)
		}
		d.block(h.ID, reasonDiskFull, strings.Join(faults, ", and "), strings.Join(fixes, "; "))
	}
}

func describeFullDisk(disk fsm.FullDisk) (fault, fix string) {
	switch disk.Fault {
	case fsm.ReadOnly:
		return "is read-only", "look for disk errors with journalctl -k on the host, repair the filesystem, and run: mount -o remount,rw " + disk.Mount
	case fsm.OutOfInodes:
		return "has no inodes left, or nearly none", "delete files there; to see where they are: du -x --inodes -d 2 " + disk.Mount
	default:
		return "is full, or nearly so", fixLowDisk(disk.Mount)
	}
}
