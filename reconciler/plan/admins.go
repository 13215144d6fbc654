package plan

import (
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// bindAdmins gives the administrators' group its rights, and only then has admin.conf name it. A pause holds it up in silence.
func bindAdmins(v *view, d *decision) {
	k, through := v.Kubernetes, v.apiServers(nil)
	switch {
	case v.Paused || v.Phase != fsm.Kept || v.isUnderWay(fsm.BindAdmins):
	case k.Admins.Bound:
		for _, h := range v.controlPlanes {
			if v.isCertified(h) && h.WantsControlPlane() && h.NodeSeen().Certificates[fsm.FileAdminCert].Subject != render.AdminLeaf(k.Admins.Group).Subject() {
				// A new certificate for the kubelet would cost it a restart.
				d.start(fsm.Action{Verb: fsm.CertifyNode, Host: h.ID, Files: []fsm.ManagedFile{fsm.FileAdminCert}, Why: "its admin.conf is not of the administrators' group"})
			}
		}
	case k.System != nil && !k.Stale && len(through) > 0:
		d.start(fsm.Action{Verb: fsm.BindAdmins, Group: v.AdminGroup(), Through: through, Why: "no group is bound for the administrators' certificates"})
	}
}
