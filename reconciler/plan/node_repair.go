package plan

import (
	"slices"

	"github.com/reckon/reckon/fsm"
)

// A kubelet that goes on refusing its files is started without them only so often in a row.
const mostDiscards = 6

// startBrokenServices needs no gate: what is down or broken serves no one. New files still go to one host first.
func startBrokenServices(p *planner) {
	for _, h := range p.nodes {
		if !h.Node.Started || !p.nodeReady(h) || h.Condemned || h.NodeDeparting() && h.Node.Eviction != nil || !h.Observation.ClaimsNode() {
			continue
		}
		seen, action := h.NodeSeen(), fsm.Action{Verb: fsm.StartNode, Host: h.ID, Services: p.stoppedAsTheyWere(h)}
		if len(action.Services) > 0 {
			action.Why = "not running: " + join(action.Services)
			p.start(action)
			continue
		}
		if p.nodeInstalled(h) {
			action.Services = filter(p.brokenServices(h), func(service fsm.Service) bool { return p.mayChange(h, []fsm.Service{service}) })
		}
		switch refused, hung := p.refusedState(h), p.hungUnits(h); {
		case len(action.Services) > 0:
			action.Files, action.Why = p.filesFor(h, action.Services), "not serving, and not set up as the file says: "+join(action.Services)
			action.IfBroken = slices.Contains(action.Services, fsm.APIServer) && seen.Files[fsm.FileAPIServer] != "" && seen.Stability[fsm.APIServer] != fsm.Unstable
			p.startAfresh(h, action)
		case refused != "":
			action.Services, action.Why = []fsm.Service{fsm.Kubelet}, "its kubelet cannot work with its own "+string(refused)+", which it makes anew"
			p.startAfresh(h, action)
		case len(hung) > 0:
			action.Services, action.Why = hung, "running, and not answering: "+join(hung)
			p.start(action)
		}
	}
}

// refusedState returns the file that the node's kubelet dies on, if it is worth a start without that.
func (p *planner) refusedState(h *fsm.Host) fsm.KubeletState {
	seen, attempt := h.NodeSeen(), p.Attempt(h.ID, fsm.StartNode)
	switch {
	case seen.Refused == "" || works(h):
	case seen.Stability[fsm.Kubelet] == fsm.Steady && !untried(h):
	case attempt.Tries >= mostDiscards && p.before(attempt.Ended.Add(fsm.StabilityWindow)):
	default:
		return seen.Refused
	}
	return ""
}

// untried reports whether the node was healthy, and reckon has restarted nothing on it since.
func untried(h *fsm.Host) bool {
	return h.Node.State == fsm.Degraded && h.Node.Restarted.Before(h.Node.Since)
}

// hungUnits returns those that have run for a while without answering. They get one restart, which their pods outlive.
func (p *planner) hungUnits(h *fsm.Host) []fsm.Service {
	seen := h.NodeSeen()
	if h.Node.Unanswered.IsZero() || !untried(h) || p.before(h.Node.Unanswered.Add(grace)) {
		return nil
	}
	// What is on disk may be new, and then it is for a roll to start.
	return filter(seen.Unanswering(), func(service fsm.Service) bool { return len(seen.Files.Differing(h.Node.Proven, service.Files())) == 0 })
}

// stoppedAsTheyWere returns the stopped units that still have the files that they were
// last ready with. Those are the surest way back; any change comes afterwards, through the gate.
func (p *planner) stoppedAsTheyWere(h *fsm.Host) []fsm.Service {
	seen := h.NodeSeen()
	if p.failing(h.ID, fsm.StartNode) || seen.Files[fsm.FileHostSetup] == "" {
		return nil
	}
	return slices.DeleteFunc([]fsm.Service{fsm.Containerd, fsm.Kubelet}, func(service fsm.Service) bool {
		// One that has crashed is about to be restarted by systemd, whose count of that a start would reset.
		return seen.Runs(service) || seen.Stability[service] != fsm.Steady || h.Node.Proven[service.Files()[0]] == "" || len(seen.Files.Differing(h.Node.Proven, service.Files())) > 0
	})
}

// brokenServices returns those that do not serve, and that a fresh start with the file's settings may repair.
func (p *planner) brokenServices(h *fsm.Host) []fsm.Service {
	seen := h.NodeSeen()
	// A kubelet that cannot be asked about may well be keeping its pods, so only the way to the API is repaired then.
	unbalanced := seen.Object == nil && slices.ContainsFunc(p.controlPlanes, func(other *fsm.Host) bool { return other.ServesAPI() && !other.NeedsObservation() })
	idle := seen.Object != nil && !works(h)
	var broken []fsm.Service
	for _, service := range p.NodeServices(h) {
		outdated := p.outdatedIn(h, service)
		switch {
		case !service.InPod() && !seen.Runs(service) && seen.Stability[service] == fsm.Steady:
		case len(outdated) == 0:
			continue
		case !service.InPod() && untried(h) && p.needsDrain(h) && p.before(h.Node.Since.Add(grace)):
			// One observation is too little to change that under its pods.
			continue
		case service.InPod() && seen.Files[outdated[0]] == "", !seen.Services[service].Ready:
		case slices.Contains([]fsm.Service{fsm.Kubelet, fsm.ControllerManager, fsm.Scheduler}, service) && p.lockedOut(h):
		case idle && !slices.Contains(fsm.ControlPlane, service), unbalanced && service == fsm.Balancer:
		default:
			continue
		}
		if p.mayStart(h, service, outdated) {
			broken = append(broken, service)
		}
	}
	return broken
}

// mayStart reports whether what a service depends on is in place.
func (p *planner) mayStart(h *fsm.Host, service fsm.Service, outdated []fsm.ManagedFile) bool {
	switch {
	case service == fsm.Kubelet && slices.Contains(outdated, fsm.FileKubelet) && p.nodeWant(h)[fsm.FileKubelet] != h.Node.Proven[fsm.FileKubelet]:
		// A control plane that is down for want of its kubelet could never be upgraded first. Nor could one whose new manifest no kubelet reads.
		unread := !h.NodeSeen().Runs(fsm.Kubelet) && h.Node.Disrupted && p.olderAPIServer(h) == h && len(p.outdatedIn(h, fsm.APIServer)) == 0
		return h.WantsControlPlane() && (!h.ServesAPI() || unread) || p.mayRunKubelet(h)
	case slices.Contains(fsm.ControlPlane, service):
		return len(p.fleet.EtcdEndpoints) > 0 && (p.hasImages(h) || h.Node.APIVersion == p.spec.Kubernetes.Version)
	}
	return true
}
