package plan

import (
	"cmp"
	"slices"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// outdatedFilesOf returns the files for which a service must start afresh. A static
// pod goes by its manifest, since the kubelet sees to it that what runs follows.
func (v *view) outdatedFilesOf(h *fsm.Host, service fsm.Service) []fsm.ManagedFile {
	seen := h.NodeSeen()
	if overridden(seen, service) && v.wantedNodeFiles(h)[service.Files()[0]] != "" {
		return service.Files()
	}
	if service.InPod() || !seen.Runs(service) {
		return v.wrongNodeFiles(h, service.Files())
	}
	return seen.Services[service].Loaded.Differing(v.wantedNodeFiles(h), service.Files())
}

// overridden reports whether the kubelet may be running a static pod from another file. Moving such a file
// away stops the pod, so one that does no harm stays until the pod's next restart.
func overridden(seen *fsm.NodeObservation, service fsm.Service) bool {
	return slices.ContainsFunc(seen.Duplicates, func(duplicate fsm.Duplicate) bool {
		return duplicate.Pod == service && (duplicate.Overrides || seen.Runs(service) && len(seen.Services[service].Loaded.Differing(seen.Files, service.Files())) > 0)
	})
}

func (v *view) outdatedServices(h *fsm.Host, among ...fsm.Service) []fsm.Service {
	return slices.DeleteFunc(slices.Clone(among), func(service fsm.Service) bool { return len(v.outdatedFilesOf(h, service)) == 0 })
}

func (v *view) outdatedControlPlane(h *fsm.Host) []fsm.Service {
	return v.outdatedServices(h, fsm.ControlPlane...)
}

// upgradesNode reports whether the node runs another kubelet or containerd than it should, which takes a drain to change.
func (v *view) upgradesNode(h *fsm.Host) bool {
	seen, want := h.NodeSeen(), v.wantedNodeFiles(h)
	differs := func(service fsm.Service, program fsm.ManagedFile) bool {
		return seen.Runs(service) && seen.Services[service].Loaded[program] != want[program]
	}
	return want != nil && (differs(fsm.Kubelet, fsm.FileKubelet) || differs(fsm.Containerd, fsm.FileContainerd))
}

// changesPinning reports whether the kubelet's new settings void its record of which CPUs and memory each container has.
func (v *view) changesPinning(h *fsm.Host) bool {
	return v.wantedNodeFiles(h) != nil && slices.Contains(v.outdatedFilesOf(h, fsm.Kubelet), fsm.FileKubeletSettings) && h.Node.Pinning != fsm.PinningOf(v.spec.Kubernetes, h.Config)
}

// needsDrain reports whether the node's pods must leave before its next restart.
func (v *view) needsDrain(h *fsm.Host) bool { return v.upgradesNode(h) || v.changesPinning(h) }

// restartOutdatedNodes rolls a change through the control planes, one at a time,
// and then through the nodes. The first host must stay healthy for policy.settle, and a roll halts at its first failure.
func restartOutdatedNodes(v *view, d *decision) {
	due := map[*fsm.Host][]fsm.Service{}
	hosts := fsm.Where(v.nodes, func(h *fsm.Host) bool {
		if h.Node.Started && !h.NodeDeparting() && h.Identified() && v.wantedNodeFiles(h) != nil {
			due[h] = v.dueForRestart(h)
		}
		// A control plane that is being repaired at its own version has not begun its upgrade.
		return len(due[h]) > 0 && (!isOfControlPlane(due[h]) || v.versionFor(h) == v.spec.Kubernetes.Version)
	})
	// One that waits for the schedule has no place in the order, or it would hold up a repair or its own canary.
	hosts = fsm.Where(hosts, func(h *fsm.Host) bool {
		held := h.Maintenance != fsm.Drained && d.stoppedBy(v.checkSchedule(v.nodeStep(h, due[h])))
		if held && v.isNodeInstalled(h) {
			loadRenewedCertificate(v, d, h)
		}
		return !held
	})
	if len(hosts) == 0 {
		return
	}
	failed := func(h *fsm.Host) bool { return v.Attempt(h.ID, fsm.RestartNode).Last != nil }
	slices.SortStableFunc(hosts, func(a, b *fsm.Host) int {
		return cmp.Or(firstIf(failed(a), failed(b)), firstIf(v.outOfService(a), v.outOfService(b)), firstIf(a.WantsControlPlane(), b.WantsControlPlane()), v.canaryFirst(a, b))
	})
	failedNodes := fsm.Where(v.nodes, func(h *fsm.Host) bool {
		// A worker may be unable to come back before the control planes have been upgraded.
		awaitsUpgrade := !h.WantsControlPlane() && v.olderAPIServer(h) != nil
		return h.Node.Disrupted && !awaitsUpgrade && !h.NodeDeparting() && h.Busy == 0 && !v.before(v.nodeDeadline(h))
	})
	// An API server's new names must be served before anyone is told to use them.
	uncertified := slices.ContainsFunc(v.controlPlanes, func(h *fsm.Host) bool {
		return h.WantsControlPlane() && h.ServesAPI() && v.passedNodePreflight(h) && v.wantedNodeFiles(h) != nil && v.nodeCertificateFault(h) != ""
	})
	// Until a roll has proved itself, one node at most loses its pods to it.
	drainsForRoll := func(h *fsm.Host) bool {
		return (v.isDisrupting(h) || h.Node.Eviction != nil && h.Maintenance == fsm.InService && h.Reboot == nil) && !isOfControlPlane(due[h]) && v.needsDrain(h) && !v.drainTimedOut(h)
	}
	draining := fsm.First(hosts, drainsForRoll)
	for _, h := range hosts {
		switch {
		case h.Maintenance == fsm.Drained:
			d.record(inMaintenance(h, "it needs a restart"))
		case !v.isNodeInstalled(h) || !v.hasImages(h) && !v.needsSettingsToPull(h):
		case len(failedNodes) > 0 && !h.Node.Disrupted && failedNodes[0].NeedsObservation():
			d.wait(h.ID, failedNodes[0].ID.Name+" to be observed")
		case len(failedNodes) > 0 && !h.Node.Disrupted:
			d.record(v.haltedByNode(h, failedNodes[0]))
		case failed(hosts[0]) && !failed(h) && !v.outOfService(h) && (isOfControlPlane(due[hosts[0]]) || !isOfControlPlane(due[h])):
			// It holds up no restart that it may itself be waiting for.
			d.waitBehind(h.ID, "the restart of "+hosts[0].ID.Name+" to succeed")
		case uncertified:
			d.waitBehind(h.ID, "the control planes' certificates")
		case !isOfControlPlane(due[h]) && d.stoppedBy(v.checkAddressSuits(h)):
		case d.stoppedBy(v.checkTasksBeforeRestart(h, v.editedFiles(h, due[h]))):
		case d.stoppedBy(v.checkFileSettled(h.ID)) || d.stoppedBy(v.checkRollAllows(h, due[h])) || !isOfControlPlane(due[h]) && d.stoppedBy(v.checkControlPlaneTrials(h)):
		case draining != nil && h.Node.Eviction == nil && !isOfControlPlane(due[h]) && len(v.unprovenServices(h, v.changingServices(h, due[h])...)) > 0:
			d.waitBehind(h.ID, draining.ID.Name+" to be drained, and to go first")
		default:
			if d.take(v.nodeStep(h, due[h]), func() { restartNode(v, d, h, due[h]) }); draining == nil && drainsForRoll(h) {
				draining = h
			}
		}
	}
}

// loadRenewedCertificate restarts a kubelet with the files that it has. The certificate cannot wait for the schedule, and an edit must not come along with it.
func loadRenewedCertificate(v *view, d *decision, h *fsm.Host) {
	if h.NodeSeen().Services[fsm.Kubelet].Loaded[fsm.FileKubeletSettings] != fsm.Previous || !v.anyAPIServes() {
		return
	}
	if standbys, shut := v.nodeGate(h, "restart it"); !d.stoppedBy(shut) {
		d.start(fsm.Action{Verb: fsm.RestartNode, Host: h.ID, Services: []fsm.Service{fsm.Kubelet}, Standbys: standbys, Why: "its kubelet's certificate has been renewed"})
	}
}

// editedFiles returns those that the services are outdated in, unless they only follow etcd's members, or a certificate needs them.
func (v *view) editedFiles(h *fsm.Host, services []fsm.Service) (files []fsm.ManagedFile) {
	if len(v.spec.Tasks) == 0 || v.lacksOnlyEndpoints(h, services) || slices.Contains(services, fsm.Kubelet) && servesOldCertificate(h) {
		return nil
	}
	for _, service := range services {
		files = append(files, v.outdatedFilesOf(h, service)...)
	}
	return files
}

// servesOldCertificate reports whether the kubelet has yet to load what is on its disk, as after a renewal.
func servesOldCertificate(h *fsm.Host) bool {
	seen := h.NodeSeen()
	return seen.Runs(fsm.Kubelet) && seen.Services[fsm.Kubelet].Loaded[fsm.FileKubeletSettings] != seen.Files[fsm.FileKubeletSettings]
}

// dueForRestart returns the services of a node that are to restart next, together.
func (v *view) dueForRestart(h *fsm.Host) []fsm.Service {
	if v.needsSettingsToPull(h) {
		return []fsm.Service{fsm.Containerd}
	}
	// A control plane may wait for a task for as long as that fails, and a certificate cannot.
	renewsFirst := servesOldCertificate(h) && v.agendaOf(h) != nil && v.InHealth(h)
	ofNode, ofControlPlane := v.outdatedServices(h, fsm.Containerd, fsm.Kubelet, fsm.Balancer), v.outdatedControlPlane(h)
	if len(ofControlPlane) == 0 || !h.WantsControlPlane() || renewsFirst {
		return ofNode
	}
	if len(ofNode) > 0 && v.Rolls[fsm.NodeRoll].Begun[h.ID] && v.olderAPIServer(h) == nil && v.checkSchedule(v.nodeStep(h, ofControlPlane)) != nil {
		// What it was drained for finishes, and a later change of its control plane waits for its own turn.
		return ofNode
	}
	return ofControlPlane
}

func isOfControlPlane(due []fsm.Service) bool { return slices.Contains(fsm.ControlPlane, due[0]) }

func restartNode(v *view, d *decision, h *fsm.Host, services []fsm.Service) {
	action := fsm.Action{Verb: fsm.RestartNode, Host: h.ID, Services: services, Files: v.filesFor(h, services), Why: "outdated: " + join(services)}
	switch {
	case isOfControlPlane(services):
		restartControlPlane(v, d, h, action)
	case !v.anyAPIServes():
		d.waitBehind(h.ID, "an API server")
	case h.Node.Disrupted && h.WantsControlPlane() && !controlPlaneServes(h):
		// Its kubelet is still bringing the control plane back.
	case isCutOffFromAPI(h):
		d.waitBehind(h.ID, "the API to answer it")
	case v.needsSettingsBeforeUpgrade(h):
		action.Services = fsm.Where(services, func(service fsm.Service) bool { return service != fsm.Containerd })
		action.Files, action.Why = withoutKubelet(v.filesFor(h, action.Services)), "it is not ready, and its kubelet's settings are outdated"
		restartNodeServices(v, d, h, action)
	case slices.Contains(services, fsm.Kubelet) && d.stoppedBy(v.checkKubeletSkew(h)):
	case v.upgradesNode(h) && !evicted(h):
		evictPods(v, d, h, "its kubelet or containerd is to be upgraded")
	case v.changesPinning(h) && !evicted(h):
		evictPods(v, d, h, "its kubelet's CPU or memory manager settings have changed")
	default:
		restartNodeServices(v, d, h, action)
	}
}

func restartNodeServices(v *view, d *decision, h *fsm.Host, action fsm.Action) {
	if standbys, shut := v.nodeGate(h, "restart it"); !d.stoppedBy(shut) {
		action.Standbys = standbys
		d.startAfresh(h, action)
	}
}

func restartControlPlane(v *view, d *decision, h *fsm.Host, action fsm.Action) {
	restartsAPI := slices.Contains(action.Services, fsm.APIServer)
	if waitForBackup(v, d, h) {
		return
	}
	if restartsAPI && h.ServesAPI() && v.spec.Etcd.External == nil && !slices.ContainsFunc(v.members, func(member *fsm.Host) bool {
		return v.Serving(member) && v.isIdle(member) && slices.Contains(v.fleet.EtcdEndpoints, member.ID.ClientURL())
	}) {
		d.waitBehind(h.ID, "an etcd member that is in the file to serve")
		return
	}
	if v.lacksOnlyEndpoints(h, action.Services) {
		if v.etcdIsChanging() && v.knowsMember(h, v.isStayingMember) {
			d.waitBehind(h.ID, "etcd's membership to settle")
			return
		}
		action.Why = "etcd's members have changed"
	}
	standbys, shut := v.controlPlaneGate(h, "restart it")
	if d.stoppedBy(shut) || restartsAPI && len(standbys) == 0 && d.stoppedBy(v.checkStandbyJoined(h)) {
		return
	}
	if action.Standbys = standbys; restartsAPI {
		action.Why += v.apiPauseNote(h, standbys)
	}
	d.startAfresh(h, action)
}

// needsSettingsBeforeUpgrade reports whether a control plane must be repaired on the kubelet that it has.
// The new one waits for the other API servers, and their upgrade waits for this node to be back.
func (v *view) needsSettingsBeforeUpgrade(h *fsm.Host) bool {
	failed := h.WantsControlPlane() && h.Node.Disrupted && !v.before(v.nodeDeadline(h))
	return failed && v.olderAPIServer(h) != nil && len(withoutKubelet(v.outdatedFilesOf(h, fsm.Kubelet))) > 0
}

func withoutKubelet(files []fsm.ManagedFile) []fsm.ManagedFile {
	return slices.DeleteFunc(slices.Clone(files), func(file fsm.ManagedFile) bool { return file == fsm.FileKubelet })
}

// checkStandbyJoined spares the API a pause, where another control plane is on its way in and does not wait for this one.
func (v *view) checkStandbyJoined(h *fsm.Host) *obstacle {
	standby := fsm.First(v.controlPlanes, func(other *fsm.Host) bool {
		return other != h && v.isJoiningControlPlane(other) && (other.Node.Started || !v.isBlocked(other.ID) && v.olderAPIServer(other) == nil)
	})
	if standby == nil || !h.ServesAPI() || v.spec.Etcd.External == nil && !v.knowsMember(h, v.isStayingMember) {
		return nil
	}
	return waitingBehind(h.ID, standby.ID.Name+" to serve the API meanwhile")
}

// lacksOnlyEndpoints reports whether etcd's member list is all that a control plane is behind in.
func (v *view) lacksOnlyEndpoints(h *fsm.Host, services []fsm.Service) bool {
	asItIs := *v.fleet.Fleet
	asItIs.EtcdEndpoints = h.NodeSeen().EtcdEndpoints
	return v.spec.Etcd.External == nil && len(services) == 1 && services[0] == fsm.APIServer &&
		asItIs.DigestOf(fsm.FileAPIServer, render.NodeOf(h)) == h.NodeSeen().Files[fsm.FileAPIServer]
}
