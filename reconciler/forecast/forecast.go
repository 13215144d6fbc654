// Package forecast runs the planner forward, for reckon plan and --dry-run. It
// takes each action to succeed, and makes up the observations that would follow.
//
// The package does no I/O and reads no clock, so the same state and time give
// the same steps in the same order. Runs on different states may be concurrent.
package forecast

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

// A forecast is given up after so many decisions, since it may be going round in circles.
const maxRounds, maxRoundsPerHost = 1000, 10

// ErrUnfinished comes with the steps of a forecast that was given up.
var ErrUnfinished = errors.New("the forecast has reached its limit of rounds")

// Run runs the planner forward, taking each action to succeed. It returns
// the steps in order and the decision at which they end. It changes the state, which is of no use afterwards.
func Run(s *fsm.State, now time.Time) (steps []fsm.Action, rest plan.Plan, err error) {
	for range maxRounds {
		var more []fsm.Action
		more, rest, err = UntilScheduled(s, now)
		if steps, now = append(steps, more...), rest.Made; err != nil {
			return steps, rest, err
		}
		wait, waits := sitOut(&fsm.Draft{State: s, Now: now}, rest, len(steps) == 0)
		if !waits {
			return steps, rest, nil
		}
		steps = append(steps, wait)
	}
	return steps, rest, ErrUnfinished
}

// UntilScheduled is the part of a forecast that ends where the work waits for a window or for the canaries.
func UntilScheduled(s *fsm.State, now time.Time) ([]fsm.Action, plan.Plan, error) {
	f := forecast{&fsm.Draft{State: s, Now: now}, &memo{started: map[fsm.HostID]bool{}}}
	if s.Paused {
		f.Record(&fsm.Resumed{})
	}
	for _, open := range slices.Clone(s.Open) {
		f.Record(&fsm.ActionFailed{Outcome: open.Outcome(now), Interrupted: true})
	}
	// Backoff ends by itself, but what an addon is blocked by does not.
	addons := s.Kubernetes.Addons
	f.Record(&fsm.Retried{})
	s.Kubernetes.Addons = addons

	var steps []fsm.Action
	var next plan.Plan
	type certification struct {
		verb fsm.Verb
		host fsm.HostID
	}
	certified := map[certification]bool{}
	for range maxRounds + maxRoundsPerHost*len(s.Hosts) {
		f.observe()
		f.Advance()
		if _, err := f.Take(); err != nil {
			return nil, plan.Plan{}, err
		}
		next = f.Next(s, f.Now)
		switch {
		case len(next.Actions) > 0:
			f.Now = f.Now.Add(time.Millisecond)
		case next.HasBoundedWait() && !next.Wake.IsZero() && next.Wake.Sub(now) < time.Hour:
			f.Now = next.Wake
		case !slices.ContainsFunc(s.Hosts, func(h *fsm.Host) bool { return h.NeedsObservation() && (h.Observation != nil || h.Failure != nil) }):
			// A host that has never been seen stays so.
			return steps, next, nil
		}
		for _, action := range next.Actions {
			// Time is skipped here, so a short-lived certificate or a backup may come due again.
			key := certification{action.Verb, action.Host}
			if !certified[key] {
				steps = append(steps, action)
			}
			certified[key] = effects[action.Verb].expires
			if action.CA != "" || action.SealsKeys() {
				// Each stage of a rotation has certificates delivered anew.
				maps.DeleteFunc(certified, func(key certification, _ bool) bool { return key.verb != fsm.Backup })
			}
			f.succeed(action)
		}
	}
	return steps, next, ErrUnfinished
}

type forecast struct {
	*fsm.Draft
	*memo
}

// memo is what a forecast keeps from step to step.
type memo struct {
	plan.Memory
	// started holds the nodes that a step has started something on. Any other that is unhealthy stays so.
	started map[fsm.HostID]bool
	// appliedAddon says that a step has applied one.
	appliedAddon bool
	// startedAgents says that a step may have had an agent for NetworkPolicy start.
	startedAgents bool
}

// observe takes every host that is owed an observation to be unchanged.
func (f forecast) observe() {
	for _, h := range f.Hosts {
		switch {
		case !h.NeedsObservation():
		case h.Failure != nil:
			f.Miss(h, *h.Failure)
		case h.Observation != nil:
			seen := *h.Observation
			// A link that was not tried is taken to work.
			seen.Links = slices.DeleteFunc(slices.Clone(seen.Links), func(link fsm.Link) bool { return !link.Failed() })
			f.Observe(h, &seen)
		}
		if h.AwaitsBoot() && h.Reboot.Sent && f.Now.Before(h.Reboot.Since.Add(fsm.RebootTime)) {
			rebooted := *h.Observation
			rebooted.Boot += "+"
			f.Observe(h, &rebooted)
		}
		for _, machine := range h.Trials() {
			if !f.TrialEnds(h, machine).IsZero() {
				f.Record(&fsm.HostSettled{Host: h.ID, Machine: machine})
			}
		}
	}
	if f.Etcd.Formed() && !f.Etcd.Known() {
		f.list(f.Etcd.Peers)
	}
	f.settleNodes()
	f.settlePolicyAgents()
	f.listPolicies()
	f.openNetwork()
}

// claim says for which machines the host is claimed. The aliases go with the last.
func (f forecast) claim(seen *fsm.Observation, member, node bool) {
	seen.Claim = &fsm.Claim{Cluster: f.Cluster, Log: f.LogID, Member: member, Node: node}
	if !member && !node {
		seen.Claim, seen.Aliases, seen.Receipts, seen.Firewall.Rules = nil, "", nil, ""
	}
}

// change records a copy of the host's observation, edited.
func (f forecast) change(h *fsm.Host, edit func(*fsm.Observation)) {
	if !h.Identified() {
		return
	}
	seen := *h.Observation
	seen.Files, seen.Exposed = fsm.Digests{}, slices.Clone(seen.Exposed)
	maps.Copy(seen.Files, h.Observation.Files)
	if seen.Answer != nil {
		seen.Answer = new(*seen.Answer)
	}
	edit(&seen)
	f.Observe(h, &seen)
}

// Wait is no action, but the step in which the work waits for the schedule.
const Wait fsm.Verb = "wait"

// sitOut ends a wait for the schedule as an operator would. Were days to pass, backups and renewals would come up among the steps.
// Only a wait that has begun already has an end that is known.
func sitOut(f *fsm.Draft, next plan.Plan, begun bool) (step fsm.Action, waits bool) {
	policy := f.Spec().Policy
	for _, wait := range next.Waits {
		switch {
		case !wait.Until.IsZero() && wait.Roll == "":
			f.Record(&fsm.Approved{Window: true, Requests: true})
			return fsm.Action{Verb: Wait, Why: "for " + wait.Why}, true
		case !wait.Until.IsZero() && begun:
			step = fsm.Action{Verb: Wait, Why: "for " + wait.Why}
		case !wait.Until.IsZero():
			step = fsm.Action{Verb: Wait, Why: "for the canaries to stay healthy for " + string(policy.Canary.Wait)}
		case wait.NeedsApproval:
			step = fsm.Action{Verb: Wait, Why: "for approval, after the canaries"}
		default:
			continue
		}
		f.Record(&fsm.Approved{Rolls: []fsm.Roll{wait.Roll}})
		return step, true
	}
	return step, false
}
