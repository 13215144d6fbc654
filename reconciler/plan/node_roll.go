package plan

import (
	"cmp"
	"slices"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// outdatedIn returns the parts for which a service must start afresh. A static
// pod goes by its manifest, since the kubelet sees to it that what runs follows.
func (p *planner) outdatedIn(h *fsm.Host, service fsm.Service) []fsm.ManagedFile {
	seen := h.NodeSeen()
	if overridden(seen, service) && p.nodeWant(h)[service.Files()[0]] != "" {
		return service.Files()
	}
	if service.InPod() || !seen.Runs(service) {
		return p.wrongNodeFiles(h, service.Files())
	}
	return seen.Services[service].Loaded.Differing(p.nodeWant(h), service.Files())
}

// overridden reports whether the kubelet may be running a static pod from another file. Moving such a file
// away stops the pod, so one that does no harm stays until the pod's next restart.
func overridden(seen *fsm.NodeObservation, service fsm.Service) bool {
	return slices.ContainsFunc(seen.Duplicates, func(duplicate fsm.Duplicate) bool {
		return duplicate.Pod == service && (duplicate.Overrides || seen.Runs(service) && len(seen.Services[service].Loaded.Differing(seen.Files, service.Files())) > 0)
	})
}

func (p *planner) outdated(h *fsm.Host, among ...fsm.Service) []fsm.Service {
	return slices.DeleteFunc(slices.Clone(among), func(service fsm.Service) bool { return len(p.outdatedIn(h, service)) == 0 })
}

func (p *planner) outdatedControlPlane(h *fsm.Host) []fsm.Service {
	return p.outdated(h, fsm.ControlPlane...)
}

// upgradesNode reports whether the node runs another kubelet or containerd than it should, which takes a drain to change.
func (p *planner) upgradesNode(h *fsm.Host) bool {
	seen, want := h.NodeSeen(), p.nodeWant(h)
	differs := func(service fsm.Service, program fsm.ManagedFile) bool {
		return seen.Runs(service) && seen.Services[service].Loaded[program] != want[program]
	}
	return want != nil && (differs(fsm.Kubelet, fsm.FileKubelet) || differs(fsm.Containerd, fsm.FileContainerd))
}

// repins reports whether the kubelet's new settings void its record of which CPUs and memory each container has.
func (p *planner) repins(h *fsm.Host) bool {
	return p.nodeWant(h) != nil && slices.Contains(p.outdatedIn(h, fsm.Kubelet), fsm.FileKubeletSettings) && h.Node.Pinning != fsm.PinningOf(p.spec.Kubernetes)
}

// needsDrain reports whether the node's pods must leave before its next restart.
func (p *planner) needsDrain(h *fsm.Host) bool { return p.upgradesNode(h) || p.repins(h) }

// restartOutdatedNodes rolls a change through the control planes, one at a time,
// and then through the nodes. The first host must stay healthy for policy.settle, and a roll halts at its first failure.
func restartOutdatedNodes(p *planner) {
	due := map[*fsm.Host][]fsm.Service{}
	hosts := filter(p.nodes, func(h *fsm.Host) bool {
		if h.Node.Started && !h.NodeDeparting() && h.Identified() && p.nodeWant(h) != nil {
			due[h] = p.dueForRestart(h)
		}
		return len(due[h]) > 0
	})
	if len(hosts) == 0 {
		return
	}
	failed := func(h *fsm.Host) bool { return p.Attempt(h.ID, fsm.RestartNode).Last != nil }
	slices.SortStableFunc(hosts, func(a, b *fsm.Host) int {
		return cmp.Or(firstIf(failed(a), failed(b)), firstIf(p.outOfService(a), p.outOfService(b)), firstIf(a.WantsControlPlane(), b.WantsControlPlane()))
	})
	casualties := filter(p.nodes, func(h *fsm.Host) bool {
		// A worker may be unable to come back before the control planes have been upgraded.
		awaitsUpgrade := !h.WantsControlPlane() && p.olderAPIServer(h) != nil
		return h.Node.Disrupted && !awaitsUpgrade && !h.NodeDeparting() && h.Busy == 0 && !p.before(p.nodeDeadline(h))
	})
	// An API server's new names must be served before anyone is told to use them.
	uncertified := slices.ContainsFunc(p.controlPlanes, func(h *fsm.Host) bool {
		return h.WantsControlPlane() && h.ServesAPI() && p.nodeCleared[h] && p.nodeWant(h) != nil && p.nodeCertificateFault(h) != ""
	})
	// Until a roll has proved itself, one node at most loses its pods to it.
	drainsForRoll := func(h *fsm.Host) bool {
		return (p.disrupting[h] || h.Node.Eviction != nil && h.Maintenance == fsm.InService && h.Reboot == nil) && !ofControlPlane(due[h]) && p.needsDrain(h) && !p.drainTimedOut(h)
	}
	var draining *fsm.Host
	if i := slices.IndexFunc(hosts, drainsForRoll); i >= 0 {
		draining = hosts[i]
	}
	for _, h := range hosts {
		switch {
		case h.Maintenance == fsm.Drained:
			p.block(h.ID, reasonInMaintenance, "it needs a restart, and is in maintenance", "reckon uncordon "+h.ID.Name)
		case !p.nodeInstalled(h) || !p.hasImages(h) && !p.needsSettingsToPull(h):
		case len(casualties) > 0 && !h.Node.Disrupted && casualties[0].NeedsObservation():
			p.wait(h.ID, "a look at "+casualties[0].ID.Name)
		case len(casualties) > 0 && !h.Node.Disrupted:
			p.haltNodeRoll(h, casualties[0])
		case failed(hosts[0]) && !failed(h) && !p.outOfService(h) && (ofControlPlane(due[hosts[0]]) || !ofControlPlane(due[h])):
			// It holds up no restart that it may itself be waiting for.
			p.queue(h.ID, "the restart of "+hosts[0].ID.Name+" to succeed")
		case uncertified:
			p.queue(h.ID, "the control planes' certificates")
		case p.tasksBeforeRestart(h, p.editedFiles(h, due[h])):
		case p.tentative(h) || !p.mayChange(h, due[h]) || !ofControlPlane(due[h]) && p.awaitsControlPlane(h):
		case draining != nil && h.Node.Eviction == nil && !ofControlPlane(due[h]) && len(p.unproven(p.changing(h, due[h])...)) > 0:
			p.queue(h.ID, draining.ID.Name+" to be drained, and to go first")
		default:
			if p.restartNode(h, due[h]); draining == nil && drainsForRoll(h) {
				draining = h
			}
		}
	}
}

// editedFiles returns those that the services are outdated in, unless they only follow etcd's members, or a certificate needs them.
func (p *planner) editedFiles(h *fsm.Host, services []fsm.Service) (parts []fsm.ManagedFile) {
	if len(p.spec.Tasks) == 0 || p.lacksOnlyEndpoints(h, services) || slices.Contains(services, fsm.Kubelet) && servesOldCertificate(h) {
		return nil
	}
	for _, service := range services {
		parts = append(parts, p.outdatedIn(h, service)...)
	}
	return parts
}

// servesOldCertificate reports whether the kubelet has yet to load what is on its disk, as after a renewal.
func servesOldCertificate(h *fsm.Host) bool {
	seen := h.NodeSeen()
	return seen.Runs(fsm.Kubelet) && seen.Services[fsm.Kubelet].Loaded[fsm.FileKubeletSettings] != seen.Files[fsm.FileKubeletSettings]
}

// dueForRestart returns the services of a node that are to restart next, together.
func (p *planner) dueForRestart(h *fsm.Host) []fsm.Service {
	if p.needsSettingsToPull(h) {
		return []fsm.Service{fsm.Containerd}
	}
	// A control plane may wait for a task for as long as that fails, and a certificate cannot.
	renewsFirst := servesOldCertificate(h) && p.agendaOf(h) != nil && p.InHealth(h)
	if services := p.outdatedControlPlane(h); len(services) > 0 && h.WantsControlPlane() && !renewsFirst {
		return services
	}
	return p.outdated(h, fsm.Containerd, fsm.Kubelet, fsm.Balancer)
}

func ofControlPlane(due []fsm.Service) bool { return slices.Contains(fsm.ControlPlane, due[0]) }

func (p *planner) restartNode(h *fsm.Host, services []fsm.Service) {
	action := fsm.Action{Verb: fsm.RestartNode, Host: h.ID, Services: services, Files: p.filesFor(h, services), Why: "outdated: " + join(services)}
	var open bool
	switch {
	case ofControlPlane(services) && p.awaitsBackup(h):
	case ofControlPlane(services):
		if slices.Contains(services, fsm.APIServer) && h.ServesAPI() && p.spec.Etcd.External == nil && !slices.ContainsFunc(p.members, func(member *fsm.Host) bool {
			return p.Serving(member) && slices.Contains(p.fleet.EtcdEndpoints, member.ID.ClientURL())
		}) {
			p.queue(h.ID, "an etcd member that stays to serve")
			return
		}
		if p.lacksOnlyEndpoints(h, services) {
			if p.etcdIsChanging() && p.knowsMember(h, p.stays) {
				p.queue(h.ID, "etcd's membership to settle")
				return
			}
			action.Why = "etcd's members have changed"
		}
		action.Standbys, open = p.controlPlaneGate(h, "restart it")
		if slices.Contains(services, fsm.APIServer) {
			if open && len(action.Standbys) == 0 && p.awaitsStandby(h) {
				return
			}
			action.Why += p.apiPauseNote(h, action.Standbys)
		}
	case !slices.ContainsFunc(p.controlPlanes, (*fsm.Host).ServesAPI):
		p.queue(h.ID, "an API server")
	case h.Node.Disrupted && h.WantsControlPlane() && !controlPlaneServes(h):
		// Its kubelet is still bringing the control plane back.
	case cutOff(h):
		p.queue(h.ID, "the API to answer it")
	case p.needsSettingsBeforeUpgrade(h):
		action.Services = slices.DeleteFunc(slices.Clone(services), func(service fsm.Service) bool { return service == fsm.Containerd })
		action.Files, action.Why = withoutKubelet(p.filesFor(h, action.Services)), "it is not ready, and its kubelet's settings are outdated"
		action.Standbys, open = p.nodeGate(h, "restart it")
	case slices.Contains(services, fsm.Kubelet) && !p.mayRunKubelet(h):
	case p.upgradesNode(h) && !evicted(h):
		p.evict(h, "its kubelet or containerd is to be upgraded")
	case p.repins(h) && !evicted(h):
		p.evict(h, "its kubelet is to share out CPUs or memory in another way")
	default:
		action.Standbys, open = p.nodeGate(h, "restart it")
	}
	if open {
		p.startAfresh(h, action)
	}
}

// needsSettingsBeforeUpgrade reports whether a control plane must be repaired on the kubelet that it has.
// The new one waits for the other API servers, and their upgrade waits for this node to be back.
func (p *planner) needsSettingsBeforeUpgrade(h *fsm.Host) bool {
	casualty := h.WantsControlPlane() && h.Node.Disrupted && !p.before(p.nodeDeadline(h))
	return casualty && p.olderAPIServer(h) != nil && len(withoutKubelet(p.outdatedIn(h, fsm.Kubelet))) > 0
}

func withoutKubelet(parts []fsm.ManagedFile) []fsm.ManagedFile {
	return slices.DeleteFunc(slices.Clone(parts), func(part fsm.ManagedFile) bool { return part == fsm.FileKubelet })
}

// awaitsStandby spares the API a pause, where another control plane is on its way in and does not wait for this one.
func (p *planner) awaitsStandby(h *fsm.Host) bool {
	i := slices.IndexFunc(p.controlPlanes, func(other *fsm.Host) bool {
		return other != h && p.coming(other) && (other.Node.Started || len(p.blocked[other.ID]) == 0 && p.olderAPIServer(other) == nil)
	})
	if i < 0 || !h.ServesAPI() || p.spec.Etcd.External == nil && !p.knowsMember(h, p.stays) {
		return false
	}
	p.queue(h.ID, p.controlPlanes[i].ID.Name+" to serve the API meanwhile")
	return true
}

// lacksOnlyEndpoints reports whether etcd's member list is all that a control plane is behind in.
func (p *planner) lacksOnlyEndpoints(h *fsm.Host, services []fsm.Service) bool {
	asItIs := *p.fleet.Fleet
	asItIs.EtcdEndpoints = h.NodeSeen().EtcdEndpoints
	return p.spec.Etcd.External == nil && len(services) == 1 && services[0] == fsm.APIServer &&
		asItIs.DigestOf(fsm.FileAPIServer, render.NodeOf(h)) == h.NodeSeen().Files[fsm.FileAPIServer]
}
