package plan

import (
	"time"

	"github.com/reckon/reckon/fsm"
)

// gracePeriod is how long a member or a service may be unhealthy before reckon acts on that or reports it.
const gracePeriod = 30 * time.Second

// before reports whether the moment is still to come. Whoever asks must see to it that the planner is woken then:
// a check with [view.until], a rule with [decision.wakeAt], and a plain predicate with a line in [wakeAtDeadlines].
func (v *view) before(moment time.Time) bool { return v.now.Before(moment) }

// until gives a new obstacle its deadline, or returns nil once that has passed.
func (v *view) until(deadline time.Time, o *obstacle) *obstacle {
	if !v.before(deadline) {
		return nil
	}
	o.deadline = deadline
	return o
}

// wakeAtDeadlines ends every decision. It names the moments at which a predicate about a host changes its answer.
// A healthy worker has none but the renewal of its certificates, so that a large fleet at rest is not planned for again and again.
func wakeAtDeadlines(v *view, d *decision) {
	// The report says whether a window is open.
	d.wakeAt(v.windowState().changes)
	for _, h := range v.Hosts {
		if h.Rebooting() {
			d.wakeAt(rebootDeadline(h))
		}
		if v.awayAfterTask(h) {
			d.wakeAt(returnDeadline(h))
		}
	}
	for _, h := range v.members {
		// Even one that is healthy may not be so without another, and is then waited for by that one's gate.
		d.wakeAt(memberDeadline(h))
		if v.InCluster(h) && !h.Member.Voter {
			d.wakeAt(catchUpDeadline(h))
		}
		if h.Observation != nil {
			wakeAtRenewals(v, d, h.Observation.Certificates)
		}
	}
	for _, h := range v.nodes {
		settled := h.Node.State == fsm.Healthy && canRunPods(h) && !hasUnstableService(h) && !v.outOfService(h) && !cordoned(h) && h.Node.Trial == nil
		if !settled || h.WantsControlPlane() {
			d.wakeAt(v.nodeDeadline(h))
		}
		if h.Node.Eviction != nil {
			d.wakeAt(v.drainDeadline(h))
		}
		if failedSinceLastRestart(h) {
			d.wakeAt(h.Node.Since.Add(gracePeriod))
			d.wakeAt(h.Node.Unanswered.Add(gracePeriod))
		}
		if h.NodeSeen().Refused != "" {
			d.wakeAt(v.Attempt(h.ID, fsm.StartNode).Ended.Add(fsm.StabilityWindow))
		}
		wakeAtRenewals(v, d, h.NodeSeen().Certificates)
	}
}

func wakeAtRenewals(v *view, d *decision, certificates map[fsm.ManagedFile]fsm.Certificate) {
	for _, certificate := range certificates {
		d.wakeAt(v.renewalTime(certificate))
	}
}

func (v *view) renewalTime(certificate fsm.Certificate) time.Time {
	return certificate.NotAfter.Add(-v.spec.Certificates.RenewBefore.Duration)
}

// rebootDeadline is when a host that was told to reboot must be back.
func rebootDeadline(h *fsm.Host) time.Time { return h.Reboot.Since.Add(fsm.RebootTime) }

// returnDeadline is when a host that is out of reach after a task is no longer taken to be rebooting.
func returnDeadline(h *fsm.Host) time.Time { return h.TaskHistory.Disturbed.Add(5 * time.Minute) }

// memberDeadline is when a member that does not serve stops being waited for.
func memberDeadline(h *fsm.Host) time.Time { return latest(h.Member.Since, h.Acted).Add(gracePeriod) }

// catchUpDeadline is when a learner that has not caught up counts as stalled.
func catchUpDeadline(h *fsm.Host) time.Time { return h.Member.Listed.Add(2 * time.Minute) }

// nodeDeadline is when a node that is not healthy stops being waited for.
func (v *view) nodeDeadline(h *fsm.Host) time.Time {
	return latest(h.Node.Since, h.Node.Restarted).Add(v.spec.Policy.ReadyTimeout.Duration)
}

// drainDeadline is when a drain that a pod holds up becomes a block.
func (v *view) drainDeadline(h *fsm.Host) time.Time {
	return h.Node.Eviction.Since.Add(v.spec.Policy.DrainTimeout.Duration)
}

// Earliest returns the first of the moments. As in [Plan.Wake], the zero time stands for never.
func Earliest(moments ...time.Time) time.Time {
	var first time.Time
	for _, moment := range moments {
		if first.IsZero() || !moment.IsZero() && moment.Before(first) {
			first = moment
		}
	}
	return first
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
