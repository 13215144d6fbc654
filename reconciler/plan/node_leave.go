package plan

import (
	"fmt"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// removeNodes drains each node that the file has dropped, and deletes its Node. It never needs the node's host.
func removeNodes(p *planner) {
	for _, h := range p.nodes {
		if !h.NodeDeparting() || !h.Node.Listed || !p.idle(h) || h.NeedsObservation() || p.tentative(h) {
			continue
		}
		switch other := p.Namesake(h); {
		case other != nil && other.Node.Wanted && !other.Known() && h.Node.Eviction == nil:
			p.queue(h.ID, "a look at "+other.ID.Address+", which may be the same machine")
		case h.ServesAPI() && !p.spareControlPlane(h):
		case !slices.ContainsFunc(p.controlPlanes, p.mayServeAPI):
			p.block(h.ID, reasonControlPlaneAtRisk, "it cannot leave without an API server, and no control plane of the file can start before it has",
				"add a control plane on another host, or revert the edit")
		case !evicted(h):
			if h.Node.Eviction != nil || !works(h) || !p.awaitsReplacement(h) {
				p.evict(h, "it is no longer a node in the file")
			}
		case !p.tasksFirst(config.BeforeLeave, h):
			p.deleteNode(h)
		}
	}
}

// awaitsReplacement lets new workers join first, so that the pods have somewhere to go.
func (p *planner) awaitsReplacement(h *fsm.Host) bool {
	i := slices.IndexFunc(p.nodes, func(other *fsm.Host) bool {
		joining := !other.NodeDeparting() && isWorker(other) && other.Node.State != fsm.Degraded && !works(other)
		if older := p.olderAPIServer(other); joining && older != nil && older.NodeDeparting() && !other.Node.Started {
			// Its kubelet cannot start before that API server has left.
			return false
		}
		return joining && len(p.blocked[other.ID]) == 0 && other.ID.Name != h.ID.Name && !p.waitsForAnother(other) &&
			(!other.Node.Started || p.before(p.nodeDeadline(other)))
	})
	if i >= 0 && isWorker(h) {
		p.queue(h.ID, p.nodes[i].ID.Name+" to join")
	}
	return i >= 0 && isWorker(h)
}

// waitsForAnother reports whether a host cannot become a node before another has stopped being one.
func (p *planner) waitsForAnother(h *fsm.Host) bool {
	other := p.Namesake(h)
	return other != nil && other.Node.Listed || len(p.Twins(h)) > 0
}

// coming reports whether a control plane has yet to serve, and waits for no node to leave.
func (p *planner) coming(h *fsm.Host) bool {
	return h.WantsControlPlane() && h.Node.Proven[fsm.FileAPIServer] == "" && !p.waitsForAnother(h)
}

// mayServeAPI reports whether a control plane serves, or could before any node has left.
func (p *planner) mayServeAPI(h *fsm.Host) bool {
	return h.ServesAPI() || h.WantsControlPlane() && (h.Node.Listed || !p.waitsForAnother(h))
}

// spareControlPlane reports whether a control plane that is serving may go: its
// replacement serves, and every node's balancer knows one that stays.
func (p *planner) spareControlPlane(h *fsm.Host) bool {
	staying := p.stayingControlPlanes()
	coming := filter(p.controlPlanes, p.coming)
	if p.outOfService(h) && len(staying) > 0 {
		// One that waits for an upgrade would wait for ever, since that waits for this one.
		coming = filter(coming, func(other *fsm.Host) bool { return p.olderAPIServer(other) == nil })
	}
	leaving := filter(p.controlPlanes, func(other *fsm.Host) bool { return !other.WantsControlPlane() && other.ServesAPI() })
	switch {
	case len(leaving) <= len(coming) || len(staying) == 0 && len(coming) > 0:
		p.queue(h.ID, "its replacement to join")
		return false
	case len(staying) == 0:
		p.block(h.ID, reasonControlPlaneAtRisk, "no control plane that stays is serving, so it cannot leave",
			"revert the edit, or add a control plane to the file; or apply the fix in the block of one that stays")
		return false
	}
	return p.spareForBalancers(h)
}

// stayingControlPlanes returns those that are wanted, and serve.
func (p *planner) stayingControlPlanes() []*fsm.Host {
	return filter(p.controlPlanes, func(h *fsm.Host) bool { return h.WantsControlPlane() && controlPlaneServes(h) })
}

// spareForBalancers reports whether every balancer within reach knows a control plane that stays. If not, the host waits.
func (p *planner) spareForBalancers(h *fsm.Host) bool {
	staying := p.stayingControlPlanes()
	for _, other := range p.nodes {
		if p.spec.Kubernetes.Endpoint != "" && !render.NodeOf(other).HasBalancer {
			continue
		}
		knows := func(stays *fsm.Host) bool { return slices.Contains(other.NodeSeen().Backends, render.NodeOf(stays).IP) }
		if other != h && p.nodeCleared[other] && other.Node.Started && !evicted(other) && !slices.ContainsFunc(staying, knows) {
			p.queue(h.ID, "the balancer of "+other.ID.Name+" to know a control plane that stays")
			return false
		}
	}
	return true
}

// evict plans the next step of a drain. The first passes the gate; from then on the node counts as down.
func (p *planner) evict(h *fsm.Host, why string) {
	action := fsm.Action{Verb: fsm.Evict, Force: h.Node.Force, Lost: !h.Identified() || p.ClaimedByOther(h), Why: why}
	eviction := h.Node.Eviction
	switch {
	case eviction == nil && action.Lost && h.NodeDeparting():
	case eviction == nil && h.Node.Disrupted && h.HasControlPlane() && h.Reboot != nil && !h.Rebooting() && p.before(p.nodeDeadline(h)):
		// The restart of its control plane did not ask whether the workers can spare it.
		p.watch(h, "its control plane to be back")
		return
	case eviction == nil:
		var open bool
		if action.Standbys, open = p.nodeGate(h, "drain it"); !open {
			return
		}
	case p.drainCameToNothing(h) && !p.workerGate(h, "drain it"):
		return
	case p.drainTimedOut(h):
		p.block(h.ID, reasonDrainTimedOut, fmt.Sprintf("it is not drained after %s: %s", p.spec.Policy.DrainTimeout, eviction.Holding),
			"change or delete what holds the pod with kubectl, and the drain goes on; or to delete the pod whatever its budget: reckon drain --force "+h.ID.Name)
		// It is tried again ever less often, until an observation finds that it can go on.
		last := p.Attempt(h.ID, fsm.Evict).Ended
		pause := min(max(last.Sub(eviction.Since), lastRepeatBackoff), lastBackoff)
		if object := h.NodeSeen().Object; object != nil && object.Drainable {
			pause = lastRepeatBackoff
		}
		if p.before(last.Add(pause)) {
			return
		}
	}
	if (eviction == nil || eviction.Holding == "") && p.tasksFirst(config.BeforeDrain, h) {
		return
	}
	if eviction != nil && eviction.Holding != "" {
		action.Why = eviction.Holding
	}
	if cost := h.Node.DrainCost.Describe(action.Force); cost != "" {
		action.Why += "; " + cost
	}
	p.startThrough(h, action)
}

func (p *planner) drainTimedOut(h *fsm.Host) bool {
	eviction := h.Node.Eviction
	return eviction != nil && eviction.Holding != "" && !p.before(eviction.Since.Add(p.spec.Policy.DrainTimeout.Duration))
}

// apiSeenDown reports whether the host's control plane skips the gate on the word of one observation, which must then be checked live.
func apiSeenDown(h *fsm.Host) bool {
	seen := h.NodeSeen()
	return h.Identified() && seen.Files[fsm.FileAPIServer] != "" && !seen.Services[fsm.APIServer].Ready && seen.Stability[fsm.APIServer] != fsm.Unstable
}

func (p *planner) deleteNode(h *fsm.Host) {
	action := fsm.Action{Verb: fsm.DeleteNode, Lost: !h.Identified() || !h.Observation.ClaimsNode() || p.ClaimedByOther(h), IfBroken: apiSeenDown(h), Why: "it is drained"}
	if h.ServesAPI() {
		var open bool
		if action.Standbys, open = p.controlPlaneGate(h, "remove it"); !open {
			return
		}
	}
	p.startThrough(h, action)
}

// demoteControlPlanes takes the control plane off each node that stays as a worker.
func demoteControlPlanes(p *planner) {
	for _, h := range p.controlPlanes {
		if !p.nodeKept(h) || h.WantsControlPlane() || !h.Observation.ClaimsNode() || p.tentative(h) {
			continue
		}
		action := fsm.Action{Verb: fsm.Demote, Host: h.ID, IfBroken: apiSeenDown(h), Why: "it is no longer a control plane in the file"}
		if h.ServesAPI() {
			open := p.spareControlPlane(h)
			if open {
				action.Standbys, open = p.controlPlaneGate(h, "demote it")
			}
			if !open {
				continue
			}
		}
		p.start(withDuplicates(h, action, fsm.ControlPlane))
	}
}

// cleanDepartedNodes cleans each as it comes within reach. Until then the clean-up is owed, and holds nothing up.
func cleanDepartedNodes(p *planner) {
	for _, h := range p.nodes {
		if !h.NodeDeparting() || !h.Node.Touched || h.Node.Listed || !h.Known() || !p.idle(h) || p.ClaimedByOther(h) {
			continue
		}
		switch twins := p.Twins(h); {
		case p.before(p.ClaimMayArrive(h)):
			p.wait(h.ID, "an earlier command to expire")
		case slices.ContainsFunc(twins, func(twin *fsm.Host) bool { return !p.idle(twin) }):
			p.queue(h.ID, "the action on its host under another name or address")
		case h.Condemned:
			p.start(fsm.Action{Verb: fsm.CleanNode, Host: h.ID, Why: "its cluster was destroyed"})
		case slices.ContainsFunc(twins, func(twin *fsm.Host) bool { return twin.Wanted || twin.Node.Listed }):
			// What lies there is the twin's to keep or to clean.
		case h.NodeSeen().Services[fsm.APIServer].Ready && len(p.stayingControlPlanes()) > 0 && !p.spareForBalancers(h):
			// A node that was out of reach when this one passed the gate may be back.
		case !p.tentative(h) && !p.tasksFirst(config.BeforeLeave, h):
			p.start(fsm.Action{Verb: fsm.CleanNode, Host: h.ID, Why: "it is no longer a node in the file"})
		}
	}
}
