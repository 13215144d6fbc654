package plan

import (
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// bindAdmins gives the administrators' group its rights, and only then has admin.conf name it. A pause holds it up in silence.
func bindAdmins(p *planner) {
	k, through := p.Kubernetes, p.apiServers(nil)
	switch {
	case p.Paused || p.Phase != fsm.Kept || p.isOpen(fsm.BindAdmins):
	case k.Admins.Bound:
		for _, h := range p.controlPlanes {
			if p.certified(h) && h.WantsControlPlane() && h.NodeSeen().Certificates[fsm.FileAdminCert].Subject != render.AdminLeaf(k.Admins.Group).Subject() {
				// A new certificate for the kubelet would cost it a restart.
				p.start(fsm.Action{Verb: fsm.CertifyNode, Host: h.ID, Files: []fsm.ManagedFile{fsm.FileAdminCert}, Why: "its admin.conf is not of the administrators' group"})
			}
		}
	case k.System != nil && !k.Stale && len(through) > 0:
		p.start(fsm.Action{Verb: fsm.BindAdmins, Group: p.AdminGroup(), Through: through, Why: "no group is bound for the administrators' certificates"})
	}
}
