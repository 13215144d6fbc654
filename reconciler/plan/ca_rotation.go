package plan

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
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
			holders, servers = v.nodes, filter(v.controlPlanes, (*fsm.Host).ServesAPI)
		}
		behind := filter(holders, func(h *fsm.Host) bool {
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
			action.Through = ids(servers)
		}
		d.start(action)
	}
}

// AdmitRotation returns the fact that a request to replace a CA comes to, or nil if that has been asked for already.
func AdmitRotation(s *fsm.State, ca fsm.CA, keepOld bool, by string, now time.Time) (fsm.Fact, error) {
	switch authority, rotation := s.AuthorityOf(ca); {
	case ca != fsm.EtcdCA && ca != fsm.KubernetesCA:
		return nil, fmt.Errorf("there is no CA %q; the CAs are etcd and kubernetes", ca)
	case ca == fsm.EtcdCA && s.Spec() != nil && s.Spec().Etcd.External != nil:
		return nil, errors.New("the CA of an external etcd is its owner's; put new certificates in the files that etcd.external names")
	case authority == nil || s.Phase != fsm.Kept:
		return nil, fmt.Errorf("cluster %s has no CA for %s; one is made when the file that needs it is applied", s.Cluster, ca)
	case keepOld && authority.Expired(now):
		return nil, errors.New("the old CA has expired, so nothing can go on trusting it; run the command without --keep-old")
	case keepOld && rotation != nil && rotation.Next == fsm.ConfirmCA:
		return nil, errors.New("the old CA has been retired already; run the command without --keep-old to follow that to its end")
	case rotation != nil && rotation.KeepOld == keepOld:
		return nil, nil
	}
	return &fsm.RotationRequested{Rotation: events.Rotation{CA: string(ca), By: by}, KeepOld: keepOld}, nil
}
