package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// nodeGate is the one gate for taking a serving node out, however briefly. It returns the other control
// planes that must be ready just before. The purpose completes the phrase "too few are up to".
func (v *view) nodeGate(h *fsm.Host, purpose string) (standbys []fsm.HostID, shut *obstacle) {
	if h.HasControlPlane() {
		if standbys, shut = v.controlPlaneGate(h, purpose); shut != nil {
			return nil, shut
		}
	}
	return standbys, v.workerGate(h, purpose)
}

// controlPlaneGate lets one control plane be down at a time. A lone one cannot avoid a pause.
func (v *view) controlPlaneGate(h *fsm.Host, purpose string) (standbys []fsm.HostID, shut *obstacle) {
	var up, down []*fsm.Host
	for _, other := range v.controlPlanes {
		served := other.Node.Listed && other.Node.Proven[fsm.FileAPIServer] != ""
		switch {
		case other == h:
		case other.NeedsObservation() && served && other.Busy == 0:
			return nil, waiting(h.ID, "every control plane to be observed")
		case controlPlaneIsSound(other) && other.Node.Started && (!v.outOfService(other) || h.Node.Eviction != nil && v.merelyCordoned(other)):
			// Two that are both cordoned would wait for each other for ever.
			// Pods that were left by an earlier node are replaced as soon as the new kubelet starts.
			up = append(up, other)
		case !h.WantsControlPlane() && !other.WantsControlPlane() && !controlPlaneIsSound(other) && !v.isDisrupting(other) && (h.Node.Eviction != nil || !controlPlaneIsSound(h)):
			// Nothing repairs one that leaves, and it waits for this one, which is drained already or no better off.
		case v.isDisrupting(other), (served || other.Node.Disrupted) && other.WantsControlPlane(), other.ServesAPI() && !v.drainTimedOut(other):
			down = append(down, other)
		}
	}
	switch {
	case len(down) == 0:
		return fsm.IDs(up), nil
	case slices.ContainsFunc(down, v.nodeMayRecover):
		return nil, waitingBehind(h.ID, "its turn, after "+fsm.Names(down))
	}
	return nil, blocked(h.ID, reasonControlPlaneAtRisk, fmt.Sprintf("too few control planes are up to %s (down or in maintenance: %s)", purpose, fsm.Names(down)),
		fixDownHosts)
}

func controlPlaneIsSound(h *fsm.Host) bool { return controlPlaneServes(h) && !hasUnstableService(h) }

// workerGate keeps the workers that are down within policy.maxUnavailable.
func (v *view) workerGate(h *fsm.Host, purpose string) *obstacle {
	again := v.bypassedWorkerGate(h)
	if !h.IsWorker() || !canRunPods(h) && !isCutOffFromAPI(h) && !lacksNodeObject(h) || v.outOfService(h) && !again {
		// It is no loss, or has been counted.
		return nil
	}
	workers := v.workers()
	limit := v.spec.Policy.MaxUnavailable.Of(workers.all)
	down := slices.Concat(workers.down, fsm.Where(v.disruptedNodes(), func(other *fsm.Host) bool { return other.IsWorker() && !slices.Contains(workers.down, other) }))
	down = slices.DeleteFunc(down, func(other *fsm.Host) bool {
		// Those that are to try again do so in order, and so do not all wait for each other. One that settles waits for no one.
		return other == h || again && !other.NeedsObservation() && !other.Settling() && v.bypassedWorkerGate(other) && retriesBefore(h, other)
	})
	switch {
	case len(down) < limit:
		return nil
	case slices.ContainsFunc(down, v.nodeMayRecover):
		return waitingBehind(h.ID, "fewer workers to be out of service")
	}
	return blocked(h.ID, reasonTooManyUnavailable, fmt.Sprintf("too few workers are up to %s: policy.maxUnavailable lets %d be down (down or in maintenance: %s)", purpose, limit, fsm.Names(down)),
		fixDownHosts+"; or raise policy.maxUnavailable")
}

// retriesBefore puts first a node whose cordon cannot be seen, since that may be there.
func retriesBefore(a, b *fsm.Host) bool {
	return cmp.Or(firstIf(isCutOffFromAPI(a), isCutOffFromAPI(b)), a.ID.Compare(b.ID)) < 0
}

// bypassedWorkerGate reports whether a node that is out of service may have got there without the gate for workers.
// The restart of a control plane does not pass that gate, since it leaves the node's pods alone.
// One that settles after a task may have faltered meanwhile, and was not counted then.
func (v *view) bypassedWorkerGate(h *fsm.Host) bool {
	atWork := !v.isDisrupting(h) && h.Maintenance != fsm.Drained
	restarting := h.Node.Disrupted && h.HasControlPlane() && canRunPods(h) && !cordoned(h)
	settling := h.Settling() && !h.Node.Disrupted && h.Node.Eviction == nil
	return v.drainHadNoEffect(h) || atWork && (restarting || settling)
}

// drainHadNoEffect reports whether a node is at work though its drain has begun, since its cordon is not
// there or cannot be seen. The gate may have admitted it as one that was down anyway, so it is asked again.
func (v *view) drainHadNoEffect(h *fsm.Host) bool {
	eviction, object := h.Node.Eviction, h.NodeSeen().Object
	return eviction != nil && !eviction.Done && eviction.Holding == "" && v.merelyCordoned(h) &&
		(isCutOffFromAPI(h) || canRunPods(h) && !object.Cordoned || lacksNodeObject(h))
}

// workerCount counts the workers that have joined. It holds those that were down when it was made; any that the decision takes out later are among its disrupted nodes.
type workerCount struct {
	all  int
	down []*fsm.Host
}

func (v *view) workers() *workerCount {
	if v.nodeMemo.workers != nil {
		return v.nodeMemo.workers
	}
	count := new(workerCount)
	for _, h := range v.nodes {
		if !h.IsWorker() || !h.Node.Listed {
			continue
		}
		count.all++
		// One that is leaving anyway is missed only while its pods are on the move.
		down := v.outOfService(h) && !v.drainTimedOut(h)
		if !h.NodeDeparting() {
			reinstalled := h.Node.Version != config.Version{} && slices.Contains([]fsm.MachineState{fsm.Absent, fsm.Certs, fsm.Installed}, h.Node.State)
			down = v.outOfService(h) || cordoned(h) || reinstalled || h.Node.Proven[fsm.FileKubelet] != "" && h.Node.State == fsm.Degraded && (!canRunPods(h) || hasUnstableService(h) || underPressure(h) || isProbing(h))
		}
		if down {
			count.down = append(count.down, h)
		}
	}
	v.nodeMemo.workers = count
	return count
}

func (v *view) apiPauseNote(h *fsm.Host, standbys []fsm.HostID) string {
	if !h.ServesAPI() || len(standbys) > 0 {
		return ""
	}
	return "; with one control plane, the API pauses meanwhile"
}
