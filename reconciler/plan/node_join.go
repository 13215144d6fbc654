package plan

import (
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// joinNodes starts every node that is installed, all at once. No control plane
// is the first: each needs only etcd, and a worker needs any one of them.
func joinNodes(p *planner) {
	for _, h := range p.nodes {
		if h.Node.Started || !p.nodeInstalled(h) || !p.hasImages(h) || !h.NodeSeen().Runs(fsm.Containerd) {
			continue
		}
		other := p.Namesake(h)
		switch {
		case other != nil && other.Node.Listed:
			p.queue(h.ID, "the node of its name at "+other.ID.Address+" to leave")
		case h.WantsControlPlane() && !p.etcdServes(h):
			p.queue(h.ID, "etcd")
		case !h.WantsControlPlane() && !slices.ContainsFunc(p.controlPlanes, controlPlaneServes):
			p.queue(h.ID, "a control plane")
		case p.mayRunKubelet(h):
			services := slices.DeleteFunc(p.NodeServices(h), func(service fsm.Service) bool { return service == fsm.Containerd })
			p.start(fsm.Action{
				Verb: fsm.JoinNode, Host: h.ID, Services: services, Parts: slices.Concat(p.partsFor(h, services), p.wrongNodeParts(h, fsm.Routes)),
				Through: p.apiServers(h), Why: "it is in the file and its kubelet has yet to start",
			})
		}
	}
}

// etcdServes is the first gate. Founders are waited for, so that an API server is not started just to be restarted.
func (p *planner) etcdServes(h *fsm.Host) bool {
	if external := p.spec.Etcd.External; external != nil {
		return len(h.NodeSeen().SilentEtcd) < len(external.Endpoints)
	}
	return p.anyServing() && len(p.fleet.EtcdEndpoints) > 0
}

// mayRunKubelet reports whether a kubelet of the file's version may start. If not, the host waits.
func (p *planner) mayRunKubelet(h *fsm.Host) bool {
	older := p.olderAPIServer(h)
	if older != nil {
		p.queue(h.ID, "the API server of "+older.ID.Name+" to be upgraded")
	}
	return older == nil
}

// olderAPIServer returns a control plane that the node's kubelet would be newer than, or nil. One on its
// way out is never upgraded, so it does not hold up a control plane, which it may be waiting for.
func (p *planner) olderAPIServer(h *fsm.Host) *fsm.Host {
	for _, other := range p.controlPlanes {
		version := other.Node.APIVersion
		counts := other.WantsControlPlane() || other.ServesAPI() && !h.WantsControlPlane()
		if counts && version != (config.Version{}) && version.Minor < p.spec.Kubernetes.Version.Minor {
			return other
		}
	}
	return nil
}

// partsFor returns what services need in order to start afresh. A static pod
// starts afresh by getting its manifest anew.
func (p *planner) partsFor(h *fsm.Host, services []fsm.Service) []fsm.Part {
	var parts []fsm.Part
	for _, service := range services {
		if service.InPod() {
			parts = append(parts, service.Parts()...)
		} else {
			parts = append(parts, p.wrongNodeParts(h, service.Parts())...)
		}
		if service == fsm.Containerd {
			parts = append(parts, p.wrongNodeParts(h, []fsm.Part{fsm.PartShim})...)
		}
	}
	return parts
}

// apiServers returns a few control planes whose API an action about the host can use, those that stay first.
func (p *planner) apiServers(h *fsm.Host) []fsm.HostID {
	serving := filter(p.controlPlanes, func(other *fsm.Host) bool { return other.ServesAPI() && !p.ClaimedByOther(other) })
	settled := func(other *fsm.Host) bool { return other.WantsControlPlane() && !p.disrupting[other] && other != h }
	slices.SortStableFunc(serving, func(a, b *fsm.Host) int { return firstIf(settled(a), settled(b)) })
	return ids(serving[:min(len(serving), 3)])
}

// startThrough plans an action that needs the API.
func (p *planner) startThrough(h *fsm.Host, action fsm.Action) {
	if action.Host, action.Through = h.ID, p.apiServers(h); len(action.Through) == 0 {
		p.queue(h.ID, "an API server")
		return
	}
	p.start(action)
}

// labelNodes keeps each Node object in being, with the labels and taints that the file gives it.
func labelNodes(p *planner) {
	for _, h := range p.nodes {
		object := h.NodeSeen().Object
		if other := p.Namesake(h); !p.nodeKept(h) || !h.Node.Started || object == nil || other != nil && other.Node.Listed {
			continue
		}
		switch {
		case !object.Exists:
			// It was deleted, or is that of a control plane that started before any API server did.
			p.startThrough(h, fsm.Action{Verb: fsm.Label, Why: "it has no Node object"})
		case object.Marks == render.MarksOf(h.Config).Digest(), stopsWorking(h) && !evicted(h):
		case object.Marks == "" || !p.tentative(h):
			p.startThrough(h, fsm.Action{Verb: fsm.Label, Why: "its labels or taints differ from the file's"})
		}
	}
}

// stopsWorking reports whether the node runs ordinary pods, and stays as a control plane alone.
func stopsWorking(h *fsm.Host) bool {
	object := h.NodeSeen().Object
	return h.WantsControlPlane() && !h.Config.Has(config.RoleWorker) && object != nil && object.Worker
}

// configureSystem has kubeadm make its ConfigMaps, kube-proxy and CoreDNS, on any control plane.
func configureSystem(p *planner) {
	system := p.Kubernetes.System
	if p.Kubernetes.Keys == nil || p.isOpen(fsm.Configure) || system == nil || p.Kubernetes.Stale {
		return
	}
	parts := system.Parts.Differing(p.fleet.System(), fsm.SystemParts)
	if len(parts) == 0 {
		return
	}
	able := filter(p.controlPlanes, func(h *fsm.Host) bool {
		object := h.NodeSeen().Object
		return p.nodeInstalled(h) && h.WantsControlPlane() && controlPlaneServes(h) && object != nil && object.Exists
	})
	// What a control plane has been seen to run is recorded, and no sooner; nor may kube-proxy be newer
	// than an API server, or be sent to an endpoint that no kubelet has reached.
	behind := slices.ContainsFunc(p.controlPlanes, func(h *fsm.Host) bool {
		return h.WantsControlPlane() && h.Node.Started && h.Identified() && p.nodeWant(h) != nil &&
			(len(p.outdatedControlPlane(h)) > 0 || len(p.outdatedIn(h, fsm.Kubelet)) > 0 && h.Maintenance == fsm.InService || h.Node.Disrupted)
	})
	switch {
	case p.hasUnmovedNodes():
		// kube-proxy is about to be sent the way that only a moved node has.
		p.queue(cluster, "every adopted node to be in reckon's layout")
	case len(system.Parts) > 0 && (behind || p.etcdIsChanging()):
		p.queue(cluster, "the control planes to be up to date")
	case len(able) == 0:
		p.queue(cluster, "a control plane to be free")
		wanted := filter(p.controlPlanes, (*fsm.Host).WantsControlPlane)
		if !slices.ContainsFunc(wanted, func(h *fsm.Host) bool { return h.Maintenance != fsm.Drained }) {
			p.block(wanted[0].ID, reasonInMaintenance, "kube-system needs a change, and every control plane is in maintenance", "reckon uncordon "+wanted[0].ID.Name)
		}
	case len(system.Parts) == 0 || !p.tentative(able[0]):
		h := slices.MinFunc(able, func(a, b *fsm.Host) int {
			return p.Attempt(a.ID, fsm.Configure).Failures - p.Attempt(b.ID, fsm.Configure).Failures
		})
		p.start(fsm.Action{Verb: fsm.Configure, Host: h.ID, Parts: parts, Through: []fsm.HostID{h.ID}, Why: "missing or changed: " + join(parts)})
	}
}

// etcdIsChanging reports whether the member list is about to change again.
func (p *planner) etcdIsChanging() bool {
	return p.turn != "" || slices.ContainsFunc(p.members, func(h *fsm.Host) bool {
		return h.Member.Wanted && !h.Member.Voter && len(p.blocked[h.ID]) == 0
	})
}
