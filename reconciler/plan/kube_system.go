package plan

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// configureSystem has kubeadm make its ConfigMaps, kube-proxy and CoreDNS, on any control plane. The agent for NetworkPolicy goes with those.
func configureSystem(v *view, d *decision) {
	system := v.Kubernetes.System
	if v.Kubernetes.Keys == nil || v.isUnderWay(fsm.Configure) || v.isUnderWay(fsm.BindAdmins) || system == nil || v.Kubernetes.Stale {
		return
	}
	files := system.Files.Differing(v.fleet.System(), fsm.SystemFiles)
	files = slices.DeleteFunc(files, func(file fsm.ManagedFile) bool {
		return file == fsm.FilePolicyAgent && v.awaitsPolicyImage() || file == fsm.FileClusterInfo && v.fleet.PublishedServer() == ""
	})
	if len(files) == 0 {
		return
	}
	now := fsm.Where(files, func(file fsm.ManagedFile) bool {
		return !rollsPods(system, file) || v.Overridden || v.nextWindow().IsZero()
	})
	able := fsm.Where(v.controlPlanes, func(h *fsm.Host) bool {
		object := h.NodeSeen().Object
		return v.isNodeInstalled(h) && h.WantsControlPlane() && controlPlaneServes(h) && object != nil && object.Exists
	})
	// What a control plane has been seen to run is recorded, and no sooner; nor may kube-proxy be newer
	// than an API server, or be sent to an endpoint that no kubelet has reached.
	behind := slices.ContainsFunc(v.controlPlanes, func(h *fsm.Host) bool {
		return h.WantsControlPlane() && h.Node.Started && h.Identified() && v.wantedNodeFiles(h) != nil &&
			(len(v.outdatedControlPlane(h)) > 0 || h.Maintenance != fsm.Drained && (h.Node.Disrupted || h.Node.Trial != nil) ||
				h.Maintenance == fsm.InService && len(v.outdatedFilesOf(h, fsm.Kubelet)) > 0)
	})
	if lost := v.lostWhileScheduled(files); behind && len(lost) > 0 {
		now, behind = lost, false
	}
	switch {
	case v.hasUnmovedNodes():
		// kube-proxy is about to be given an API endpoint that only a node in reckon's layout has.
		d.waitBehind(cluster, "every adopted node to be in reckon's layout")
	case len(system.Files) > 0 && (behind || v.etcdIsChanging()):
		d.waitBehind(cluster, "the control planes to be up to date")
	case len(now) == 0:
		d.record(v.checkWindow(cluster))
	case len(able) == 0:
		d.waitBehind(cluster, "a control plane to be free")
		wanted := fsm.Where(v.controlPlanes, (*fsm.Host).WantsControlPlane)
		if !slices.ContainsFunc(wanted, func(h *fsm.Host) bool { return h.Maintenance != fsm.Drained }) {
			d.block(wanted[0].ID, reasonInMaintenance, "kube-system needs a change, and every control plane is in maintenance", uncordonCommand(wanted[0]))
		}
	case len(system.Files) == 0 || !d.stoppedBy(v.checkFileSettled(able[0].ID)):
		h := v.leastFailed(able, fsm.Configure)
		d.start(fsm.Action{Verb: fsm.Configure, Host: h.ID, Files: now, Through: []fsm.HostID{h.ID}, Why: "missing or changed: " + join(now)})
	}
}

// lostWhileScheduled returns those of the parts that are gone, and are safe to put back while a control plane waits for the schedule.
func (v *view) lostWhileScheduled(parts []fsm.ManagedFile) []fsm.ManagedFile {
	started := fsm.Where(v.controlPlanes, func(h *fsm.Host) bool { return h.Node.Started && h.Identified() && v.wantedNodeFiles(h) != nil })
	scheduled := slices.ContainsFunc(started, func(h *fsm.Host) bool {
		due := v.dueForRestart(h)
		return len(due) > 0 && v.checkSchedule(v.nodeStep(h, due)) != nil
	})
	// The kubelet's unit names the endpoint.
	tooNew := slices.ContainsFunc(started, func(h *fsm.Host) bool {
		return v.olderAPIServer(h) != nil || slices.Contains(v.outdatedFilesOf(h, fsm.Kubelet), fsm.FileKubeletUnit)
	})
	return fsm.Where(parts, func(part fsm.ManagedFile) bool {
		return scheduled && v.Kubernetes.System.Files[part] == "" && (part == fsm.FileCoreDNS || part == fsm.FileKubeProxy && !tooNew)
	})
}

// rollsPods reports whether a change to a part of kube-system replaces pods that work.
func rollsPods(system *fsm.System, file fsm.ManagedFile) bool {
	_, unsettled := system.Rollouts[file]
	return slices.Contains([]fsm.ManagedFile{fsm.FileKubeProxy, fsm.FileCoreDNS, fsm.FilePolicyAgent}, file) && system.Files[file] != "" && system.DNS && !unsettled
}

// clusterInfoEffect is what [fsm.DefaultClusterInfo] would disturb.
func clusterInfoEffect(v *view) (what string, known bool) {
	if spec := v.spec.Kubernetes; spec == nil || render.SharedEndpoint(spec, spec.VirtualAddress) != "" {
		return "", true
	}
	return onceNodesRun("that address from a control plane's to " + render.APIEndpoint(v.spec.Kubernetes) +
		", which works only on a node's own network; if another program reads it, set kubernetes.virtualAddress first")(v)
}

// etcdIsChanging reports whether the member list is about to change again.
func (v *view) etcdIsChanging() bool {
	return v.quorumTurn() != "" || slices.ContainsFunc(v.members, func(h *fsm.Host) bool {
		return h.Member.Wanted && !h.Member.Voter && !v.isBlocked(h.ID)
	})
}

// reportLeaders is for a controller manager or a scheduler that is ready on every host, and leads on none.
func reportLeaders(v *view, d *decision) {
	system, asked := v.Kubernetes.System, fsm.Where(v.controlPlanes, controlPlaneServes)
	switch deadline := v.Kubernetes.Changed.Add(v.spec.Policy.ReadyTimeout.Duration); {
	case system == nil || system.Leaderless == "" || len(asked) == 0:
	case d.stoppedBy(v.until(deadline, waiting(cluster, "a "+string(system.Leaderless)+" to lead").shownBy(asked[0].ID))):
	default:
		d.block(cluster, reasonNoLeader, "no "+string(system.Leaderless)+" holds its lease, so none does its work: "+system.Complaint,
			"correct "+settingsOf[system.Leaderless]+" in the file; if it has lost its rights, an API server puts them back as it starts: on "+
				asked[0].ID.Name+", crictl stop $(crictl ps -q --name kube-apiserver)")
	}
}

// reportDNS waits for one pod of CoreDNS.
func reportDNS(v *view, d *decision) {
	asked := fsm.Where(v.controlPlanes, (*fsm.Host).ServesAPI)
	switch system := v.Kubernetes.System; {
	case len(asked) == 0:
	case system == nil || v.Kubernetes.Stale:
		d.record(waiting(cluster, "the state of kube-system to be read").shownBy(asked[0].ID))
	case system.DNS || system.Files[fsm.FileCoreDNS] == "":
	case !slices.ContainsFunc(v.nodes, func(h *fsm.Host) bool { return h.Node.State == fsm.Healthy && !v.outOfService(h) }):
		if len(d.plan.Blocks)+len(d.plan.Waits) > 0 {
			d.waitBehind(cluster, "a node to run DNS on")
		}
	case d.stoppedBy(v.until(v.dnsDeadline(), waiting(cluster, "DNS to be ready").shownBy(asked[0].ID))):
	default:
		d.block(cluster, reasonDNSNotReady, "no pod of CoreDNS is ready: "+system.Trouble, dnsFix(system.Trouble))
	}
}

// reportRollouts waits for kube-proxy, CoreDNS and the agent for NetworkPolicy to be rolled out, for as long as that advances. It holds nothing else up.
func reportRollouts(v *view, d *decision) {
	system, asked := v.Kubernetes.System, fsm.Where(v.controlPlanes, (*fsm.Host).ServesAPI)
	if len(asked) == 0 || system == nil || v.Kubernetes.Stale {
		return
	}
	for _, file := range slices.Sorted(maps.Keys(system.Rollouts)) {
		// A node that has only just come or been restarted has had no time to start its pod.
		since, trouble := v.Kubernetes.Advanced[file], system.Rollouts[file].Trouble
		for _, h := range v.nodes {
			if h.Node.State == fsm.Healthy && h.Node.Since.After(since) {
				since = h.Node.Since
			}
		}
		switch {
		case d.stoppedBy(v.untilRolledOut(since.Add(v.spec.Policy.ReadyTimeout.Duration), string(file)+" to be rolled out", asked[0].ID)):
		case file == fsm.FilePolicyAgent:
			d.block(cluster, reasonPolicyAgentNotReady, "the agent for NetworkPolicy is not rolled out: "+trouble, fixPolicyAgent)
		case file == fsm.FileCoreDNS:
			d.block(cluster, reasonDNSNotReady, "CoreDNS is not rolled out: "+trouble, dnsFix(trouble))
		default:
			d.block(cluster, reasonProxyNotReady, "kube-proxy is not rolled out: "+trouble,
				"correct kubernetes.kubeProxy, kubernetes.imageRepository or containerd.registries in the file; "+
					"if someone has changed it by hand: kubectl -n kube-system rollout undo daemonset kube-proxy")
		}
	}
}

// untilRolledOut waits for pods up to the deadline, and beyond it while a node that they may need is joining.
func (v *view) untilRolledOut(deadline time.Time, why string, through fsm.HostID) *obstacle {
	wait := waiting(cluster, why).shownBy(through)
	if v.nodeIsArriving() {
		return wait
	}
	return v.until(deadline, wait)
}

func isRolling(s *fsm.State, file fsm.ManagedFile) bool {
	return s.Kubernetes.System != nil && s.Kubernetes.System.Rollouts[file].Trouble != ""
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

// dnsDeadline counts from when DNS could have been ready: since it last changed, and since the first node that is healthy now became so.
func (v *view) dnsDeadline() time.Time {
	healthy := fsm.Where(v.nodes, func(h *fsm.Host) bool { return h.Node.State == fsm.Healthy })
	first := slices.MinFunc(healthy, func(a, b *fsm.Host) int { return a.Node.Since.Compare(b.Node.Since) })
	return latest(first.Node.Since, v.Kubernetes.Changed).Add(v.spec.Policy.ReadyTimeout.Duration)
}

func (v *view) nodeIsArriving() bool {
	return slices.ContainsFunc(v.nodes, func(h *fsm.Host) bool {
		return !h.NodeDeparting() && !joined(h) && !v.isBlocked(h.ID) && (h.Busy > 0 || h.NeedsObservation() || v.isTaken(h.ID) && !v.Paused)
	})
}

// bindAdmins gives the administrators' group its rights, and only then has admin.conf name it. A pause holds it up in silence.
func bindAdmins(v *view, d *decision) {
	k, through := v.Kubernetes, v.apiServers(nil)
	switch {
	case v.Paused || v.Phase != fsm.Kept || v.isUnderWay(fsm.BindAdmins):
	case k.Admins.Bound:
		for _, h := range v.controlPlanes {
			if v.isCertified(h) && h.WantsControlPlane() && h.NodeSeen().Certificates[fsm.FileAdminCert].Subject != render.AdminLeaf(k.Admins.Group).Subject() {
				// A new certificate for the kubelet would cost it a restart.
				d.start(fsm.Action{Verb: fsm.CertifyNode, Host: h.ID, Files: []fsm.ManagedFile{fsm.FileAdminCert}, Why: "its admin.conf is not of the administrators' group"})
			}
		}
	case k.System != nil && !k.Stale && len(through) > 0:
		d.start(fsm.Action{Verb: fsm.BindAdmins, Group: v.AdminGroup(), Through: through, Why: "no group is bound for the administrators' certificates"})
	}
}
