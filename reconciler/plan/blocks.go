package plan

import (
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// Raises reports whether a block of the plan is new, or has changed. Of two actions that fail on one host, the
// first goes unnamed while it waits for a moment, and the second does not take its place then.
func (p Plan) Raises(s *fsm.State, block fsm.Block) bool {
	if reason(block.Reason) == reasonActionFailing && slices.ContainsFunc(s.Blocks, block.Same) &&
		slices.ContainsFunc(p.Waits, func(wait Wait) bool { return wait.Host == block.Host && wait.bounded }) {
		return false
	}
	return !slices.Contains(s.Blocks, block)
}

// Lifts reports whether a block that was raised earlier is over. Its absence
// from the plan alone does not show that: it also goes unnamed while its host
// is being observed or tried again.
func (p Plan) Lifts(s *fsm.State, block fsm.Block) bool {
	h, why := s.Host(block.Host), reason(block.Reason)
	waits := slices.ContainsFunc(p.Waits, func(wait Wait) bool { return wait.Host == block.Host })
	atRest := s.Settled() && len(p.Actions) == 0 && !p.HasBoundedWait()
	switch {
	case slices.ContainsFunc(p.Blocks, block.Same), h != nil && h.NeedsObservation():
		return false
	case why == reasonSplitBrain || why == reasonRevisionWentBack:
		return !s.Disputed() || s.AllHeard() && s.Restore == nil
	case why == reasonDataLost && h != nil && h.Identified() && s.DataOn(h) == fsm.OwnData:
		return true
	case why == reasonPaused && s.Paused && !p.Converged(s):
		// The work that it holds up may come and go.
		return false
	case why == reasonCanaryHeld:
		// A host that is busy with other work does not say that it waits.
		return len(p.BehindCanaries()) == 0 && !s.Rolls.OnlyCanariesTried() || atRest
	case why == reasonPruneHeld:
		return len(s.HeldFromPruning()) == 0
	case why == reasonForeignRelease:
		return len(s.ForeignReleases()) == 0
	case why == reasonAddonHookFailed:
		return len(failedHooks(s)) == 0
	case why == reasonAddonContested:
		return !slices.ContainsFunc(s.Spec().Addons, func(addon config.Addon) bool { return len(contestedEdits(s, addon.Name)) > 0 })
	case why == reasonProxyNotReady && isRolling(s, fsm.FileKubeProxy), why == reasonDNSNotReady && isRolling(s, fsm.FileCoreDNS):
		return false
	case why == reasonPolicyAgentNotReady && s.EnforcesPolicies() && (isRolling(s, fsm.FilePolicyAgent) || slices.ContainsFunc(s.Hosts, lacksEnforcement)):
		return false
	case why == reasonAddonNotReady && (s.Kubernetes.Stale || p.HasBoundedWait() && hasUnreadyAddon(s)):
		return false
	case (why == reasonActionFailing || why == reasonTaskFailed) && p.HasBoundedWait() && s.Failing(block.Host):
		// The next try waits for something else.
		return false
	case h != nil && h.Reboot != nil && !h.Rebooting() &&
		(why == reasonTaskFailed && s.Failing(h.ID) || waits && (stillShut(s, block) || why == reasonDataLost && h.Member.Voter && !s.Serving(h))):
		// What comes next on the host depends on whether the window for its reboot is open.
		return false
	case why == reasonDrainTimedOut && h != nil && h.Node.Eviction != nil && h.Node.Eviction.Holding != "" && p.HasBoundedWait():
		// Its next try waits for another host.
		return false
	case why == reasonTaskFailed && h != nil && h.GaveUpRepairs() && !h.Departing() && h.Maintenance == fsm.InService && !p.Converged(s):
		return false
	case why == reasonNetworkMissing:
		return atRest || !slices.ContainsFunc(s.Hosts, func(h *fsm.Host) bool {
			object := h.NodeSeen().Object
			return h.Node.Started && !h.NodeDeparting() && h.Identified() && (object == nil || object.NoNetwork)
		})
	case why == reasonNodeNotReady && h != nil && !h.NodeDeparting() && s.NodeUnhealthyReason(h) != "" && !atRest && !slices.ContainsFunc(s.Hosts, (*fsm.Host).ServesAPI):
		// No node is blamed while the only API server restarts.
		return false
	case why == reasonQuorumAtRisk && waits && p.HasBoundedWait():
		// The voters that are down are being given time again.
		return false
	case stillShut(s, block) && (waits && p.WaitsForWindow() || !atRest && !p.disrupts(s, block.Host)):
		// The gate is not asked between windows, nor while other work comes first.
		return false
	case s.Settled() && len(p.Actions) == 0:
		return true
	case h == nil && why == reasonBackupFailing:
		return !s.Failing(cluster) && slices.ContainsFunc(s.Hosts, s.Live)
	case why == reasonActionFailing, why == reasonTaskFailed, why == reasonBackupFailing:
		return !s.Failing(block.Host)
	case why == reasonEtcdAlarm:
		return !s.Alarmed(fsm.NoSpace) && !s.Alarmed(fsm.Corrupt)
	case h != nil && busyBesideMember(s, h) && !s.Serving(h) && slices.Contains([]reason{reasonMemberDown, reasonDataLost, reasonQuorumAtRisk}, why):
		return false
	case h != nil && (s.Failing(h.ID) || (why == reasonNodeNotReady || why == reasonNodeCrashLoop) && s.NodeUnhealthyReason(h) != "" ||
		why == reasonDrainTimedOut && h.Node.Eviction != nil && !evicted(h) || why == reasonRollHalted && hasDisruptedHost(s)) &&
		(h.Busy > 0 || slices.ContainsFunc(p.Actions, func(action fsm.Action) bool { return action.Host == h.ID || action.Via == h.ID })):
		return false
	}
	return h == nil || !waits
}

// stillShut reports whether a block is one of a gate's, and another host that the gate counts is still down.
func stillShut(s *fsm.State, block fsm.Block) bool {
	another := func(is func(*fsm.Host) bool) bool {
		return slices.ContainsFunc(s.Hosts, func(h *fsm.Host) bool { return h.ID != block.Host && is(h) })
	}
	down := func(h *fsm.Host) bool {
		return !s.InHealth(h) || h.Maintenance != fsm.InService || h.Node.Eviction != nil
	}
	switch why := reason(block.Reason); why {
	case reasonQuorumAtRisk:
		return another(func(h *fsm.Host) bool {
			return h.Member.Voter && (!s.Live(h) || h.Member.Disrupted || !s.MemberHealthy(h) || h.Maintenance != fsm.InService)
		})
	case reasonControlPlaneAtRisk:
		return another(func(h *fsm.Host) bool { return h.HasControlPlane() && down(h) })
	case reasonTooManyUnavailable:
		return another(func(h *fsm.Host) bool { return h.IsWorker() && down(h) })
	default:
		return why == reasonRollHalted && hasDisruptedHost(s)
	}
}

// disrupts reports whether a host has got through the gate.
func (p Plan) disrupts(s *fsm.State, host fsm.HostID) bool {
	through := func(action fsm.Action) bool {
		return action.Host == host && (action.Verb.TakesDown() || action.Roll != "")
	}
	return slices.ContainsFunc(p.Actions, through) || slices.ContainsFunc(s.Open, func(open fsm.OpenAction) bool { return through(open.Action) })
}

// MayRelapse reports whether a block goes by the members' health at the moment, so that it would come and go with a link or a process.
func MayRelapse(block fsm.Block) bool {
	return slices.Contains([]reason{reasonQuorumLost, reasonQuorumAtRisk, reasonRollHalted, reasonMemberDown, reasonMemberUnstable, reasonPeerUnreachable}, reason(block.Reason))
}

// OneOfSeveral reports whether a block's message names one of several causes that may take turns, such as a link or a step.
func OneOfSeveral(block fsm.Block) bool {
	return slices.Contains([]reason{reasonPeerUnreachable, reasonQuorumAtRisk, reasonControlPlaneAtRisk, reasonInMaintenance}, reason(block.Reason))
}

// busyBesideMember reports whether the host has an open action that is no try at repairing its member.
func busyBesideMember(s *fsm.State, h *fsm.Host) bool {
	return slices.ContainsFunc(s.Open, func(open fsm.OpenAction) bool {
		return open.Host == h.ID && (open.Task != nil || open.Verb.LeavesEtcdAlone())
	})
}

// hasUnreadyAddon reports whether some addon is applied, and not ready.
func hasUnreadyAddon(s *fsm.State) bool {
	return slices.ContainsFunc(s.Spec().Addons, func(addon config.Addon) bool {
		state, _ := s.AddonState(addon, render.AddonContent(s.Spec(), addon))
		return state == fsm.AddonApplied
	})
}

func hasDisruptedHost(s *fsm.State) bool {
	return slices.ContainsFunc(s.Hosts, func(h *fsm.Host) bool {
		return h.Member.Disrupted || h.Node.Disrupted || h.Member.Trial != nil || h.Node.Trial != nil
	})
}

// isBlockedFor reports whether the log holds such a block, so that an operator may have read it.
func isBlockedFor(s *fsm.State, why reason) bool {
	return slices.ContainsFunc(s.Blocks, func(block fsm.Block) bool { return reason(block.Reason) == why })
}
