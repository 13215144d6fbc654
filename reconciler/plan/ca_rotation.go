package plan

import (
	"fmt"
	"slices"

	"github.com/reckon/reckon/fsm"
)

var rotationSteps = map[fsm.Verb]string{
	fsm.AppointCA:  "an operator asked for a new CA for %s",
	fsm.HandOverCA: "every host trusts the new CA of %s",
	fsm.RetireCA:   "every host uses certificates from the new CA of %s",
	fsm.ConfirmCA:  "no host is to trust the old CA of %s",
}

// rotateAuthorities takes each step only when the other rules have nothing left to
// do for the last. Those see a changed CA as they see any change, and roll it out under the gate.
func rotateAuthorities(v *view, d *decision) {
	for _, ca := range []fsm.CA{fsm.EtcdCA, fsm.KubernetesCA} {
		warnOfExpiry(v, d, ca)
		_, rotation := v.AuthorityOf(ca)
		if rotation == nil || v.isUnderWay(rotation.Next) || rotation.Next == fsm.RetireCA && rotation.KeepOld {
			continue
		}
		holders, servers := slices.Concat(v.members, v.controlPlanes), v.membersWhere(v.Serving)
		if ca == fsm.KubernetesCA {
			holders, servers = v.nodes, fsm.Where(v.controlPlanes, (*fsm.Host).ServesAPI)
		}
		behind := fsm.Where(holders, func(h *fsm.Host) bool {
			left := h.Departing() && !v.InCluster(h) && !h.Node.Listed
			// Without its download, nothing asks for the restart that has a member or a node load what it is to trust.
			unloaded := ca == fsm.EtcdCA && h.Member.Wanted && v.wantedFiles(h) == nil ||
				(h.WantsControlPlane() || ca == fsm.KubernetesCA && h.Node.Wanted) && v.wantedNodeFiles(h) == nil
			return !left && (d.explained[h.ID] || !v.isIdle(h) || !h.Known() || unloaded)
		})
		for _, h := range behind {
			if h.Maintenance == fsm.Drained {
				d.record(inMaintenance(h, "it needs the new CA of "+string(ca)))
			}
		}
		if len(behind) > 0 || len(servers) == 0 {
			d.waitBehind(cluster, "every host to be healthy and up to date, before "+string(rotation.Next))
			continue
		}
		action := fsm.Action{Verb: rotation.Next, CA: ca, Why: fmt.Sprintf(rotationSteps[rotation.Next], ca)}
		if action.Verb == fsm.ConfirmCA {
			action.Through = fsm.IDs(servers)
		}
		d.start(action)
	}
}
