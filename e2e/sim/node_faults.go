package sim

import (
	"time"

	"github.com/reckon/reckon/fsm"
)

// nodeFaults include what an administrator does with kubectl, of which reckon is not told.
var nodeFaults = []disturbance{
	func(s *sim, _ *task) { s.crash() },
	(*sim).cutPower, (*sim).blackOut, (*sim).cutSSH, (*sim).reinstall,
	(*sim).stopService, (*sim).breakService, (*sim).driftNode, (*sim).failExternalEtcd,
	administer((*sim).deleteByHand), administer((*sim).cordonByHand), administer((*sim).markByHand), administer((*sim).runBarePod),
	(*sim).tightenBudget,
}

func (s *sim) stopService(*task) {
	m, name := s.victim(), pick(s.random, fsm.Kubelet, fsm.Containerd, pick(s.random, fsm.Services...))
	if m.services[name] == nil {
		return
	}
	m.noteCrash(name, "a signal")
	m.supervised[name] = m.supervised[name] && s.chance(0.3)
	s.disturb("%s on %s is stopped (systemd restarts it: %t)", name, m, m.supervised[name])
}

func (s *sim) driftNode(*task) {
	m := s.victim()
	name := pick(s.random, pick(s.random, fsm.NodeFiles...), pick(s.random, fsm.Services...).Files()[0])
	switch was := m.nodeFiles[name]; {
	case was == nil:
	case s.chance(0.6):
		delete(m.nodeFiles, name)
		s.disturb("%s on %s is deleted", name, m)
	case s.chance(0.6):
		m.nodeFiles[name] = &deliveredFile{digest: "edited", fleet: was.fleet, node: was.node}
		s.disturb("%s on %s is edited", name, m)
	default:
		unit := pick(s.random, units...)
		m.units[unit] = false
		s.disturb("the unit of %s on %s is disabled", unit, m)
	}
}

func (s *sim) failExternalEtcd(t *task) {
	if s.file.Etcd.External == nil {
		s.stopEtcd(t)
		return
	}
	down := externalEndpoints[s.IntN(3):]
	for _, endpoint := range down {
		s.externalDown[endpoint] = true
	}
	s.disturb("the external etcd at %v is down", down)
	if s.faultEnds(t) {
		clear(s.externalDown)
		s.disturb("the external etcd is back")
	}
}

// administer does something to one of the Nodes, if an API server is there to do it with.
func administer(do func(*sim, *kube, *nodeObject)) disturbance {
	return func(s *sim, _ *task) {
		for _, m := range s.machines {
			if k := s.currentKube(); k != nil && len(k.nodes) > 0 && s.servesFor(m, k) {
				do(s, k, pick(s.random, k.nodes...))
				return
			}
		}
	}
}

func (s *sim) deleteByHand(k *kube, n *nodeObject) {
	k.delete(n)
	s.disturb("someone deletes the Node %s", n.name)
}

func (s *sim) cordonByHand(_ *kube, n *nodeObject) {
	n.unschedulable = !n.unschedulable
	s.disturb("someone cordons or uncordons %s (unschedulable: %t)", n.name, n.unschedulable)
}

func (s *sim) markByHand(_ *kube, n *nodeObject) {
	if n.adminMarks = true; n.marks != nil && s.chance(0.5) {
		n.marks = new(*n.marks)
		n.marks.Taints = nil
	}
	s.disturb("someone labels and taints %s, perhaps taking reckon's taints away", n.name)
}

func (s *sim) runBarePod(_ *kube, n *nodeObject) {
	if n.ready && !n.unschedulable {
		n.bare = true
		s.disturb("someone runs a bare pod on %s", n.name)
	}
}

func (s *sim) tightenBudget(t *task) {
	was := s.workload.minAvailable
	s.workload.minAvailable = s.workload.replicas
	s.disturb("the budget allows no eviction")
	if t.sleep(s.upTo(2 * time.Minute)); s.faultEnds(t) {
		s.workload.minAvailable = min(was, s.workload.minAvailable)
		s.disturb("the budget is as it was")
	}
}
