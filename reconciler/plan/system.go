package plan

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/fsm"
)

// configureSystem has kubeadm make its ConfigMaps, kube-proxy and CoreDNS, on any control plane.
func configureSystem(p *planner) {
	system := p.Kubernetes.System
	if p.Kubernetes.Keys == nil || p.isOpen(fsm.Configure) || p.isOpen(fsm.BindAdmins) || system == nil || p.Kubernetes.Stale {
		return
	}
	parts := system.Files.Differing(p.fleet.System(), fsm.SystemFiles)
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
			(len(p.outdatedControlPlane(h)) > 0 || h.Maintenance != fsm.Drained && (h.Node.Disrupted || h.Node.Trial != nil) ||
				h.Maintenance == fsm.InService && len(p.outdatedIn(h, fsm.Kubelet)) > 0)
	})
	switch {
	case p.hasUnmovedNodes():
		// kube-proxy is about to be sent the way that only a moved node has.
		p.queue(cluster, "every adopted node to be in reckon's layout")
	case len(system.Files) > 0 && (behind || p.etcdIsChanging()):
		p.queue(cluster, "the control planes to be up to date")
	case len(able) == 0:
		p.queue(cluster, "a control plane to be free")
		wanted := filter(p.controlPlanes, (*fsm.Host).WantsControlPlane)
		if !slices.ContainsFunc(wanted, func(h *fsm.Host) bool { return h.Maintenance != fsm.Drained }) {
			p.block(wanted[0].ID, reasonInMaintenance, "kube-system needs a change, and every control plane is in maintenance", "reckon uncordon "+wanted[0].ID.Name)
		}
	case len(system.Files) == 0 || !p.tentative(able[0]):
		h := slices.MinFunc(able, func(a, b *fsm.Host) int {
			return p.Attempt(a.ID, fsm.Configure).Failures - p.Attempt(b.ID, fsm.Configure).Failures
		})
		p.start(fsm.Action{Verb: fsm.Configure, Host: h.ID, Files: parts, Through: []fsm.HostID{h.ID}, Why: "missing or changed: " + join(parts)})
	}
}

// etcdIsChanging reports whether the member list is about to change again.
func (p *planner) etcdIsChanging() bool {
	return p.turn != "" || slices.ContainsFunc(p.members, func(h *fsm.Host) bool {
		return h.Member.Wanted && !h.Member.Voter && len(p.blocked[h.ID]) == 0
	})
}

// reportLeaders is for a controller manager or a scheduler that is ready on every host, and leads on none.
func (p *planner) reportLeaders() {
	system, asked := p.Kubernetes.System, filter(p.controlPlanes, controlPlaneServes)
	switch {
	case system == nil || system.Leaderless == "" || len(asked) == 0:
	case p.before(p.Kubernetes.Changed.Add(p.spec.Policy.ReadyTimeout.Duration)):
		p.wait(cluster, "a "+string(system.Leaderless)+" to lead")
		p.plan.Watch = append(p.plan.Watch, asked[0].ID)
	default:
		p.block(cluster, reasonNoLeader, "no "+string(system.Leaderless)+" holds its lease, so none does its work: "+system.Complaint,
			"correct "+settingsOf[system.Leaderless]+" in the file; if it has lost its rights, an API server puts them back as it starts: on "+
				asked[0].ID.Name+", crictl stop $(crictl ps -q --name kube-apiserver)")
	}
}

// reportDNS waits for one pod of CoreDNS.
func (p *planner) reportDNS() {
	asked := filter(p.controlPlanes, (*fsm.Host).ServesAPI)
	switch system := p.Kubernetes.System; {
	case len(asked) == 0:
	case system == nil || p.Kubernetes.Stale:
		p.wait(cluster, "a look at kube-system")
		p.plan.Watch = append(p.plan.Watch, asked[0].ID)
	case system.DNS || system.Files[fsm.FileCoreDNS] == "":
	case !slices.ContainsFunc(p.nodes, func(h *fsm.Host) bool { return h.Node.State == fsm.Healthy && !p.outOfService(h) }):
		if len(p.plan.Blocks)+len(p.plan.Waits) > 0 {
			p.queue(cluster, "a node to run DNS on")
		}
	case p.before(p.dnsSince().Add(p.spec.Policy.ReadyTimeout.Duration)):
		p.wait(cluster, "DNS to be ready")
		p.plan.Watch = append(p.plan.Watch, asked[0].ID)
	default:
		p.block(cluster, reasonDNSNotReady, "no pod of CoreDNS is ready: "+system.Trouble, dnsFix(system.Trouble))
	}
}

// reportRollouts waits for kube-proxy and CoreDNS to be rolled out, for as long as that advances. It holds nothing else up.
func (p *planner) reportRollouts() {
	system, asked := p.Kubernetes.System, filter(p.controlPlanes, (*fsm.Host).ServesAPI)
	if len(asked) == 0 || system == nil || p.Kubernetes.Stale {
		return
	}
	for _, part := range slices.Sorted(maps.Keys(system.Rollouts)) {
		// A node that has only just come or been restarted has had no time to start its pod.
		since, trouble := p.Kubernetes.Advanced[part], system.Rollouts[part].Trouble
		for _, h := range p.nodes {
			if h.Node.State == fsm.Healthy && h.Node.Since.After(since) {
				since = h.Node.Since
			}
		}
		switch {
		case p.nodeIsArriving() || p.before(since.Add(p.spec.Policy.ReadyTimeout.Duration)):
			p.wait(cluster, string(part)+" to be rolled out")
			p.plan.Watch = append(p.plan.Watch, asked[0].ID)
		case part == fsm.FileCoreDNS:
			p.block(cluster, reasonDNSNotReady, "CoreDNS is not rolled out: "+trouble, dnsFix(trouble))
		default:
			p.block(cluster, reasonProxyNotReady, "kube-proxy is not rolled out: "+trouble,
				"correct kubernetes.kubeProxy, kubernetes.imageRepository or containerd.registries in the file; "+
					"if someone has changed it by hand: kubectl -n kube-system rollout undo daemonset kube-proxy")
		}
	}
}

func isRolling(s *fsm.State, part fsm.ManagedFile) bool {
	return s.Kubernetes.System != nil && s.Kubernetes.System.Rollouts[part].Trouble != ""
}

func dnsFix(trouble string) string {
	switch {
	case strings.Contains(trouble, "cannot be scheduled"):
		return "kubectl uncordon a node, or in the file add a worker or remove a node's taints"
	case strings.Contains(trouble, "cannot pull"):
		return "correct kubernetes.corednsVersion, kubernetes.imageRepository or containerd.registries in the file"
	case strings.Contains(trouble, "plugin/loop"):
		return "set kubernetes.kubelet.resolvConf to a file on the hosts that names no loopback address; then: kubectl -n kube-system rollout restart deployment coredns"
	case strings.Contains(trouble, "Corefile"):
		return "kubectl -n kube-system edit configmap coredns; then: kubectl -n kube-system rollout restart deployment coredns"
	}
	return "kubectl -n kube-system describe pods -l k8s-app=kube-dns says more; to replace the pods: kubectl -n kube-system rollout restart deployment coredns"
}

// dnsSince is from when DNS could have been ready: since it last changed, and since the first node that is healthy now became so.
func (p *planner) dnsSince() time.Time {
	healthy := filter(p.nodes, func(h *fsm.Host) bool { return h.Node.State == fsm.Healthy })
	first := slices.MinFunc(healthy, func(a, b *fsm.Host) int { return a.Node.Since.Compare(b.Node.Since) })
	return slices.MaxFunc([]time.Time{first.Node.Since, p.Kubernetes.Changed}, time.Time.Compare)
}
