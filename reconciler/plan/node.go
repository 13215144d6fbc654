package plan

import (
	"slices"

	"github.com/reckon/reckon/fsm"
)

// nodeWork is what the rules for nodes have settled so far in a decision.
type nodeWork struct {
	// disrupting holds the nodes that an action, open or planned, may take out of service, and disrupted lists them in order.
	disrupting map[*fsm.Host]bool
	disrupted  []*fsm.Host
	// trials holds, for each service, the nodes that this decision puts on trial for it.
	trials map[fsm.Service][]*fsm.Host
}

func (w *nodeWork) disrupt(h *fsm.Host) {
	if !w.disrupting[h] {
		w.disrupting[h], w.disrupted = true, append(w.disrupted, h)
	}
}

func (d *decision) isDisrupting(h *fsm.Host) bool { return d.nodes.disrupting[h] }

func (d *decision) disruptedNodes() []*fsm.Host { return slices.Clone(d.nodes.disrupted) }

func (d *decision) newTrials(service fsm.Service) []*fsm.Host {
	return slices.Clone(d.nodes.trials[service])
}

type nodeMemo struct {
	wantedFiles       map[*fsm.Host]fsm.Digests
	certificateFaults map[*fsm.Host]string
	workers           *workerCount
	roll              *nodeRoll
}

func (v *view) anyAPIServes() bool {
	return slices.ContainsFunc(v.controlPlanes, (*fsm.Host).ServesAPI)
}

// canActOnNode reports whether an action of the node machine may be planned on the host's observation.
func (v *view) canActOnNode(h *fsm.Host) bool {
	return v.passedNodePreflight(h) && h.Known() && v.isIdle(h) && h.Observation.Node != nil && !v.awaitsPackages(h)
}

// canActOnWantedNode reports whether the host is to be a node, and may be worked on now.
func (v *view) canActOnWantedNode(h *fsm.Host) bool { return v.canActOnNode(h) && !h.NodeDeparting() }

// nameIsTaken reports whether the Node of the host's name is still that of a host at another address.
func (v *view) nameIsTaken(h *fsm.Host) bool {
	other := v.Namesake(h)
	return other != nil && other.Node.Listed
}

// controlPlaneServes reports whether all three pods of a control plane were last seen ready, and staying up.
func controlPlaneServes(h *fsm.Host) bool {
	return h.ServesAPI() && !slices.ContainsFunc(fsm.ControlPlane, func(service fsm.Service) bool { return !h.NodeSeen().Settled(service) })
}

// canRunPods reports whether the node was last seen able to run pods, a pod network aside.
func canRunPods(h *fsm.Host) bool {
	seen := h.NodeSeen()
	return h.Identified() && seen.Services[fsm.Kubelet].Ready && seen.Object != nil && (seen.Object.Ready || seen.Object.NoNetwork)
}

// isCutOffFromAPI reports whether the node's kubelet runs, and the API could not be asked from its host.
// It may well be working: an observation goes by the endpoint in the file, and the kubelet by the one that it started with.
func isCutOffFromAPI(h *fsm.Host) bool {
	seen := h.NodeSeen()
	return h.Identified() && seen.Services[fsm.Kubelet].Ready && seen.Object == nil
}

// lacksNodeObject reports whether the node lacks only its Node object. It gets that back at once, and pods with it.
func lacksNodeObject(h *fsm.Host) bool {
	seen := h.NodeSeen()
	return !h.NodeDeparting() && h.Identified() && seen.Services[fsm.Kubelet].Ready && seen.Object != nil && !seen.Object.Exists
}

// hasUnstableService reports whether one of the node's services has yet to show that it stays up.
func hasUnstableService(h *fsm.Host) bool { return len(h.NodeSeen().Stability) > 0 }

func underPressure(h *fsm.Host) bool {
	object := h.NodeSeen().Object
	return object != nil && object.Pressure != ""
}

func isProbing(h *fsm.Host) bool {
	object := h.NodeSeen().Object
	return object != nil && object.Probing
}

func evicted(h *fsm.Host) bool { return h.Node.Eviction != nil && h.Node.Eviction.Done }

// cordoned reports whether reckon's cordon is on the node, or may be. One that is being lifted is, until an observation says otherwise.
func cordoned(h *fsm.Host) bool {
	object := h.NodeSeen().Object
	return h.Node.Eviction != nil || object != nil && object.Cordoned
}

// outOfService reports whether reckon or an operator has taken the node out, or may have.
func (v *view) outOfService(h *fsm.Host) bool {
	return v.isDisrupting(h) || h.Node.Disrupted || h.Settling() || h.Node.Eviction != nil || h.Maintenance == fsm.Drained
}

// merelyCordoned reports whether nothing but the draining of its pods keeps a node out of service.
func (v *view) merelyCordoned(h *fsm.Host) bool {
	return !v.isDisrupting(h) && !h.Node.Disrupted && !h.Settling() && h.Maintenance != fsm.Drained
}

// nodeMayRecover reports whether a node that is out of service may yet be back by itself.
func (v *view) nodeMayRecover(h *fsm.Host) bool {
	switch _, stability := h.NodeSeen().Crashing(); {
	case v.downForReboot(h) || v.returnsFromTask(h):
		return true
	case stability == fsm.Unstable && v.isIdle(h) && !h.NeedsObservation(), h.Maintenance != fsm.InService || v.drainTimedOut(h) || !h.Identified() && !h.NodeDeparting():
		return false
	case v.isDisrupting(h) || cordoned(h) && !h.Node.Disrupted:
		// What a pause holds up is named by the pause's own block.
		return true
	}
	return v.before(v.nodeDeadline(h))
}

// apiServers returns a few control planes whose API an action about the host can use, those that stay first.
func (v *view) apiServers(h *fsm.Host) []fsm.HostID {
	serving := fsm.Where(v.controlPlanes, func(other *fsm.Host) bool { return other.ServesAPI() && !v.ClaimedByOther(other) })
	settled := func(other *fsm.Host) bool { return other.WantsControlPlane() && !v.isDisrupting(other) && other != h }
	slices.SortStableFunc(serving, func(a, b *fsm.Host) int { return firstIf(settled(a), settled(b)) })
	return fsm.IDs(serving[:min(len(serving), 3)])
}

// startThrough plans an action that needs the API.
func (d *decision) startThrough(h *fsm.Host, action fsm.Action) {
	if action.Host, action.Through = h.ID, d.view.apiServers(h); len(action.Through) == 0 {
		d.waitBehind(h.ID, "an API server")
		return
	}
	d.start(action)
}
