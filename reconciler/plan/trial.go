package plan

import (
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// watchTrials has the first host of a roll observed often. One that is not healthy is for other rules to explain.
func watchTrials(v *view, d *decision) {
	for _, h := range v.Hosts {
		for _, machine := range h.Trials() {
			if ends := v.TrialEnds(h, machine); !ends.IsZero() {
				d.wakeAt(ends)
				d.watch(h, v.settleTime().String()+" of health, as the first host of a roll")
			}
		}
	}
}

func (v *view) settleTime() config.Duration {
	return config.Duration{Duration: v.spec.Policy.SettleTime()}
}

// unprovenServices returns those of the services whose settings for this host the roll has yet to try on a first one.
func (v *view) unprovenServices(h *fsm.Host, services ...fsm.Service) []fsm.Service {
	return fsm.Where(services, func(service fsm.Service) bool {
		return v.settleTime().Duration > 0 && !v.HasProved(h, service)
	})
}

// putOnTrial puts a restart's host on trial, if the roll has yet to prove itself.
func (v *view) putOnTrial(action *fsm.Action, services ...fsm.Service) {
	if action.First = v.unprovenServices(v.Host(action.Host), services...); len(action.First) > 0 {
		action.Why += "; it goes first, and must stay healthy for " + v.settleTime().String()
	}
}

// nodeRoll holds the nodes that the others of a roll wait for.
type nodeRoll struct {
	// trials holds, for each service, those that were on trial for it before this decision.
	trials map[fsm.Service][]*fsm.Host
	// crashing are those that do not stay up since a roll has restarted them.
	crashing []*fsm.Host
}

func (v *view) roll() *nodeRoll {
	if v.nodeMemo.roll != nil {
		return v.nodeMemo.roll
	}
	roll := &nodeRoll{trials: map[fsm.Service][]*fsm.Host{}}
	for _, h := range v.nodes {
		if h.NodeDeparting() {
			continue
		}
		for _, service := range h.Node.Trying {
			if h.Node.Trial != nil {
				roll.trials[service] = append(roll.trials[service], h)
			}
		}
		if _, stability := h.NodeSeen().Crashing(); stability != fsm.Steady && h.Identified() && h.Node.Since.Before(h.Node.Rolled.Add(fsm.StabilityWindow)) {
			roll.crashing = append(roll.crashing, h)
		}
	}
	v.nodeMemo.roll = roll
	return roll
}

func (v *view) onTrialFor(service fsm.Service) []*fsm.Host {
	return slices.Concat(v.roll().trials[service], v.newTrials(service))
}

// changingServices returns those of the services that would start with other files than they were last ready with.
// One that has never been ready is still joining, and so is an API server that only follows etcd's members.
func (v *view) changingServices(h *fsm.Host, services []fsm.Service) []fsm.Service {
	return fsm.Where(services, func(service fsm.Service) bool {
		if h.Node.Proven[service.Files()[0]] == "" && !slices.Contains(h.Node.Trying, service) && !h.NodeSeen().Services[service].Ready {
			return false
		}
		if service == fsm.APIServer && !slices.Contains(h.Node.Trying, service) && v.lacksOnlyEndpoints(h, []fsm.Service{service}) {
			return false
		}
		return len(h.Node.Proven.Differing(v.wantedNodeFiles(h), service.Files())) > 0
	})
}

// checkRollAllows holds new files back from the node's services until the hosts that have them have stayed healthy.
func (v *view) checkRollAllows(h *fsm.Host, services []fsm.Service) *obstacle {
	if h.Node.Trial != nil && v.TrialEnds(h, events.KindNode).IsZero() {
		// It has gone first, and is down. There is nothing more to lose on it.
		return nil
	}
	changing := v.changingServices(h, services)
	for _, service := range changing {
		crashing := fsm.First(v.roll().crashing, func(other *fsm.Host) bool {
			return other.NodeSeen().Stability[service] != fsm.Steady && v.wantedNodeFiles(other) != nil && len(v.outdatedFilesOf(other, service)) == 0
		})
		if crashing != nil && crashing != h {
			return v.behindNode(h, crashing)
		}
	}
	unproven := v.unprovenServices(h, changing...)
	if len(unproven) > 0 && h.Node.Trial != nil && len(h.Node.Trial.Proves) > 0 {
		// Another restart would start its trial over.
		return &obstacle{}
	}
	for _, service := range unproven {
		for _, first := range v.onTrialFor(service) {
			// A worker cannot prove anything while no API server serves.
			needsHost := h.WantsControlPlane() && !first.WantsControlPlane() && !v.anyAPIServes()
			// A try that left the host's files as they were has lost its place to one that has got further.
			overtaken := first != h && hasProvenFilesOf(h, service) && (!v.isIdle(first) || !hasProvenFilesOf(first, service))
			if !needsHost && (overtaken || !slices.Contains(h.Node.Trying, service)) {
				return v.behindNode(h, first)
			}
		}
	}
	return nil
}

// checkControlPlaneTrials holds a node back while another host tries a new control plane, which may be of the same edit.
func (v *view) checkControlPlaneTrials(h *fsm.Host) *obstacle {
	for _, service := range fsm.ControlPlane {
		if first := v.onTrialFor(service); len(first) > 0 && h.Node.Trial == nil && !h.Node.Disrupted {
			return v.behindNode(h, first[0])
		}
	}
	return nil
}

// behindNode holds a host back for one that the roll has reached before it.
func (v *view) behindNode(h, earlier *fsm.Host) *obstacle {
	_, stability := earlier.NodeSeen().Crashing()
	switch {
	case earlier.NeedsObservation():
		return waiting(h.ID, earlier.ID.Name+" to be observed")
	case !v.isIdle(earlier), earlier.Node.Trial != nil && !v.TrialEnds(earlier, events.KindNode).IsZero(),
		stability != fsm.Unstable && earlier.Identified() && earlier.Maintenance != fsm.Drained && v.before(v.nodeDeadline(earlier)), v.downForReboot(earlier):
		return waitingBehind(h.ID, earlier.ID.Name+" to stay healthy after its restart")
	case earlier.Node.Trial == nil && stability == fsm.Steady:
		// Its restart has failed, and waits for its next try.
		return waitingBehind(h.ID, earlier.ID.Name+" to go first")
	}
	return v.haltedByNode(h, earlier)
}

func (v *view) haltedByNode(h, failed *fsm.Host) *obstacle {
	name, message := failed.ID.Name, failed.ID.Name+" has not been healthy since its restart"
	if diagnosis := v.diagnoseNode(failed); diagnosis != "" {
		message += ": " + diagnosis
	}
	return blocked(h.ID, reasonRollHalted, message, "revert the edit; or if the fault is "+name+"'s own, apply the fix that reckon status shows for it, or remove it from the file")
}

// startAfresh plans an action that starts services with the file's settings.
func (d *decision) startAfresh(h *fsm.Host, action fsm.Action) {
	v := d.view
	// A new CA or certificate is on disk before the restart that loads it.
	if len(action.Files) > 0 || action.Verb == fsm.RestartNode {
		v.putOnTrial(&action, v.changingServices(h, action.Services)...)
	}
	for _, service := range action.First {
		d.nodes.trials[service] = append(d.nodes.trials[service], h)
	}
	if slices.Contains(action.Files, fsm.FileKubeletSettings) && v.changesPinning(h) {
		action.Discard = slices.Clone(fsm.PinningCheckpoints)
	}
	if refused := v.refusedState(h); refused != "" && slices.Contains(action.Services, fsm.Kubelet) && !slices.Contains(action.Discard, refused) {
		action.Discard = append(action.Discard, refused)
	}
	d.start(withDuplicates(h, action, action.Services))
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
