package plan

import (
	"cmp"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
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
		case h.WantsControlPlane() && p.awaitsBackup(h):
		case p.mayRunKubelet(h):
			services := slices.DeleteFunc(p.NodeServices(h), func(service fsm.Service) bool { return service == fsm.Containerd })
			p.start(withDuplicates(h, fsm.Action{
				Verb: fsm.JoinNode, Host: h.ID, Services: services, Files: slices.Concat(p.filesFor(h, services), p.wrongNodeFiles(h, fsm.Routes)),
				Through: p.apiServers(h), Why: "it is in the file and its kubelet has yet to start",
			}, services))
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
		if api := other.NodeSeen().Services[fsm.APIServer]; api.Ready && other.Identified() && !h.WantsControlPlane() {
			// It may be left from the machine's former name, and the balancers know it all the same.
			version = cmp.Or(version, api.Version)
		}
		counts := other.WantsControlPlane() || other.ServesAPI() && !h.WantsControlPlane()
		if counts && version != (config.Version{}) && version.Minor < p.spec.Kubernetes.Version.Minor {
			return other
		}
	}
	return nil
}

// filesFor returns what services need in order to start afresh. A static pod
// starts afresh by getting its manifest anew.
func (p *planner) filesFor(h *fsm.Host, services []fsm.Service) []fsm.ManagedFile {
	var parts []fsm.ManagedFile
	for _, service := range services {
		if service.InPod() {
			parts = append(parts, service.Files()...)
		} else {
			parts = append(parts, p.wrongNodeFiles(h, service.Files())...)
		}
		if service == fsm.Containerd {
			parts = append(parts, p.wrongNodeFiles(h, []fsm.ManagedFile{fsm.FileShim})...)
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
