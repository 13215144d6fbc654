package plan

import (
	"fmt"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// drainNodes moves the pods off the hosts that an operator has asked for, and
// off the control planes that are workers no longer.
func drainNodes(v *view, d *decision) {
	for _, h := range v.nodes {
		switch {
		case h.NodeDeparting() || !h.Node.Listed || evicted(h) || !v.isIdle(h) || h.NeedsObservation():
		case h.Maintenance == fsm.Draining && d.etcd.canSpare[h]:
			evictPods(v, d, h, "an operator asked for it")
		case v.canActOnNode(h) && stopsWorking(h) && !d.stoppedBy(v.checkFileSettled(h.ID)):
			evictPods(v, d, h, "it is no longer a worker")
		}
	}
}

// uncordonNodes lifts reckon's own cordon from each node that has no more need of it.
func uncordonNodes(v *view, d *decision) {
	for _, h := range v.nodes {
		if !cordoned(h) || !v.canActOnWantedNode(h) || h.Maintenance != fsm.InService || v.isAboutToReboot(h) || v.isBeingPatched(h) || h.Node.Disrupted || stopsWorking(h) || v.nameIsTaken(h) {
			continue
		}
		// It stays drained for an upgrade, unless that waits for control planes, which may be waiting for it, or for the schedule.
		if v.needsDrain(h) && v.checkSchedule(v.nodeStep(h, v.dueForRestart(h))) == nil && (v.olderAPIServer(h) == nil || !slices.Contains(v.outdatedServices(h, fsm.Kubelet), fsm.Kubelet)) {
			continue
		}
		if v.wantedNodeFiles(h) != nil {
			d.startThrough(h, fsm.Action{Verb: fsm.Uncordon, Why: "it is back in service"})
		}
	}
}

// evictPods plans the next step of a drain. The first passes the gate; from then on the node counts as down.
func evictPods(v *view, d *decision, h *fsm.Host, why string) {
	action := fsm.Action{Verb: fsm.Evict, Force: h.Node.Force, Lost: !h.Identified() || v.ClaimedByOther(h), Why: why}
	eviction := h.Node.Eviction
	switch {
	case eviction == nil && action.Lost && h.NodeDeparting():
	case eviction == nil && h.Node.Disrupted && h.HasControlPlane() && h.Reboot != nil && !h.Rebooting() && v.before(v.nodeDeadline(h)):
		// The restart of its control plane did not ask whether the workers can spare it.
		d.watch(h, "its control plane to be back")
		return
	case eviction == nil:
		standbys, shut := v.nodeGate(h, "drain it")
		if d.stoppedBy(shut) {
			return
		}
		action.Standbys = standbys
	case v.drainHadNoEffect(h) && d.stoppedBy(v.workerGate(h, "drain it")):
		return
	case v.drainTimedOut(h):
		d.block(h.ID, reasonDrainTimedOut, fmt.Sprintf("it is not drained after %s: %s", v.spec.Policy.DrainTimeout, eviction.Holding),
			"change or delete what holds the pod with kubectl, and the drain goes on; or to delete the pod whatever its budget: reckon drain --force "+h.ID.Name)
		// It is tried again ever less often, until an observation finds that it can go on.
		last := v.Attempt(h.ID, fsm.Evict).Ended
		pause := min(max(last.Sub(eviction.Since), maxRepeatBackoff), maxBackoff)
		if object := h.NodeSeen().Object; object != nil && object.Drainable {
			pause = maxRepeatBackoff
		}
		if d.stoppedBy(v.until(last.Add(pause), &obstacle{})) {
			return
		}
	}
	if (eviction == nil || eviction.Holding == "") && runTasksFirst(v, d, config.BeforeDrain, h) {
		return
	}
	if eviction != nil && eviction.Holding != "" {
		action.Why = eviction.Holding
	}
	if cost := h.Node.DrainCost.Describe(action.Force); cost != "" {
		action.Why += "; " + cost
	}
	d.startThrough(h, action)
}

func (v *view) drainTimedOut(h *fsm.Host) bool {
	eviction := h.Node.Eviction
	return eviction != nil && eviction.Holding != "" && !v.before(v.drainDeadline(h))
}
