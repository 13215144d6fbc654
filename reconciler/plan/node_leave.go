package plan

import (
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// removeNodes drains each node that the file has dropped, and deletes its Node. It never needs the node's host.
func removeNodes(v *view, d *decision) {
	for _, h := range v.nodes {
		if !h.NodeDeparting() || !h.Node.Listed || !v.isIdle(h) || h.NeedsObservation() || d.stoppedBy(v.checkFileSettled(h.ID)) {
			continue
		}
		switch {
		case h.Node.Eviction == nil && d.stoppedBy(v.checkHasNotMoved(h)):
		case h.ServesAPI() && d.stoppedBy(v.checkControlPlaneMayLeave(h)):
		case !slices.ContainsFunc(v.controlPlanes, v.mayServeAPI):
			d.block(h.ID, reasonControlPlaneAtRisk, "it cannot leave without an API server, and no control plane of the file can start before it has",
				"add a control plane on another host, or revert the edit")
		case !evicted(h):
			if h.Node.Eviction != nil || !canRunPods(h) || !d.stoppedBy(v.checkReplacementsJoined(h)) {
				evictPods(v, d, h, "it is no longer a node in the file")
			}
		case !runTasksFirst(v, d, config.BeforeLeave, h):
			deleteNode(v, d, h)
		}
	}
}

// checkHasNotMoved keeps a node while the file has its name at an address that has yet to be observed.
func (v *view) checkHasNotMoved(h *fsm.Host) *obstacle {
	if other := v.Namesake(h); other != nil && other.Node.Wanted && !other.Known() {
		return waitingBehind(h.ID, other.ID.Address+" to be observed, since it may be the same machine")
	}
	return nil
}

// checkReplacementsJoined lets new workers join first, so that the pods have somewhere to go.
func (v *view) checkReplacementsJoined(h *fsm.Host) *obstacle {
	replacement := fsm.First(v.nodes, func(other *fsm.Host) bool {
		joining := !other.NodeDeparting() && other.IsWorker() && other.Node.State != fsm.Degraded && !canRunPods(other)
		if older := v.olderAPIServer(other); joining && older != nil && older.NodeDeparting() && !other.Node.Started {
			// Its kubelet cannot start before that API server has left.
			return false
		}
		return joining && !v.isBlocked(other.ID) && other.ID.Name != h.ID.Name && !v.waitsForHostToLeave(other) &&
			(!other.Node.Started || v.before(v.nodeDeadline(other)))
	})
	if replacement != nil && h.IsWorker() {
		return waitingBehind(h.ID, replacement.ID.Name+" to join")
	}
	return v.checkStartupTaintsGone(h)
}

// waitsForHostToLeave reports whether a host cannot become a node before another has stopped being one.
func (v *view) waitsForHostToLeave(h *fsm.Host) bool {
	return v.nameIsTaken(h) || len(v.Twins(h)) > 0
}

// isJoiningControlPlane reports whether a control plane has yet to serve, and waits for no node to leave.
func (v *view) isJoiningControlPlane(h *fsm.Host) bool {
	return h.WantsControlPlane() && h.Node.Proven[fsm.FileAPIServer] == "" && !v.waitsForHostToLeave(h)
}

// mayServeAPI reports whether a control plane serves, or could before any node has left.
func (v *view) mayServeAPI(h *fsm.Host) bool {
	return h.ServesAPI() || h.WantsControlPlane() && (h.Node.Listed || !v.waitsForHostToLeave(h))
}

// checkControlPlaneMayLeave keeps one that is serving until its replacement serves, and every node's balancer knows one that stays.
func (v *view) checkControlPlaneMayLeave(h *fsm.Host) *obstacle {
	staying := v.stayingControlPlanes()
	coming := fsm.Where(v.controlPlanes, v.isJoiningControlPlane)
	if v.outOfService(h) && len(staying) > 0 {
		// One that waits for an upgrade would wait for ever, since that waits for this one.
		coming = fsm.Where(coming, func(other *fsm.Host) bool { return v.olderAPIServer(other) == nil })
	}
	leaving := fsm.Where(v.controlPlanes, func(other *fsm.Host) bool { return !other.WantsControlPlane() && other.ServesAPI() })
	switch {
	case len(leaving) <= len(coming) || len(staying) == 0 && len(coming) > 0:
		return waitingBehind(h.ID, "its replacement to join")
	case len(staying) == 0:
		return blocked(h.ID, reasonControlPlaneAtRisk, "it cannot leave, since no other control plane in the file is serving",
			"revert the edit, or add a control plane to the file; or apply the fix that reckon status shows for another control plane")
	}
	return v.checkBalancersKnowAnother(h).and(v.checkAnotherCanHold(h))
}

// stayingControlPlanes returns those that are wanted, and serve.
func (v *view) stayingControlPlanes() []*fsm.Host {
	return fsm.Where(v.controlPlanes, func(h *fsm.Host) bool { return h.WantsControlPlane() && controlPlaneServes(h) })
}

// checkBalancersKnowAnother keeps a control plane until every balancer within reach knows one that stays.
func (v *view) checkBalancersKnowAnother(h *fsm.Host) *obstacle {
	staying := v.stayingControlPlanes()
	if len(staying) == 0 {
		return nil
	}
	for _, other := range v.nodes {
		if v.spec.Kubernetes.NodeEndpoint() != "" && !render.NodeOf(other).HasBalancer {
			continue
		}
		knows := func(stays *fsm.Host) bool { return slices.Contains(other.NodeSeen().Backends, render.NodeOf(stays).IP) }
		if other != h && v.passedNodePreflight(other) && other.Node.Started && !evicted(other) && !slices.ContainsFunc(staying, knows) {
			return waitingBehind(h.ID, "the balancer of "+other.ID.Name+" to know another control plane")
		}
	}
	return nil
}

// apiSeenDown reports whether the host's control plane skips the gate on the strength of one observation, which must then be checked live.
func apiSeenDown(h *fsm.Host) bool {
	seen := h.NodeSeen()
	return h.Identified() && seen.Files[fsm.FileAPIServer] != "" && !seen.Services[fsm.APIServer].Ready && seen.Stability[fsm.APIServer] != fsm.Unstable
}

func deleteNode(v *view, d *decision, h *fsm.Host) {
	action := fsm.Action{Verb: fsm.DeleteNode, Lost: !h.Identified() || !h.Observation.ClaimsNode() || v.ClaimedByOther(h), IfBroken: apiSeenDown(h), Why: "it is drained"}
	if h.ServesAPI() {
		standbys, shut := v.controlPlaneGate(h, "remove it")
		if d.stoppedBy(shut) {
			return
		}
		action.Standbys = standbys
	}
	d.startThrough(h, action)
}

// demoteControlPlanes takes the control plane off each node that stays as a worker.
func demoteControlPlanes(v *view, d *decision) {
	for _, h := range v.controlPlanes {
		if !v.canActOnWantedNode(h) || h.WantsControlPlane() || !h.Observation.ClaimsNode() || d.stoppedBy(v.checkFileSettled(h.ID)) {
			continue
		}
		action := fsm.Action{Verb: fsm.Demote, Host: h.ID, IfBroken: apiSeenDown(h), Why: "it is no longer a control plane in the file"}
		if h.ServesAPI() && d.stoppedBy(v.checkControlPlaneMayLeave(h)) {
			continue
		}
		// One that is left from the machine's former name still answers the balancers.
		if h.NodeSeen().Services[fsm.APIServer].Ready && !h.Node.StaleControlPlane {
			if d.stoppedBy(v.checkBalancersKnowAnother(h)) {
				continue
			}
			standbys, shut := v.controlPlaneGate(h, "demote it")
			if d.stoppedBy(shut) {
				continue
			}
			action.Standbys = standbys
		}
		d.start(withDuplicates(h, action, fsm.ControlPlane))
	}
}

// cleanDepartedNodes cleans each as it comes within reach. Until then the clean-up is pending, and holds nothing up.
func cleanDepartedNodes(v *view, d *decision) {
	for _, h := range v.nodes {
		if !h.NodeDeparting() || !h.Node.Touched || h.Node.Listed || !v.isFreeToUse(h) {
			continue
		}
		switch {
		case d.stoppedBy(v.checkSafeToClean(h)):
		case h.MustClean:
			d.start(fsm.Action{Verb: fsm.CleanNode, Host: h.ID, Why: "its cluster was destroyed"})
		case slices.ContainsFunc(v.Twins(h), func(twin *fsm.Host) bool { return twin.Wanted || twin.Node.Listed }):
			// What is there now belongs to the machine's other name or address.
		case v.Namesake(h) != nil && v.Namesake(h).MachineID == "" && d.stoppedBy(v.checkHasNotMoved(h)):
		case h.HasEtcdPod() && v.InCluster(h):
			// The clean-up stops every container.
			d.waitBehind(h.ID, "its etcd member to leave its static pod")
		case h.NodeSeen().Services[fsm.APIServer].Ready && d.stoppedBy(v.checkBalancersKnowAnother(h)):
			// A node that was out of reach when this one passed the gate may be back.
		case !d.stoppedBy(v.checkFileSettled(h.ID)) && !runTasksFirst(v, d, config.BeforeLeave, h):
			d.start(fsm.Action{Verb: fsm.CleanNode, Host: h.ID, Why: "it is no longer a node in the file"})
		}
	}
}
