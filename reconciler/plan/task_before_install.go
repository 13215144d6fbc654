package plan

import (
	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// holdForTasks keeps what has yet to be installed on a host waiting for its before-install tasks. Those may fix
// what preflight has found, which is why that is not reported. They never run on what is someone else's.
func (p *preflight) holdForTasks(h *fsm.Host) {
	if len(p.spec.Tasks) == 0 || h.Departing() && !p.needsReinstall(h) {
		return
	}
	p.tasks = !p.has(reasonForeignEtcd, reasonForeignKubernetes, reasonFilesystemChanged)
	member, node := p.lacksEtcd(h), awaitsKubelet(h)
	if !member && !node || p.agendaAt(config.BeforeInstall).next(h) == nil {
		return
	}
	p.member, p.node, p.beforeInstall = p.member && !member, p.node && !node, p.tasks
	if p.tasks {
		p.silence()
	}
}

func (v *view) mayRunTasks(h *fsm.Host) bool { return len(v.spec.Tasks) > 0 && v.preflightOf(h).tasks }

// awaitsBeforeInstall reports whether nothing is installed on the host until it has run some tasks.
func (v *view) awaitsBeforeInstall(h *fsm.Host) bool { return v.preflightOf(h).beforeInstall }

// lacksEtcd reports whether that has yet to be installed on the host. One that was reinstalled may still be a member.
func (v *view) lacksEtcd(h *fsm.Host) bool {
	if !v.InCluster(h) && (!h.Member.Wanted || h.Member.State == fsm.Absent) {
		return h.Member.Wanted
	}
	return !h.Observation.HasUnit && len(h.Observation.Certificates) == 0 && !h.Running()
}

// needsReinstall reports whether a host that the file has dropped is bare, and still needed as a member.
func (v *view) needsReinstall(h *fsm.Host) bool {
	return h.Identified() && v.mustKeepRunning(h) && v.lacksEtcd(h)
}

// awaitsKubelet reports whether that has yet to be installed on the host. One that was reinstalled may still be a node.
func awaitsKubelet(h *fsm.Host) bool {
	return h.Node.Wanted && (h.LacksKubelet() || h.Node.State == fsm.Absent && !h.Node.Listed)
}

// runBeforeInstallTasks runs the before-install tasks of the hosts that wait for them.
func runBeforeInstallTasks(v *view, d *decision) {
	for _, h := range v.Hosts {
		if v.awaitsBeforeInstall(h) && !d.stoppedBy(v.checkClaimForTasks(h)) {
			startNextTask(v.agendaAt(config.BeforeInstall), d, h)
		}
	}
}
