// Package plan decides. [Next] is a pure function of state and time: it
// returns the actions that may start now and, for all else, a reason to wait
// or a block that names its fix.
//
// The rules run in the order of the lists in rules.go. Each asks a view, and
// writes to a decision. A question has no side effect: one that may say "not yet",
// such as a check or a gate, returns an obstacle, which the rule then records.
// The view shows what earlier rules have decided, so the first rule to take a host has it.
//
// The package does no I/O, reads no clock and does not change the state. The same state
// and time always give the same plan. A [Memory] is not safe for concurrent use.
package plan

import (
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// Plan is one decision.
type Plan struct {
	Actions []fsm.Action
	// Queue holds the first of the actions that wait only for a slot, for as long as each concerns
	// only a plain worker. One may start once a slot is free, if nothing has changed since but other plain workers.
	Queue []fsm.Action
	// More says that an action of another kind is next in line after those.
	More   bool
	Waits  []Wait
	Blocks []fsm.Block
	// Watch holds the hosts that are about to change by themselves, and so are worth observing often.
	Watch []fsm.HostID
	// Made is the time that it is for, and Wake when it may change by time alone, or zero.
	Made, Wake time.Time
}

// Wait is a reason that a host, or the cluster for the zero id, does not advance now.
type Wait struct {
	Host fsm.HostID
	Why  string
	// bounded says that the wait ends in bounded time, if only by turning into
	// a block. Any other wait lasts as long as what it waits for.
	bounded bool
	// Until is set for a wait that the policy has scheduled: for a window, or for the canaries' time.
	Until time.Time
	// Roll is set if it waits for the canaries of that. NeedsApproval says that those are through.
	Roll          fsm.Roll
	NeedsApproval bool
}

// Next decides what to do.
func Next(s *fsm.State, now time.Time) Plan { return new(Memory).Next(s, now) }

// Memory spares a decision the rendering that an earlier one has done. It changes no result.
type Memory struct{ fleet *render.Wants }

// Fleet returns that of the last decision, or nil if it had no Kubernetes.
func (m *Memory) Fleet() *render.Fleet {
	if m.fleet == nil {
		return nil
	}
	return m.fleet.Fleet
}

// Wants returns what the last decision has rendered for that fleet. It must not be used beside [Memory.Next].
func (m *Memory) Wants() *render.Wants { return m.fleet }

// Next is [Next].
func (m *Memory) Next(s *fsm.State, now time.Time) Plan {
	if s.Revision == nil {
		return Plan{}
	}
	m.fleet = m.fleet.Renew(render.NewFleet(s))
	d := newDecision(s, m.fleet, now)
	if !d.stoppedBy(d.view.checkNotSuperseded()) {
		d.follow(d.view.rules())
		wakeAtDeadlines(d.view, d)
	}
	d.plan.Made = now
	return d.plan
}

// Converged reports whether the hosts match the revision in force.
func (p Plan) Converged(s *fsm.State) bool {
	return s.Revision != nil && s.Phase == fsm.Kept && len(s.Open)+len(p.Actions)+len(p.Waits)+len(p.Blocks) == 0
}

// Stuck reports whether only blocks remain, and what waits for them.
func (p Plan) Stuck(s *fsm.State) bool {
	return len(p.Blocks) > 0 && len(s.Open)+len(p.Actions) == 0 && !p.HasBoundedWait()
}

// HasBoundedWait reports whether some wait ends in bounded time, if only by turning into a block.
func (p Plan) HasBoundedWait() bool {
	return slices.ContainsFunc(p.Waits, func(wait Wait) bool { return wait.bounded })
}

// Scheduled reports whether nothing can go on before a window opens, or the canaries' time is over.
func (p Plan) Scheduled(s *fsm.State) bool {
	return len(s.Open)+len(p.Actions) == 0 && !p.HasBoundedWait() && slices.ContainsFunc(p.Waits, func(wait Wait) bool { return !wait.Until.IsZero() })
}

// BehindCanaries returns the rolls in which hosts wait for the canaries, sorted.
func (p Plan) BehindCanaries() (rolls []fsm.Roll) {
	for _, wait := range p.Waits {
		if wait.Roll != "" && !slices.Contains(rolls, wait.Roll) {
			rolls = append(rolls, wait.Roll)
		}
	}
	slices.Sort(rolls)
	return rolls
}

// WaitsForWindow reports whether any work does.
func (p Plan) WaitsForWindow() bool {
	return slices.ContainsFunc(p.Waits, func(wait Wait) bool { return !wait.Until.IsZero() && wait.Roll == "" })
}

// HoldsForCanaries reports whether the log has the block that asks for approval after the canaries.
func HoldsForCanaries(s *fsm.State) bool { return isBlockedFor(s, reasonCanaryHeld) }
