package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// controlPlaneServes reports whether all three parts of a control plane were last seen ready, and staying up.
func controlPlaneServes(h *fsm.Host) bool {
	return h.ServesAPI() && !slices.ContainsFunc(fsm.ControlPlane, func(service fsm.Service) bool { return !h.NodeSeen().Settled(service) })
}

// works reports whether the node was last seen able to run pods, a pod network aside.
func works(h *fsm.Host) bool {
	seen := h.NodeSeen()
	return h.Identified() && seen.Services[fsm.Kubelet].Ready && seen.Object != nil && (seen.Object.Ready || seen.Object.NoNetwork)
}

// cutOff reports whether the node's kubelet runs, and the API could not be asked from its host.
// It may well be working: an observation goes by the endpoint in the file, and the kubelet by the one that it started with.
func cutOff(h *fsm.Host) bool {
	seen := h.NodeSeen()
	return h.Identified() && seen.Services[fsm.Kubelet].Ready && seen.Object == nil
}

// nodeless reports whether the node lacks only its Node object. It gets that back at once, and pods with it.
func nodeless(h *fsm.Host) bool {
	seen := h.NodeSeen()
	return !h.NodeDeparting() && h.Identified() && seen.Services[fsm.Kubelet].Ready && seen.Object != nil && !seen.Object.Exists
}

// crashes reports whether one of the node's services has yet to show that it stays up.
func crashes(h *fsm.Host) bool { return len(h.NodeSeen().Stability) > 0 }

func underPressure(h *fsm.Host) bool {
	object := h.NodeSeen().Object
	return object != nil && object.Pressure != ""
}

func evicted(h *fsm.Host) bool { return h.Node.Eviction != nil && h.Node.Eviction.Done }

// cordoned reports whether reckon's cordon is on the node, or may be. One that is being lifted is, until an observation says otherwise.
func cordoned(h *fsm.Host) bool {
	object := h.NodeSeen().Object
	return h.Node.Eviction != nil || object != nil && object.Cordoned
}

// outOfService reports whether reckon or an operator has taken the node out, or may have.
func (p *planner) outOfService(h *fsm.Host) bool {
	return p.disrupting[h] || h.Node.Disrupted || h.Settling() || h.Node.Eviction != nil || h.Maintenance == fsm.Drained
}

// merelyCordoned reports whether nothing but the draining of its pods keeps a node out of service.
func (p *planner) merelyCordoned(h *fsm.Host) bool {
	return !p.disrupting[h] && !h.Node.Disrupted && !h.Settling() && h.Maintenance != fsm.Drained
}

// nodeDeadline is when a node that is not healthy stops being waited for.
func (p *planner) nodeDeadline(h *fsm.Host) time.Time {
	since := h.Node.Since
	if h.Node.Restarted.After(since) {
		since = h.Node.Restarted
	}
	return since.Add(p.spec.Policy.ReadyTimeout.Duration)
}

// nodeRecovering reports whether a node that is out of service may yet be back unaided.
func (p *planner) nodeRecovering(h *fsm.Host) bool {
	switch _, stability := h.NodeSeen().Crashing(); {
	case p.downForReboot(h) || p.returnsFromTask(h):
		return true
	case stability == fsm.Unstable && p.idle(h) && !h.NeedsObservation(), h.Maintenance != fsm.InService || p.drainTimedOut(h) || !h.Identified() && !h.NodeDeparting():
		return false
	case p.disrupting[h] || cordoned(h) && !h.Node.Disrupted:
		// What a pause holds up is named by the pause's own block.
		return true
	}
	return p.before(p.nodeDeadline(h))
}

// nodeGate is the one gate for taking a serving node out, however briefly. It
// returns the other control planes that must be ready just before, or false,
// with a wait or a block. The purpose completes the phrase "too few are up to".
func (p *planner) nodeGate(h *fsm.Host, purpose string) (standbys []fsm.HostID, open bool) {
	if h.HasControlPlane() {
		if standbys, open = p.controlPlaneGate(h, purpose); !open {
			return nil, false
		}
	}
	return standbys, p.workerGate(h, purpose)
}

// controlPlaneGate lets one control plane be down at a time. A lone one cannot avoid a pause.
func (p *planner) controlPlaneGate(h *fsm.Host, purpose string) (standbys []fsm.HostID, open bool) {
	var up, down []*fsm.Host
	for _, other := range p.controlPlanes {
		served := other.Node.Listed && other.Node.Proven[fsm.FileAPIServer] != ""
		switch {
		case other == h:
		case other.NeedsObservation() && served && other.Busy == 0:
			p.wait(h.ID, "a look at every control plane")
			return nil, false
		case controlPlaneServes(other) && !crashes(other) && other.Node.Started && (!p.outOfService(other) || h.Node.Eviction != nil && p.merelyCordoned(other)):
			// Two that are both cordoned would wait for each other for ever.
			// Pods that were left by an earlier node are replaced as soon as the new kubelet starts.
			up = append(up, other)
		case p.disrupting[other], (served || other.Node.Disrupted) && other.WantsControlPlane(), other.ServesAPI() && !p.drainTimedOut(other):
			down = append(down, other)
		}
	}
	switch {
	case len(down) == 0:
		return ids(up), true
	case slices.ContainsFunc(down, p.nodeRecovering):
		p.queue(h.ID, "its turn, after "+names(down))
	default:
		p.block(h.ID, reasonControlPlaneAtRisk, fmt.Sprintf("too few control planes are up to %s (down or in maintenance: %s)", purpose, names(down)),
			"bring those back or uncordon them, or drop a dead one from the file")
	}
	return nil, false
}

// workerGate keeps the workers that are down within policy.maxUnavailable.
func (p *planner) workerGate(h *fsm.Host, purpose string) bool {
	again := p.uncounted(h)
	if !isWorker(h) || !works(h) && !cutOff(h) && !nodeless(h) || p.outOfService(h) && !again {
		// It is no loss, or has been counted.
		return true
	}
	workers := p.workers()
	limit := p.spec.Policy.MaxUnavailable.Of(workers.all)
	down := slices.Concat(workers.down, filter(p.disrupted, func(other *fsm.Host) bool { return isWorker(other) && !slices.Contains(workers.down, other) }))
	down = slices.DeleteFunc(down, func(other *fsm.Host) bool {
		// Those that are to try again do so in order, and so do not all wait for each other.
		return other == h || again && !other.NeedsObservation() && p.uncounted(other) && other.ID.Compare(h.ID) > 0
	})
	switch {
	case len(down) < limit:
		return true
	case slices.ContainsFunc(down, p.nodeRecovering):
		p.queue(h.ID, "fewer workers to be out of service")
	default:
		p.block(h.ID, reasonTooManyUnavailable, fmt.Sprintf("too few workers are up to %s: policy.maxUnavailable lets %d be down (down or in maintenance: %s)", purpose, limit, names(down)),
			"bring those back or uncordon them, drop a dead one from the file, or raise policy.maxUnavailable")
	}
	return false
}

// uncounted reports whether a node that is out of service may have got there without the gate for workers.
// The restart of a control plane does not pass that gate, since it leaves the node's pods alone.
func (p *planner) uncounted(h *fsm.Host) bool {
	restarting := h.Node.Disrupted && h.HasControlPlane() && !p.disrupting[h] && h.Maintenance != fsm.Drained
	return p.drainCameToNothing(h) || restarting && works(h) && !cordoned(h)
}

// drainCameToNothing reports whether a node is at work though its drain has begun, since that has failed or its
// cordon is not there. The gate may have admitted it as one that was down anyway, so it is asked again.
func (p *planner) drainCameToNothing(h *fsm.Host) bool {
	eviction, object := h.Node.Eviction, h.NodeSeen().Object
	return eviction != nil && !eviction.Done && eviction.Holding == "" && p.merelyCordoned(h) &&
		(cutOff(h) && p.Attempt(h.ID, fsm.Evict).Last != nil || works(h) && !object.Cordoned || nodeless(h))
}

// workerCount counts the workers that have joined, and holds those that were down before this decision.
type workerCount struct {
	all  int
	down []*fsm.Host
}

func (p *planner) workers() *workerCount {
	if p.workerCount != nil {
		return p.workerCount
	}
	p.workerCount = new(workerCount)
	for _, h := range p.nodes {
		if !isWorker(h) || !h.Node.Listed {
			continue
		}
		p.workerCount.all++
		// One that is leaving anyway is missed only while its pods are on the move.
		down := p.outOfService(h) && !p.drainTimedOut(h)
		if !h.NodeDeparting() {
			reinstalled := h.Node.Version != config.Version{} && slices.Contains([]fsm.MachineState{fsm.Absent, fsm.Certs, fsm.Installed}, h.Node.State)
			down = p.outOfService(h) || cordoned(h) || reinstalled || h.Node.Proven[fsm.FileKubelet] != "" && h.Node.State == fsm.Degraded && (!works(h) || crashes(h) || underPressure(h))
		}
		if down {
			p.workerCount.down = append(p.workerCount.down, h)
		}
	}
	return p.workerCount
}

// isWorker reports whether the node runs ordinary pods, or is to.
func isWorker(h *fsm.Host) bool {
	object := h.NodeSeen().Object
	if object == nil && h.Node.Listed && !h.WantsControlPlane() && !h.HasControlPlane() {
		// The file no longer says what it was, and the API cannot be asked.
		return true
	}
	return h.Config.Has(config.RoleWorker) || object != nil && object.Worker
}

func (p *planner) apiPauseNote(h *fsm.Host, standbys []fsm.HostID) string {
	if !h.ServesAPI() || len(standbys) > 0 {
		return ""
	}
	return "; with one control plane, the API pauses meanwhile"
}
