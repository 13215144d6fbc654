package plan

import (
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// reportNodeAilments holds the readiness gates. Each that stays shut past policy.readyTimeout
// becomes a block; those behind it only wait.
func reportNodeAilments(p *planner) {
	if p.Phase != fsm.Kept {
		return
	}
	p.reportExternalEtcd()
	for _, h := range p.nodes {
		switch {
		case h.Maintenance == fsm.Drained && !h.Departing(), h.Busy > 0 || p.taken[h.ID] || h.NeedsLook():
		case h.NodeDeparting():
			if h.Node.Listed && !p.explained[h.ID] {
				p.queue(h.ID, "its turn to leave")
			}
		case !p.nodeCleared[h]:
		case h.Node.Subnet == 0:
			p.queue(h.ID, "a node to leave, and free its share of the pod network")
		case p.nodeWant(h) == nil:
			p.queue(h.ID, "the downloads and keys of Kubernetes")
		case h.Node.Started && p.NodeAilment(h) != "":
			p.reportNode(h)
		case (!h.Node.Started || !p.nodeInstalled(h)) && !p.explained[h.ID]:
			p.queue(h.ID, "its earlier steps")
		}
	}
	p.reportDNS()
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
	seen, ailment := h.NodeSeen(), p.NodeAilment(h)
	runsWell := !slices.ContainsFunc(p.NodeServices(h), func(service fsm.Service) bool { return !seen.Settled(service) })
	switch {
	case h.WantsControlPlane() && seen.Services[fsm.Kubelet].Ready && !h.ServesAPI() && !p.etcdServes(h):
		p.queue(h.ID, "etcd")
		p.plan.Watch = append(p.plan.Watch, h.ID)
	case runsWell && seen.Object == nil && !slices.ContainsFunc(p.controlPlanes, (*fsm.Host).ServesAPI):
		p.queue(h.ID, "an API server")
		p.plan.Watch = append(p.plan.Watch, h.ID)
	case runsWell && seen.Object != nil && seen.Object.NoNetwork && p.spec.Kubernetes.Network.Plugin == config.NetworkNone:
		p.awaitNetwork(h)
	case p.before(p.nodeDeadline(h)):
		p.watch(h, "readiness ("+ailment+")")
	default:
		if h.Node.Trouble != "" {
			ailment += ": " + h.Node.Trouble
		}
		p.block(h.ID, reasonNodeNotReady, ailment, "if an edit caused it, revert that; on the host, journalctl -u kubelet and crictl ps -a say more")
	}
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
