package plan

import (
	"slices"

	"github.com/reckon/reckon/fsm"
)

// A kubelet that goes on refusing its files is started without them only so often in a row.
const maxDiscards = 6

// startBrokenServices needs no gate: what is down or broken serves no one. New files still go to one host first.
func startBrokenServices(v *view, d *decision) {
	for _, h := range v.nodes {
		if !h.Node.Started || !v.canActOnNode(h) || h.MustClean || h.NodeDeparting() && h.Node.Eviction != nil || !h.Observation.ClaimsNode() {
			continue
		}
		seen, action := h.NodeSeen(), fsm.Action{Verb: fsm.StartNode, Host: h.ID, Services: v.stoppedWithProvenFiles(h)}
		if len(action.Services) > 0 {
			action.Why = "not running: " + join(action.Services)
			d.start(action)
			continue
		}
		if v.isNodeInstalled(h) {
			startable := fsm.Where(v.brokenServices(h), func(service fsm.Service) bool {
				mayUpgrade := slices.Contains(fsm.ControlPlane, service) && hasProvenFilesOf(h, service)
				return !d.stoppedBy(v.checkDependencies(h, service)) && (!mayUpgrade || !waitForBackup(v, d, h))
			})
			action.Services = fsm.Where(startable, func(service fsm.Service) bool { return !d.stoppedBy(v.checkRollAllows(h, []fsm.Service{service})) })
		}
		switch refused, hung := v.refusedState(h), v.hungUnits(h); {
		case len(action.Services) > 0:
			action.Files, action.Why = v.filesFor(h, action.Services), "not serving, and not set up as the file says: "+join(action.Services)
			action.IfBroken = slices.Contains(action.Services, fsm.APIServer) && seen.Files[fsm.FileAPIServer] != "" && seen.Stability[fsm.APIServer] != fsm.Unstable
			if version := v.versionFor(h); version == v.spec.Kubernetes.Version && version != h.Node.APIVersion && slices.Contains(action.Services, fsm.APIServer) {
				// Its upgrade has begun then, and no later repair may take it back.
				action.Roll = fsm.ControlPlaneRoll
			}
			d.startAfresh(h, action)
		case refused != "":
			action.Services, action.Why = []fsm.Service{fsm.Kubelet}, "its kubelet cannot work with its own "+string(refused)+", which it makes anew"
			d.startAfresh(h, action)
		case len(hung) > 0:
			action.Services, action.Why = hung, "running, and not answering: "+join(hung)
			d.start(action)
		}
	}
}

// refusedState returns the file that the node's kubelet dies on, if it is worth a start without that.
func (v *view) refusedState(h *fsm.Host) fsm.KubeletState {
	seen, attempt := h.NodeSeen(), v.Attempt(h.ID, fsm.StartNode)
	switch {
	case seen.Refused == "" || canRunPods(h):
	case seen.Stability[fsm.Kubelet] == fsm.Steady && !failedSinceLastRestart(h):
	case attempt.Tries >= maxDiscards && v.before(attempt.Ended.Add(fsm.StabilityWindow)):
	default:
		return seen.Refused
	}
	return ""
}

// failedSinceLastRestart reports whether the node was healthy, and reckon has restarted nothing on it since.
func failedSinceLastRestart(h *fsm.Host) bool {
	return h.Node.State == fsm.Degraded && h.Node.Restarted.Before(h.Node.Since)
}

// hungUnits returns those that have run for a while without answering. They get one restart, which their pods outlive.
func (v *view) hungUnits(h *fsm.Host) []fsm.Service {
	seen := h.NodeSeen()
	if h.Node.Unanswered.IsZero() || !failedSinceLastRestart(h) || v.before(h.Node.Unanswered.Add(gracePeriod)) {
		return nil
	}
	// What is on disk may be new, and then it is for a roll to start.
	return fsm.Where(seen.Unanswering(), func(service fsm.Service) bool { return len(seen.Files.Differing(h.Node.Proven, service.Files())) == 0 })
}

// stoppedWithProvenFiles returns the stopped units that still have the files that they were
// last ready with. Those are the most likely to work; any change comes afterwards, through the gate.
func (v *view) stoppedWithProvenFiles(h *fsm.Host) []fsm.Service {
	seen := h.NodeSeen()
	if v.keepsFailing(h.ID, fsm.StartNode) || seen.Files[fsm.FileHostSetup] == "" {
		return nil
	}
	return slices.DeleteFunc([]fsm.Service{fsm.Containerd, fsm.Kubelet}, func(service fsm.Service) bool {
		// One that has crashed is about to be restarted by systemd, whose count of that a start would reset.
		return seen.Runs(service) || seen.Stability[service] != fsm.Steady || !hasProvenFilesOf(h, service)
	})
}

// hasProvenFilesOf reports whether a service still has the files that it was last ready with.
func hasProvenFilesOf(h *fsm.Host, service fsm.Service) bool {
	return h.Node.Proven[service.Files()[0]] != "" && len(h.NodeSeen().Files.Differing(h.Node.Proven, service.Files())) == 0
}

// brokenServices returns those that do not serve, and that a fresh start with the file's settings may repair.
func (v *view) brokenServices(h *fsm.Host) []fsm.Service {
	seen := h.NodeSeen()
	// A kubelet that cannot be asked about may well be keeping its pods, so only its balancer is repaired then.
	unbalanced := seen.Object == nil && slices.ContainsFunc(v.controlPlanes, func(other *fsm.Host) bool { return other.ServesAPI() && !other.NeedsObservation() })
	idle := seen.Object != nil && !canRunPods(h)
	var broken []fsm.Service
	for _, service := range v.NodeServices(h) {
		outdated := v.outdatedFilesOf(h, service)
		switch {
		case !service.InPod() && !seen.Runs(service) && seen.Stability[service] == fsm.Steady:
		case len(outdated) == 0:
			continue
		case !service.InPod() && failedSinceLastRestart(h) && v.needsDrain(h) && v.before(h.Node.Since.Add(gracePeriod)):
			// One observation is too little to change that under its pods.
			continue
		case (!seen.Services[service].Ready || service == fsm.Containerd && !seen.Runs(fsm.Kubelet)) &&
			hasProvenFilesOf(h, service) && !v.isLockedOut(h) && v.checkSchedule(v.nodeStep(h, []fsm.Service{service})) != nil:
			// One missed answer, or the moments after a boot, must not let a change past the schedule.
			continue
		case service.InPod() && seen.Files[outdated[0]] == "", !seen.Services[service].Ready:
		case slices.Contains([]fsm.Service{fsm.Kubelet, fsm.ControllerManager, fsm.Scheduler}, service) && v.isLockedOut(h):
		case idle && !slices.Contains(fsm.ControlPlane, service), unbalanced && service == fsm.Balancer:
		default:
			continue
		}
		broken = append(broken, service)
	}
	return broken
}

// checkDependencies holds a service back until what it depends on is in place.
func (v *view) checkDependencies(h *fsm.Host, service fsm.Service) *obstacle {
	switch {
	case service == fsm.Kubelet && slices.Contains(v.outdatedFilesOf(h, service), fsm.FileKubelet) && v.wantedNodeFiles(h)[fsm.FileKubelet] != h.Node.Proven[fsm.FileKubelet]:
		// A control plane that is down for lack of its kubelet could never be upgraded first. Nor could one whose new manifest no kubelet reads.
		unread := !h.NodeSeen().Runs(fsm.Kubelet) && h.Node.Disrupted && v.olderAPIServer(h) == h && len(v.outdatedFilesOf(h, fsm.APIServer)) == 0
		if !h.WantsControlPlane() || h.ServesAPI() && !unread {
			return v.checkKubeletSkew(h)
		}
	case slices.Contains(fsm.ControlPlane, service):
		if len(v.fleet.EtcdEndpoints) == 0 || !v.hasImages(h) && h.Node.APIVersion != v.versionFor(h) {
			return &obstacle{}
		}
	}
	return nil
}
