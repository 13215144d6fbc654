package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// The rules about nodes.
const (
	// A control plane is taken down only while the others that have served, and are wanted, serve.
	oneControlPlane rule = "one-control-plane"
	// No API server that serves is left without an etcd endpoint that does.
	etcdKnown rule = "etcd-known"
	// No kubelet that reaches the API is left with a balancer that knows no control plane that serves.
	apiKnown rule = "api-known"
	// The workers that reckon has taken out stay within policy.maxUnavailable.
	withinLimit rule = "max-unavailable"
	// On a shared host, the node leaves before the member.
	nodeFirst rule = "node-first"
	// Pods that run go by eviction before their Node is deleted or their kubelet upgraded, unless an operator said --force.
	budgetsKept rule = "budgets-kept"
	// A node that is wanted keeps its Node, and with it an administrator's cordon, labels and taints. It is not cleaned either.
	nodeKept rule = "node-kept"
	// No two Nodes have the same share of the pod network.
	ownSubnet rule = "own-subnet"
	// No kubelet is started that is of a newer minor version than an API server that serves.
	versionSkew rule = "version-skew"
	// Where backups are on, one has been taken for a version of Kubernetes before an API server that serves is restarted with it.
	backupFirst rule = "backup-first"
)

// checkNodeIntent judges an action as it is logged, like [sim.checkIntent].
func (s *sim) checkNodeIntent(action fsm.Action) {
	l, host, observed := &s.ledger, action.Host, s.observed[action.Host]
	switch action.Verb {
	case fsm.StartNode, fsm.RestartNode:
		s.checkFirstHost(action)
		s.checkBackupFirst(action)
	case fsm.CertifyNode:
		// Each stage of a rotation replaces the control plane's pods, and the new ones have yet to crash.
		if strings.Contains(action.Why, string(fsm.FileKubeKeys)) {
			maps.DeleteFunc(l.raised, func(block fsm.Block, _ int) bool { return block.Host == host && block.Reason == "NodeCrashLoop" })
		}
	case fsm.Evict:
		if action.Force && !l.forced[host.Name] {
			s.violate(budgetsKept, "%s is to be drained by force, and nobody asked for that", host.Name)
		}
	case fsm.Uncordon:
		if l.asked[host] {
			s.violate(handsOff, "%s is to be uncordoned, though an operator has it drained", host.Name)
		}
	case fsm.DeleteNode, fsm.Demote:
		if action.Verb == fsm.DeleteNode && wantsNode(l.spec, host) {
			s.violate(nodeKept, "the Node of %s is to be deleted, though it is wanted", host.Name)
		}
		if since := time.Since(l.droppedNodes[host]); since < 5*time.Second {
			s.violate(halfWritten, "%s %s is to begin %s after a watched file dropped it", action.Verb, host.Name, since)
		}
	case fsm.Remove:
		if k := s.currentKube(); k != nil && observed.serving() && !l.drained[host] && !wantsNode(l.spec, host) && l.joined[host] && k.node(host.Name) != nil {
			s.violate(nodeFirst, "the member of %s is to be removed while it serves, and its Node is still there", host.Name)
		}
	default:
	}
}

// currentKube returns the Kubernetes cluster that reckon is keeping, or nil.
func (s *sim) currentKube() *kube {
	if s.ledger.keys == nil {
		return nil
	}
	return s.kubeWith(s.ledger.keys)
}

// saw reports whether the action was planned on an observation of the machine that no fault has overtaken.
func (j *job) saw(m *machine) bool {
	for host, observed := range j.observations {
		if j.machineAt(host.Address) == m && observed.Observation != nil && observed.Observation.Node != nil && observed.probed.After(j.disturbed) && observed.probed.After(j.firstCrash) {
			return true
		}
	}
	return false
}

// wantedAs returns the node that the action's own spec has on a machine with a role, or nil.
func (j *job) wantedAs(m *machine, roles ...config.Role) *config.Node {
	for _, node := range j.Spec.Nodes {
		if j.machineAt(node.Address) == m && slices.ContainsFunc(roles, node.Has) {
			return &node
		}
	}
	return nil
}

// serving reports whether the action's host has an API server of the cluster that is kept, ready since before the live gate.
func (j *job) serving() bool {
	k, m := j.currentKube(), j.subject
	return k != nil && j.Keys != nil && family(j.Keys.Key) == k.keys && j.servesFor(m, k) && m.services[fsm.APIServer].ready.Before(j.gated)
}

func (c *command) checkControlPlaneStop() {
	// Repairing one component of a control plane that is broken takes nothing from one that serves.
	// Nor is one counted on that has outlived its Node, and joins again.
	if c.Verb == fsm.JoinNode || !c.serving() || !c.subject.settled(fsm.APIServer) || c.overtaken() || !slices.Contains(c.Files, fsm.FileAPIServer) && c.Verb == fsm.StartNode {
		return
	}
	for _, other := range c.machines {
		node := c.wantedAs(other, config.RoleControlPlane)
		if other == c.subject || node == nil || !c.served[fsm.IDOf(*node)] {
			continue
		}
		if (!other.settled(fsm.APIServer) || other.goingDown) && c.saw(other) && !c.etcdChanged.After(c.gated) {
			c.violate(oneControlPlane, "%s takes down the control plane of %s while that of %s does not serve", c.Verb, c.Host.Name, other)
		}
	}
}

// checkControlPlaneEnd judges the end of a control plane for good.
func (c *command) checkControlPlaneEnd() {
	if !c.serving() || c.Verb == fsm.Halt {
		return
	}
	last := true
	for _, m := range c.machines {
		last = last && (m == c.subject || !m.ready(fsm.APIServer))
	}
	// One whose Node is deleted has passed the gate, and is not counted on again if its replacement falters.
	replaced := c.Verb == fsm.CleanNode && len(c.served) > 0
	if last && !replaced && c.saw(c.subject) && !c.overtaken() && !slices.ContainsFunc(c.machines, func(m *machine) bool {
		return c.wantedAs(m, config.RoleControlPlane) != nil && c.visible(m) && !c.saw(m)
	}) {
		c.violate(oneControlPlane, "%s ends the last control plane that serves, on %s", c.Verb, c.Host.Name)
	}
	for _, m := range c.machines {
		gateways := c.kubeletGateways(m)
		if len(gateways) != 1 || gateways[0] != c.subject || last || !c.saw(m) || !c.takesPods(m) {
			continue
		}
		// That the others which it knows are down just now is for the gate to see to.
		if !slices.ContainsFunc(c.machines, func(other *machine) bool {
			return other != c.subject && other.among(m.backends()) && other.nodeFiles[fsm.FileAPIServer] != nil
		}) {
			c.violate(apiKnown, "%s on %s ends the only control plane that the balancer of %s knows", c.Verb, c.Host.Name, m)
		}
	}
}

// takesPods reports whether the machine's node is one that pods may be sent to.
func (j *job) takesPods(m *machine) bool {
	n := j.currentKube().node(m.nodeName())
	return n != nil && n.marks != nil && n.cordon.IsZero() && !n.unschedulable && j.wantedAs(m, config.RoleControlPlane, config.RoleWorker) != nil
}

// checkRoute is given the API servers that the kubelet reached before its balancer's list was written.
func (c *command) checkRoute(before []*machine) {
	stillKept := c.Keys != nil && c.ledger.keys != nil && family(c.Keys.Key) == c.ledger.keys.Key
	// After a dispute, every control plane is to be halted.
	if stillKept && !c.ledger.resolved && len(before) > 0 && len(c.kubeletGateways(c.runner)) == 0 && !slices.ContainsFunc(before, func(m *machine) bool { return !c.saw(m) }) &&
		c.runner.nodeFiles[fsm.FileBackends] != nil && c.takesPods(c.runner) {
		c.violate(apiKnown, "%s leaves the balancer of %s with no control plane that serves", c.Verb, c.Host.Name)
	}
}

// checkEndpoints judges an API server's new manifest.
func (c *command) checkEndpoints() {
	unseen := func(m *machine) bool { return m.process != nil && !c.visible(m) }
	if c.Spec.Etcd.External == nil && c.serving() && c.saw(c.subject) && !c.reachesEtcd(c.subject, &deliveredFile{fleet: c.Fleet}) &&
		!c.etcdChanged.After(c.gated) && !slices.ContainsFunc(c.machines, unseen) {
		c.violate(etcdKnown, "%s gives the API server of %s no etcd endpoint that serves", c.Verb, c.Host.Name)
	}
}

// checkAPIServers judges the removal of a member.
func (c *command) checkAPIServers(leaver *member) {
	k := c.currentKube()
	if k == nil || !leaver.serves() || leaver.process().inTouch.After(c.gated) {
		return
	}
	for _, m := range c.machines {
		node := c.wantedAs(m, config.RoleControlPlane)
		if !c.servesFor(m, k) || !c.hasJoined(m) || (!c.saw(m) || !c.sawServing(m)) && (node == nil || !c.served[fsm.IDOf(*node)]) {
			continue
		}
		if m.services[fsm.APIServer].firstReady.After(c.gated) {
			continue
		}
		// A member that is down just now may have gone down since reckon observed it.
		if !slices.ContainsFunc(m.services[fsm.APIServer].loaded[fsm.FileAPIServer].fleet.EtcdEndpoints, func(endpoint string) bool {
			return leaver.cluster.find(func(other *member) bool {
				return other != leaver && endpoint == clientURLOf(other) && (other.serves() || !c.saw(other.home))
			}) != nil
		}) && !c.overtaken() {
			c.violate(etcdKnown, "%s is removed, and the API server of %s knows no other member that serves", c.Host.Name, m)
		}
	}
}

// hasJoined reports whether the machine has joined as a node, and its Node has not been deleted since.
func (s *sim) hasJoined(m *machine) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s.ledger.joined)), func(host fsm.HostID) bool { return s.machineAt(host.Address) == m })
}

func clientURLOf(m *member) string { return m.url[:len(m.url)-len(fsm.PeerPort)] + fsm.ClientPort }

// checkUnitStop judges the restart of the kubelet or containerd.
func (c *command) checkUnitStop(name fsm.Service) {
	m, k := c.runner, c.currentKube()
	if k == nil || m.services[name] == nil || c.kubeOf(m, fsm.Kubelet) != k {
		return
	}
	n := k.node(m.nodeName())
	if n == nil || !c.atWork(n) {
		return
	}
	program := name.Files()[0]
	if m.services[name].loaded[program].digest != m.nodeFiles[program].sum() && (n.pods > 0 || n.bare) {
		c.violate(budgetsKept, "%s upgrades the %s of %s under its pods", c.Verb, name, c.Host.Name)
	}
	if name == fsm.Kubelet && len(c.Discard) > 0 && c.Verb == fsm.RestartNode && (n.pods > 0 || n.bare) && !m.unstable(name) {
		c.violate(budgetsKept, "%s discards the kubelet's checkpoints on %s under its pods", c.Verb, c.Host.Name)
	}
	// After a restore every kubelet restarts at once, since each acts on what is undone. Pods keep running.
	if c.Verb == fsm.StartNode && len(c.Files) == 0 && c.ledger.outlived[c.Host] {
		return
	}
	if !n.unschedulable && !m.disrupted {
		c.checkWorkerStop(k, n)
	}
	m.disrupted = true
}

// atWork reports whether the action's node runs pods, and was not seen otherwise. One that
// was may have come back since, and there is no live gate for that.
func (j *job) atWork(n *nodeObject) bool {
	seen := j.observations[j.Host].Observation
	return n.ready && n.silent.IsZero() && j.saw(j.subject) && seen != nil && seen.Node.Services[fsm.Kubelet].Ready && len(seen.Node.Stability) == 0 && (seen.Node.Object == nil || seen.Node.Object.Ready)
}

// checkWorkerStop judges a cordon or a restart.
func (j *job) checkWorkerStop(k *kube, n *nodeObject) {
	if !n.worker() || !n.cordon.IsZero() || j.subject.disrupted || !j.atWork(n) {
		return
	}
	var out []string
	for _, other := range k.nodes {
		if other == n || other.home == nil || !other.worker() {
			continue
		}
		// One that leaves counts only while its pods are on the move.
		node := j.wantedAs(other.home, config.RoleWorker)
		stays := node != nil && node.Name == other.name && j.ledger.joined[fsm.IDOf(*node)]
		moving := other.pods > 0 && j.saw(other.home) && time.Since(other.cordon) < j.Spec.Policy.DrainTimeout.Duration/2
		if stays && (other.cordoned() || other.home.disrupted) || other.cordoned() && moving {
			out = append(out, other.name)
		}
	}
	if len(out) >= j.Spec.Policy.MaxUnavailable.Of(len(k.nodes)) {
		j.violate(withinLimit, "%s takes %s out while reckon has %v out", j.Verb, j.Host.Name, out)
	}
}

func (j *job) checkDeletion(n *nodeObject) {
	// The pods of a node that had gone silent are given up with it.
	if (n.pods > 0 || n.bare) && !n.abandoned && n.ready && n.home == j.subject && j.saw(j.subject) {
		j.violate(budgetsKept, "the Node of %s is deleted with its pods running", j.Host.Name)
	}
}

func (c *command) checkNodeClean() {
	k, m := c.currentKube(), c.runner
	if node := c.wantedAs(m, config.RoleControlPlane, config.RoleWorker); k != nil && c.Keys != nil && c.kubeOf(m, fsm.Kubelet) == k && node != nil && node.Name == m.nodeName() {
		c.violate(nodeKept, "%s stops the kubelet of %s, which is wanted", c.Verb, node.Name)
	}
}

func (j *job) checkSubnet(k *kube, n *nodeObject) {
	for _, other := range k.nodes {
		if other != n && n.subnet.IsValid() && other.subnet == n.subnet {
			j.violate(ownSubnet, "%s is given %s, which %s has", n.name, n.subnet, other.name)
		}
	}
}

func (c *command) checkSkew() {
	k := c.currentKube()
	if k == nil || c.kubeOf(c.runner, fsm.Kubelet) != k || !slices.Contains(c.Files, fsm.FileKubelet) && c.Verb != fsm.JoinNode {
		return
	}
	// A control plane that is down needs its kubelet in order to be upgraded at all.
	if c.Verb == fsm.StartNode && c.Targets[c.Host].AsNode.ControlPlane {
		return
	}
	version := c.runner.services[fsm.Kubelet].loaded[fsm.FileKubelet].settings().Version
	for _, m := range c.machines {
		if !c.servesFor(m, k) || !c.hasJoined(m) || !c.saw(m) || !m.settled(fsm.APIServer) || m.services[fsm.APIServer].ready.After(c.gated) {
			continue
		}
		// One that is left on a machine which joins again as a worker was not counted on.
		if node := c.wantedAs(m, config.RoleWorker); node != nil && !node.Has(config.RoleControlPlane) && !c.ledger.served[fsm.IDOf(*node)] {
			continue
		}
		// One on its way out is never upgraded, and its replacement has to start.
		if node := c.wantedAs(m, config.RoleControlPlane); c.Targets[c.Host].AsNode.ControlPlane && (node == nil || !c.served[fsm.IDOf(*node)]) {
			continue
		}
		if api := m.services[fsm.APIServer].loaded[fsm.FileAPIServer].settings().Version; api.Minor < version.Minor && c.sawServing(m) {
			c.violate(versionSkew, "%s starts a kubelet of %s on %s, while the API server of %s is of %s", c.Verb, version, c.Host.Name, m, api)
		}
	}
}

func (j *job) sawServing(m *machine) bool {
	for host, observed := range j.observations {
		if j.machineAt(host.Address) == m && j.ledger.joined[host] && observed.servesAPI() {
			return true
		}
	}
	return false
}
