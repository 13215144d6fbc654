package plan

import (
	"slices"

	"github.com/reckon/reckon/fsm"
)

// claimAdoptedHosts shuts out whoever kept a host before. One that was out of reach is claimed when it returns.
func claimAdoptedHosts(p *planner) {
	for _, h := range p.Hosts {
		if h.Unclaimed != nil && h.Known() && p.idle(h) && !p.ClaimedByOther(h) && !h.Observation.Preflight.Incomplete() {
			p.start(fsm.Action{Verb: fsm.TakeClaim, Host: h.ID, Why: "it is adopted"})
		}
	}
}

// finishAdoption waits for the claims, and for the downloads, without which nobody can tell what the hosts lack.
// The file may be older than the hosts, so an operator gets to see the plan before anything is changed.
func finishAdoption(p *planner) {
	if !p.calm() || len(p.fetching) > 0 || slices.ContainsFunc(p.Hosts, func(h *fsm.Host) bool { return h.Unclaimed != nil && h.Identified() }) {
		p.queue(cluster, "every adopted host to be claimed and seen")
		return
	}
	afterwards := newPlanner(p.State, p.fleet, p.now)
	afterwards.follow(afterwards.usualRules())
	work := afterwards.plan
	action := fsm.Action{Verb: fsm.FinishAdoption, Why: "the hosts match the file"}
	if len(work.Waits)+len(work.Blocks) > 0 || slices.ContainsFunc(work.Actions, func(action fsm.Action) bool { return !action.Verb.Routine() }) {
		action.Pause, action.Why = true, "the hosts differ from the file, so the cluster is paused"
	}
	p.start(action)
}

// hasUnmovedNodes reports whether some adopted node still goes by another tool's way to the API.
func (p *planner) hasUnmovedNodes() bool {
	return slices.ContainsFunc(p.nodes, func(h *fsm.Host) bool { return h.Node.Wanted && h.Node.FormerAPI != "" })
}

// adoptionHint ends the fix for what another tool has made, where there is nothing of ours yet for it to clash with.
func adoptionHint(fits bool) string {
	if !fits {
		return ""
	}
	return "; to take over the cluster that runs there: reckon adopt -f FILE"
}
