package plan

import (
	"fmt"

	"github.com/reckon/reckon/fsm"
)

// foundCluster founds the cluster once. The first found action to be logged
// fixes the founders and the token, and every later one repeats them.
func foundCluster(p *planner) {
	founding := p.Etcd.Founding
	if founding == nil {
		if founding = p.newFounding(); founding == nil {
			return
		}
	}
	for _, id := range founding.Founders {
		h := p.Host(id)
		if h == nil || !p.ready(h) || !p.kept(h) || !p.installed(h) {
			continue
		}
		if p.empty(h) && (founding != p.Etcd.Founding || p.mayStillFound(h)) {
			p.start(fsm.Action{Verb: fsm.Found, Host: id, Founding: founding, Why: "it is a founder"})
		}
	}
}

// newFounding returns a founding by every wanted host, once all are installed and have been seen empty.
func (p *planner) newFounding() *fsm.Founding {
	founders := p.wanted()
	prepared := p.where(func(h *fsm.Host) bool { return h.Member.Wanted && p.ready(h) && p.installed(h) && p.empty(h) })
	if len(founders) == 0 || len(prepared) < len(founders) {
		for _, h := range prepared {
			p.queue(h.ID, "the other founders to be installed")
		}
		return nil
	}
	return &fsm.Founding{Token: fmt.Sprintf("%s-%d", p.LogID, p.Sequence), Founders: ids(founders)}
}

func (p *planner) empty(h *fsm.Host) bool { return !h.Running() && p.DataOn(h) == fsm.NoData }

// mayStillFound reports whether a founder without data may be given its ticket.
// One that has ever run may have voted, and must not come back having forgotten it.
func (p *planner) mayStillFound(h *fsm.Host) bool {
	if !p.IsFounder(h) || h.Member.HadData || p.Etcd.Founding.Restores {
		return false
	}
	if !p.Etcd.Formed() {
		return true
	}
	// The others formed without it. It follows them only into the cluster that they founded.
	return h.Member.Voter && len(p.Etcd.Retired) == 0 && len(p.Etcd.Peers) == len(p.Etcd.Founding.Founders)
}
