package plan

import (
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
)

// tokenReadTime is how long a program may take to notice a new token. client-go reads the file once a minute.
const tokenReadTime = 70 * time.Second

// renewTokens restarts each kubelet once a new key signs. A kubelet keeps its pods' tokens in
// memory for 80% of their life, or a day, and asks for all of them anew when it starts.
func renewTokens(v *view, d *decision) {
	for _, h := range v.nodes {
		switch {
		case !mayHoldOldTokens(h) || h.NodeDeparting():
		case h.Maintenance == fsm.Drained:
			d.record(inMaintenance(h, "its pods need tokens of the new service-account key"))
		case !v.isNodeInstalled(h) || len(v.dueForRestart(h)) > 0:
		case h.Node.Disrupted:
			// It has yet to recover from its last restart.
		case !v.anyAPIServes() || isCutOffFromAPI(h):
			d.waitBehind(h.ID, "the API to answer it")
		case h.Node.Tokens.Outdated == 0:
			d.start(fsm.Action{Verb: fsm.CheckTokens, Host: h.ID, Why: "its pods are to hold no token of the old service-account key"})
		case !v.Overridden && !v.keysCannotWait() && d.stoppedBy(v.checkWindow(h.ID)):
		default:
			if standbys, shut := v.renewalGate(h); !d.stoppedBy(shut) {
				d.startAfresh(h, fsm.Action{
					Verb: fsm.RestartNode, Host: h.ID, Services: []fsm.Service{fsm.Kubelet}, Standbys: standbys, Why: "its kubelet is to get its pods tokens of the new service-account key",
				})
			}
		}
	}
}

// mayHoldOldTokens counts a node whose join nobody has seen the end of, since its kubelet may have started.
func mayHoldOldTokens(h *fsm.Host) bool {
	return (h.Node.Started || h.Node.Listed && (!h.Known() || h.Busy > 0)) && h.Node.Tokens != fsm.Tokens{}
}

// renewalGate is the usual gate. In a forced rotation, workers that are down for good
// do not keep the others from their tokens: those restart one at a time.
func (v *view) renewalGate(h *fsm.Host) (standbys []fsm.HostID, shut *obstacle) {
	const purpose = "restart its kubelet"
	if rotation := v.Kubernetes.KeyRotations[fsm.ServiceAccountKey]; rotation == nil || !rotation.Force || v.workerGate(h, purpose) == nil {
		return v.nodeGate(h, purpose)
	}
	switch {
	case v.isRestartingNodes():
		return nil, waitingBehind(h.ID, "its turn")
	case h.HasControlPlane():
		return v.controlPlaneGate(h, purpose)
	}
	return nil, nil
}

// isRestartingNodes reports whether reckon has a node out of service that is about to be back.
func (v *view) isRestartingNodes() bool {
	return len(v.disruptedNodes()) > 0 || slices.ContainsFunc(v.nodes, func(h *fsm.Host) bool { return h.Node.Disrupted && v.nodeMayRecover(h) })
}

// checkTokensRenewed holds the old key's retirement back while a pod may depend on it. A forced rotation waits only for the nodes that are moving.
func (v *view) checkTokensRenewed(rotation *fsm.KeyRotation) *obstacle {
	behind := fsm.Where(v.nodes, mayHoldOldTokens)
	moving := func(h *fsm.Host) bool { return !v.isIdle(h) || h.NeedsObservation() }
	if len(behind) > 0 && (!rotation.Force || slices.ContainsFunc(behind, moving) || v.isRestartingNodes()) {
		return waitingBehind(cluster, "the pods of every node to have new tokens, before "+string(fsm.RetireKey))
	}
	return v.until(rotation.Renewed.Add(tokenReadTime), waiting(cluster, "the pods to read their new tokens"))
}
