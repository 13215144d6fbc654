package plan

import (
	"cmp"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// joinNodes starts every node that is installed, all at once. No control plane
// is the first: each needs only etcd, and a worker needs any one of them.
func joinNodes(v *view, d *decision) {
	for _, h := range v.nodes {
		if h.Node.Started || !v.isNodeInstalled(h) || !v.hasImages(h) || !h.NodeSeen().Runs(fsm.Containerd) {
			continue
		}
		switch {
		case waitForPolicyAgent(v, d, h):
		case v.lacksFirewallRules(h):
			d.waitBehind(h.ID, "its firewall to be opened")
		case v.nameIsTaken(h):
			d.waitBehind(h.ID, "the node of its name at "+v.Namesake(h).ID.Address+" to leave")
		case h.WantsControlPlane() && !v.etcdServes(h):
			d.waitBehind(h.ID, "etcd")
		case !h.WantsControlPlane() && !slices.ContainsFunc(v.controlPlanes, controlPlaneServes):
			d.waitBehind(h.ID, "a control plane")
		case h.WantsControlPlane() && waitForBackup(v, d, h):
		case !d.stoppedBy(v.checkKubeletSkew(h)):
			services := slices.DeleteFunc(v.NodeServices(h), func(service fsm.Service) bool { return service == fsm.Containerd })
			d.start(withDuplicates(h, fsm.Action{
				Verb: fsm.JoinNode, Host: h.ID, Services: services, Files: slices.Concat(v.filesFor(h, services), v.wrongNodeFiles(h, fsm.Routes)),
				Through: v.apiServers(h), Why: "it is in the file and its kubelet has yet to start",
			}, services))
		}
	}
}

// etcdServes is the first gate. Founders are waited for, so that an API server is not started just to be restarted.
func (v *view) etcdServes(h *fsm.Host) bool {
	if external := v.spec.Etcd.External; external != nil {
		return len(h.NodeSeen().SilentEtcd) < len(external.Endpoints)
	}
	return v.anyServing() && len(v.fleet.EtcdEndpoints) > 0
}

// versionFor returns the version of Kubernetes that the node is to have now.
func (v *view) versionFor(h *fsm.Host) config.Version { return v.fleet.For(h).Spec.Kubernetes.Version }

// checkKubeletSkew holds back a kubelet while it would be newer than an API server.
func (v *view) checkKubeletSkew(h *fsm.Host) *obstacle {
	if older := v.olderAPIServer(h); older != nil {
		return waitingBehind(h.ID, "the API server of "+older.ID.Name+" to be upgraded")
	}
	return nil
}

// olderAPIServer returns a control plane that the node's kubelet would be newer than, or nil. One on its
// way out is never upgraded, so it does not hold up a control plane, which it may be waiting for.
func (v *view) olderAPIServer(h *fsm.Host) *fsm.Host {
	for _, other := range v.controlPlanes {
		version := other.Node.APIVersion
		if api := other.NodeSeen().Services[fsm.APIServer]; api.Ready && other.Identified() && !h.WantsControlPlane() {
			// It may be left from the machine's former name, and the balancers know it all the same.
			version = cmp.Or(version, api.Version)
		}
		counts := other.WantsControlPlane() || other.ServesAPI() && !h.WantsControlPlane()
		if counts && version != (config.Version{}) && version.Minor < v.versionFor(h).Minor {
			return other
		}
	}
	return nil
}

// filesFor returns what services need in order to start afresh. A static pod
// starts afresh by getting its manifest anew.
func (v *view) filesFor(h *fsm.Host, services []fsm.Service) []fsm.ManagedFile {
	var files []fsm.ManagedFile
	for _, service := range services {
		if service.InPod() {
			files = append(files, service.Files()...)
		} else {
			files = append(files, v.wrongNodeFiles(h, service.Files())...)
		}
		if service == fsm.Containerd {
			files = append(files, v.wrongNodeFiles(h, []fsm.ManagedFile{fsm.FileShim})...)
		}
	}
	return files
}

// labelNodes keeps each Node object in being, with the labels and taints that the file gives it.
func labelNodes(v *view, d *decision) {
	for _, h := range v.nodes {
		object := h.NodeSeen().Object
		if !v.canActOnWantedNode(h) || !h.Node.Started || object == nil || v.nameIsTaken(h) {
			continue
		}
		switch {
		case !object.Exists && v.Kubernetes.Unswept:
			d.waitBehind(h.ID, "stale Nodes from the snapshot to be deleted, since one may have its pod subnet")
		case !object.Exists:
			// It was deleted, or is that of a control plane that started before any API server did.
			d.startThrough(h, fsm.Action{Verb: fsm.Label, Why: "it has no Node object"})
		case object.Marks == v.fleet.Marks(h.Config, render.NodeOf(h)).Digest(), stopsWorking(h) && !evicted(h):
		case object.Marks == "" || !d.stoppedBy(v.checkFileSettled(h.ID)):
			d.startThrough(h, fsm.Action{Verb: fsm.Label, Why: "its labels or taints differ from the file's"})
		}
	}
}

// stopsWorking reports whether the node runs ordinary pods, and stays as a control plane alone.
func stopsWorking(h *fsm.Host) bool {
	object := h.NodeSeen().Object
	return h.WantsControlPlane() && !h.Config.Has(config.RoleWorker) && object != nil && object.Worker
}
