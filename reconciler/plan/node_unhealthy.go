package plan

import (
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// reportUnhealthyNodes holds the readiness gates. Each that stays shut past policy.readyTimeout
// becomes a block; those behind it only wait.
func reportUnhealthyNodes(p *planner) {
	if p.Phase != fsm.Kept {
		return
	}
	p.reportExternalEtcd()
	for _, h := range p.nodes {
		switch {
		case h.Maintenance == fsm.Drained && !h.Departing(), h.Busy > 0 || p.taken[h.ID] || h.NeedsObservation():
		case h.NodeDeparting():
			if h.Node.Listed && !p.explained[h.ID] {
				p.queue(h.ID, "its turn to leave")
			}
		case !p.nodeCleared[h]:
		case h.Node.Subnet == 0:
			p.queue(h.ID, "a node to leave, and free its share of the pod network")
		case p.nodeWant(h) == nil:
			p.queue(h.ID, "the downloads and keys of Kubernetes")
		case h.Node.Started && p.NodeUnhealthyReason(h) != "":
			p.reportNode(h)
		case (!h.Node.Started || !p.nodeInstalled(h)) && !p.explained[h.ID]:
			p.queue(h.ID, "its earlier steps")
		}
	}
	p.reportLeaders()
	p.reportDNS()
	p.reportRollouts()
}

func (p *planner) reportExternalEtcd() {
	external := p.spec.Etcd.External
	for _, h := range p.controlPlanes {
		if external != nil && h.WantsControlPlane() && h.Known() && !p.etcdServes(h) {
			p.block(h.ID, reasonExternalEtcdDown, "no endpoint of the external etcd answers it: "+h.NodeSeen().Trouble,
				"bring etcd back, or correct etcd.external; the endpoints are "+strings.Join(external.Endpoints, ", "))
		}
	}
}

func (p *planner) reportNode(h *fsm.Host) {
	seen, unhealthyReason := h.NodeSeen(), p.NodeUnhealthyReason(h)
	runsWell := !slices.ContainsFunc(p.NodeServices(h), func(service fsm.Service) bool { return !seen.Settled(service) })
	switch crashing, stability := seen.Crashing(); {
	case h.WantsControlPlane() && seen.Services[fsm.Kubelet].Ready && !h.ServesAPI() && !p.etcdServes(h):
		p.queue(h.ID, "etcd")
		p.plan.Watch = append(p.plan.Watch, h.ID)
	case stability == fsm.Unstable && slices.Contains(p.NodeServices(h), crashing):
		if crashing == fsm.Kubelet && !seen.Services[fsm.Containerd].Ready {
			crashing = fsm.Containerd
		}
		p.block(h.ID, reasonNodeCrashLoop, p.diagnose(h), fixOf(h, crashing))
	case runsWell && seen.Object == nil && !slices.ContainsFunc(p.controlPlanes, (*fsm.Host).ServesAPI):
		p.queue(h.ID, "an API server")
		p.plan.Watch = append(p.plan.Watch, h.ID)
	case runsWell && seen.Object != nil && seen.Object.NoNetwork && p.spec.Kubernetes.Network.Plugin == config.NetworkNone:
		p.awaitNetwork(h)
	case p.before(p.nodeDeadline(h)):
		p.watch(h, "readiness ("+unhealthyReason+")")
	default:
		p.block(h.ID, reasonNodeNotReady, p.diagnose(h), p.readinessFix(h))
	}
}

// diagnose says what is wrong with a node, in the words of the program that fails.
func (p *planner) diagnose(h *fsm.Host) string {
	if unhealthyReason := p.NodeUnhealthyReason(h); unhealthyReason == "" || h.Node.Trouble == "" || !h.Identified() {
		return unhealthyReason
	}
	return p.NodeUnhealthyReason(h) + ": " + h.Node.Trouble
}

func (p *planner) readinessFix(h *fsm.Host) string {
	seen := h.NodeSeen()
	switch unsettled := filter(p.NodeServices(h), func(service fsm.Service) bool { return !seen.Settled(service) }); {
	case len(unsettled) > 0:
		return fixOf(h, unsettled[0])
	case seen.Object == nil:
		return "correct kubernetes.endpoint in the file; or open the way from " + h.ID.Name + " to port 6443 of the control planes, which iptables -S on both shows"
	case works(h) && underPressure(h):
		return "free some on " + h.ID.Name + " (kubectl describe node " + h.ID.Name + " says how much is needed), or lower kubernetes.kubelet.evictionHard in the file"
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
	edit, name := "correct "+settingsOf[service]+" in the file, or revert the last edit; if the cause is on "+h.ID.Name+", ", string(service)
	if service.InPod() {
		// A new kubelet does not back off.
		return edit + "read the log there with crictl logs $(crictl ps -aql --name " + name + "), and afterwards run systemctl restart kubelet"
	}
	return edit + "read the log and the drop-ins there with journalctl -u " + name + " and systemctl cat " + name + ", and afterwards run systemctl restart " + name
}

func (p *planner) awaitNetwork(h *fsm.Host) {
	if p.networkMayCome(h) {
		p.watch(h, "a pod network")
		return
	}
	p.queue(h.ID, "a pod network")
	p.block(cluster, reasonNetworkMissing, "kubernetes.network.plugin is none, and nodes wait for your pod network",
		"add one under addons, or install it yourself: eval \"$(reckon env)\" makes kubectl work")
}
