package plan

import (
	"slices"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// nodeRoll holds the nodes that the others of a roll wait for.
type nodeRoll struct {
	// trying holds, for each service, those that are on trial for it, or that this decision puts on trial.
	trying map[fsm.Service][]*fsm.Host
	// crashing are those that do not stay up since a roll has restarted them.
	crashing []*fsm.Host
}

func (p *planner) roll() *nodeRoll {
	if p.nodeRoll != nil {
		return p.nodeRoll
	}
	p.nodeRoll = &nodeRoll{trying: map[fsm.Service][]*fsm.Host{}}
	for _, h := range p.nodes {
		if h.NodeDeparting() {
			continue
		}
		for _, service := range h.Node.Trying {
			if h.Node.Trial != nil {
				p.nodeRoll.trying[service] = append(p.nodeRoll.trying[service], h)
			}
		}
		if _, stability := h.NodeSeen().Crashing(); stability != fsm.Steady && h.Identified() && h.Node.Since.Before(h.Node.Rolled.Add(fsm.StabilityWindow)) {
			p.nodeRoll.crashing = append(p.nodeRoll.crashing, h)
		}
	}
	return p.nodeRoll
}

// changing returns those of the services that would start with other files than they were last ready with.
// One that has never been ready is still joining, and so is an API server that only follows etcd's members.
func (p *planner) changing(h *fsm.Host, services []fsm.Service) []fsm.Service {
	return filter(services, func(service fsm.Service) bool {
		if h.Node.Proven[service.Files()[0]] == "" && !slices.Contains(h.Node.Trying, service) && !h.NodeSeen().Services[service].Ready {
			return false
		}
		if service == fsm.APIServer && !slices.Contains(h.Node.Trying, service) && p.lacksOnlyEndpoints(h, []fsm.Service{service}) {
			return false
		}
		return len(h.Node.Proven.Differing(p.nodeWant(h), service.Files())) > 0
	})
}

// mayChange reports whether the roll lets the node's services have new files now. If not, the host gets a wait or a block.
func (p *planner) mayChange(h *fsm.Host, services []fsm.Service) bool {
	if h.Node.Trial != nil && p.TrialEnds(h, events.KindNode).IsZero() {
		// It has gone first, and is down. There is nothing more to lose on it.
		return true
	}
	changing := p.changing(h, services)
	for _, service := range changing {
		if i := slices.IndexFunc(p.roll().crashing, func(other *fsm.Host) bool {
			return other.NodeSeen().Stability[service] != fsm.Steady && p.nodeWant(other) != nil && len(p.outdatedIn(other, service)) == 0
		}); i >= 0 && p.roll().crashing[i] != h {
			p.awaitNode(h, p.roll().crashing[i])
			return false
		}
	}
	unproven := p.unproven(changing...)
	if len(unproven) > 0 && h.Node.Trial != nil && len(h.Node.Trial.Proves) > 0 {
		// Another restart would start its trial over.
		return false
	}
	for _, service := range unproven {
		for _, first := range p.roll().trying[service] {
			// A worker cannot prove anything while no API server serves.
			needsHost := h.WantsControlPlane() && !first.WantsControlPlane() && !slices.ContainsFunc(p.controlPlanes, (*fsm.Host).ServesAPI)
			if !needsHost && !slices.Contains(h.Node.Trying, service) {
				p.awaitNode(h, first)
				return false
			}
		}
	}
	return true
}

// awaitsControlPlane holds a node back while another host tries a new control plane, which may be of the same edit.
func (p *planner) awaitsControlPlane(h *fsm.Host) bool {
	for _, service := range fsm.ControlPlane {
		if trying := p.roll().trying[service]; len(trying) > 0 && h.Node.Trial == nil && !h.Node.Disrupted {
			p.awaitNode(h, trying[0])
			return true
		}
	}
	return false
}

// awaitNode holds a host back for one that the roll has reached before it.
func (p *planner) awaitNode(h, earlier *fsm.Host) {
	_, stability := earlier.NodeSeen().Crashing()
	switch {
	case earlier.NeedsObservation():
		p.wait(h.ID, "a look at "+earlier.ID.Name)
	case !p.idle(earlier), earlier.Node.Trial != nil && !p.TrialEnds(earlier, events.KindNode).IsZero(),
		stability != fsm.Unstable && earlier.Identified() && earlier.Maintenance != fsm.Drained && p.before(p.nodeDeadline(earlier)), p.downForReboot(earlier):
		p.queue(h.ID, earlier.ID.Name+" to stay healthy after its restart")
	default:
		p.haltNodeRoll(h, earlier)
	}
}

func (p *planner) haltNodeRoll(h, casualty *fsm.Host) {
	name, message := casualty.ID.Name, casualty.ID.Name+" has not been healthy since its restart"
	if diagnosis := p.diagnose(casualty); diagnosis != "" {
		message += ": " + diagnosis
	}
	p.block(h.ID, reasonRollHalted, message, "revert the edit; or if the fault is "+name+"'s own, apply the fix of its block, or remove it from the file")
}

// startAfresh plans an action that starts services with the file's settings.
func (p *planner) startAfresh(h *fsm.Host, action fsm.Action) {
	// A new CA or certificate is on disk before the restart that loads it.
	if len(action.Files) > 0 || action.Verb == fsm.RestartNode {
		p.goFirst(&action, p.changing(h, action.Services)...)
	}
	for _, service := range action.First {
		p.roll().trying[service] = append(p.roll().trying[service], h)
	}
	if slices.Contains(action.Files, fsm.FileKubeletSettings) && p.repins(h) {
		action.Discard = slices.Clone(fsm.PinningCheckpoints)
	}
	if refused := p.refusedState(h); refused != "" && slices.Contains(action.Services, fsm.Kubelet) && !slices.Contains(action.Discard, refused) {
		action.Discard = append(action.Discard, refused)
	}
	p.start(withDuplicates(h, action, action.Services))
}

// withDuplicates has an action move away the other files that define the services' pods.
func withDuplicates(h *fsm.Host, action fsm.Action, services []fsm.Service) fsm.Action {
	for _, duplicate := range h.NodeSeen().Duplicates {
		if slices.Contains(services, duplicate.Pod) {
			action.Duplicates = append(action.Duplicates, duplicate.SHA256)
			action.Why += "; " + duplicate.File + " also defines " + string(duplicate.Pod) + ", and is moved to " + fsm.DuplicatesFolder
		}
	}
	return action
}
