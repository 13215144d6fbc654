package plan

import (
	"fmt"

	"github.com/reckon/reckon/fsm"
)

// foundCluster founds the cluster once, when every wanted host is installed and has been seen empty. The first
// found action to be logged fixes the founders and the token, and every later one repeats them.
func foundCluster(v *view, d *decision) {
	founding := v.Etcd.Founding
	if founding == nil {
		founders := v.wantedMembers()
		prepared := fsm.Where(founders, func(h *fsm.Host) bool { return v.canActOn(h) && v.isInstalled(h) && v.isEmpty(h) })
		if len(founders) == 0 || len(prepared) < len(founders) {
			for _, h := range prepared {
				d.waitBehind(h.ID, "the other founders to be installed")
			}
			return
		}
		founding = &fsm.Founding{Token: fmt.Sprintf("%s-%d", v.LogID, v.Sequence), Founders: fsm.IDs(founders)}
	}
	for _, id := range founding.Founders {
		h := v.Host(id)
		if h == nil || !v.canActOn(h) || !v.mustKeepRunning(h) || !v.isInstalled(h) {
			continue
		}
		if v.isEmpty(h) && (founding != v.Etcd.Founding || v.mayStillFound(h)) {
			d.start(fsm.Action{Verb: fsm.Found, Host: id, Founding: founding, Why: "it is a founder"})
		}
	}
}

// mayStillFound reports whether a founder without data may be given its ticket.
// One that has ever run may have voted, and must not come back having forgotten it.
func (v *view) mayStillFound(h *fsm.Host) bool {
	if !v.IsFounder(h) || h.Member.HadData || v.Etcd.Founding.Restores {
		return false
	}
	if !v.Etcd.Formed() {
		return true
	}
	// The others formed without it. It follows them only into the cluster that they founded.
	return h.Member.Voter && len(v.Etcd.Retired) == 0 && len(v.Etcd.Peers) == len(v.Etcd.Founding.Founders)
}
