package plan

import (
	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// labelNodes keeps each Node object in being, with the labels and taints that the file gives it.
func labelNodes(v *view, d *decision) {
	for _, h := range v.nodes {
		object := h.NodeSeen().Object
		if !v.canActOnWantedNode(h) || !h.Node.Started || object == nil || v.nameIsTaken(h) {
			continue
		}
		switch {
		case !object.Exists && v.Kubernetes.Unswept:
			d.waitBehind(h.ID, "stale Nodes from the snapshot to be deleted, since one may have its pod subnet")
		case !object.Exists:
			// It was deleted, or is that of a control plane that started before any API server did.
			d.startThrough(h, fsm.Action{Verb: fsm.Label, Why: "it has no Node object"})
		case object.Marks == render.MarksOf(h.Config).Digest(), stopsWorking(h) && !evicted(h):
		case object.Marks == "" || !d.stoppedBy(v.checkFileSettled(h.ID)):
			d.startThrough(h, fsm.Action{Verb: fsm.Label, Why: "its labels or taints differ from the file's"})
		}
	}
}

// stopsWorking reports whether the node runs ordinary pods, and stays as a control plane alone.
func stopsWorking(h *fsm.Host) bool {
	object := h.NodeSeen().Object
	return h.WantsControlPlane() && !h.Config.Has(config.RoleWorker) && object != nil && object.Worker
}
