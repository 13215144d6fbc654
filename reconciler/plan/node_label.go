package plan

import (
	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// labelNodes keeps each Node object in being, with the labels and taints that the file gives it.
func labelNodes(p *planner) {
	for _, h := range p.nodes {
		object := h.NodeSeen().Object
		if other := p.Namesake(h); !p.nodeKept(h) || !h.Node.Started || object == nil || other != nil && other.Node.Listed {
			continue
		}
		switch {
		case !object.Exists && p.Kubernetes.Unswept:
			p.queue(h.ID, "the Nodes of the snapshot to be swept, since one may have its pod subnet")
		case !object.Exists:
			// It was deleted, or is that of a control plane that started before any API server did.
			p.startThrough(h, fsm.Action{Verb: fsm.Label, Why: "it has no Node object"})
		case object.Marks == render.MarksOf(h.Config).Digest(), stopsWorking(h) && !evicted(h):
		case object.Marks == "" || !p.tentative(h):
			p.startThrough(h, fsm.Action{Verb: fsm.Label, Why: "its labels or taints differ from the file's"})
		}
	}
}

// stopsWorking reports whether the node runs ordinary pods, and stays as a control plane alone.
func stopsWorking(h *fsm.Host) bool {
	object := h.NodeSeen().Object
	return h.WantsControlPlane() && !h.Config.Has(config.RoleWorker) && object != nil && object.Worker
}
