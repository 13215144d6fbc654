package plan

import (
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// reportUnhealthyNodes waits for each node to be ready. After policy.readyTimeout that becomes a block,
// unless the node only waits for something else, such as etcd.
func reportUnhealthyNodes(v *view, d *decision) {
	if v.Phase != fsm.Kept {
		return
	}
	reportExternalEtcd(v, d)
	for _, h := range v.nodes {
		switch {
		case restsInMaintenance(h), !v.isIdle(h) || h.NeedsObservation():
		case h.NodeDeparting():
			if h.Node.Listed && !d.explained[h.ID] {
				d.waitBehind(h.ID, "its turn to leave")
			}
		case !v.passedNodePreflight(h):
		case h.Node.Subnet == 0:
			d.waitBehind(h.ID, "a node to leave and free its pod subnet")
		case v.wantedNodeFiles(h) == nil:
			d.waitBehind(h.ID, "Kubernetes to be downloaded, and its keys to be created")
		case h.Node.Started && v.NodeUnhealthyReason(h) != "":
			reportUnhealthyNode(v, d, h)
		case !h.Node.Started && h.NodeSeen().Runs(fsm.Containerd) && !h.NodeSeen().Settled(fsm.Containerd) && !d.explained[h.ID]:
			// It cannot pull its images.
			reportUnhealthyNode(v, d, h)
		case (!h.Node.Started || !v.isNodeInstalled(h)) && !d.explained[h.ID]:
			d.waitBehind(h.ID, "its certificates, programs and images to be installed")
		}
	}
	reportUninitializedNodes(v, d)
	reportCloudAddresses(v, d)
	reportLeaders(v, d)
	reportDNS(v, d)
	reportRollouts(v, d)
}

func reportExternalEtcd(v *view, d *decision) {
	external := v.spec.Etcd.External
	for _, h := range v.controlPlanes {
		if external != nil && h.WantsControlPlane() && h.Known() && !v.etcdServes(h) {
			d.block(h.ID, reasonExternalEtcdDown, "no endpoint of the external etcd answers it: "+h.NodeSeen().Trouble,
				"bring etcd back, or correct etcd.external; the endpoints are "+strings.Join(external.Endpoints, ", "))
		}
	}
}

func reportUnhealthyNode(v *view, d *decision, h *fsm.Host) {
	seen, unhealthyReason := h.NodeSeen(), v.NodeUnhealthyReason(h)
	runsWell := !slices.ContainsFunc(v.NodeServices(h), func(service fsm.Service) bool { return !seen.Settled(service) })
	switch crashing, stability := seen.Crashing(); {
	case h.WantsControlPlane() && seen.Services[fsm.Kubelet].Ready && !h.ServesAPI() && !v.etcdServes(h):
		d.record(waitingBehind(h.ID, "etcd").shownBy(h.ID))
	case stability == fsm.Unstable && slices.Contains(v.NodeServices(h), crashing):
		if crashing == fsm.Kubelet && !seen.Services[fsm.Containerd].Ready {
			crashing = fsm.Containerd
		}
		d.block(h.ID, reasonNodeCrashLoop, v.diagnoseNode(h), fixOf(h, crashing))
	case runsWell && seen.Object == nil && !v.anyAPIServes():
		d.record(waitingBehind(h.ID, "an API server").shownBy(h.ID))
	case runsWell && seen.Object != nil && seen.Object.NoNetwork && v.spec.Kubernetes.Network.Plugin == config.NetworkNone:
		awaitNetwork(v, d, h)
	case d.stoppedBy(v.until(v.nodeDeadline(h), watching(h, "readiness ("+unhealthyReason+")"))):
	default:
		d.block(h.ID, reasonNodeNotReady, v.diagnoseNode(h), v.readinessFix(h))
	}
}

// diagnoseNode says what is wrong with a node, in the words of the program that fails.
func (v *view) diagnoseNode(h *fsm.Host) string {
	if unhealthyReason := v.NodeUnhealthyReason(h); unhealthyReason == "" || h.Node.Trouble == "" || !h.Identified() {
		return unhealthyReason
	}
	return v.NodeUnhealthyReason(h) + ": " + h.Node.Trouble
}

func (v *view) readinessFix(h *fsm.Host) string {
	seen := h.NodeSeen()
	switch unsettled := fsm.Where(v.NodeServices(h), func(service fsm.Service) bool { return !seen.Settled(service) }); {
	case len(unsettled) > 0:
		return fixOf(h, unsettled[0])
	case seen.Object == nil:
		return "correct kubernetes.endpoint in the file; or let " + h.ID.Name + " reach port 6443 of the control planes (iptables -S on both shows the rules)"
	case canRunPods(h) && underPressure(h):
		return "free disk space or memory on " + h.ID.Name + " (kubectl describe node " + h.ID.Name + " says how much is needed), or lower kubernetes.kubelet.evictionHard in the file"
	}
	return fixOf(h, fsm.Kubelet)
}

// settingsOf holds the keys of the file that each service takes its settings from.
var settingsOf = map[fsm.Service]string{
	fsm.Containerd: "containerd", fsm.Kubelet: "kubernetes.kubelet or kubernetes.endpoint", fsm.Balancer: "kubernetes.balancerImage",
	fsm.APIServer: "kubernetes.apiServer or kubernetes.patches", fsm.ControllerManager: "kubernetes.controllerManager or kubernetes.patches",
	fsm.Scheduler: "kubernetes.scheduler or kubernetes.patches",
}

func fixOf(h *fsm.Host, service fsm.Service) string {
	keys := settingsOf[service]
	if service == fsm.Kubelet && h.Config.Kubelet != nil {
		keys = "its own kubelet fields, " + keys
	}
	edit, name := "correct "+keys+" in the file, or revert the last edit; if the cause is on "+h.ID.Name+", ", string(service)
	if service.InPod() {
		// A new kubelet does not back off.
		return edit + "read the log there with crictl logs $(crictl ps -aql --name " + name + "), and afterwards run systemctl restart kubelet"
	}
	return edit + "read the log and the drop-ins there with journalctl -u " + name + " and systemctl cat " + name + ", and afterwards run systemctl restart " + name
}

func awaitNetwork(v *view, d *decision, h *fsm.Host) {
	// An addon may yet turn out to be the pod network.
	deadline := latest(v.nodeDeadline(h), v.Kubernetes.Addons.Applied.Add(v.spec.Policy.ReadyTimeout.Duration))
	if len(v.spec.Addons) > 0 && (v.isUnderWay(fsm.ApplyAddon) || v.before(deadline)) {
		d.wakeAt(deadline)
		d.watch(h, "a pod network")
		return
	}
	d.waitBehind(h.ID, "a pod network")
	d.block(cluster, reasonNetworkMissing, "kubernetes.network.plugin is none, and nodes wait for your pod network",
		"add one under addons, or install it yourself: eval \"$(reckon env)\" makes kubectl work")
}
