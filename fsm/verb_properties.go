package fsm

import (
	"maps"
	"slices"
	"time"
)

// verbProperties is a row of the table in verb.go. No column's zero value is valid.
type verbProperties struct {
	machine verbMachine
	turn    verbTurn
	stops   verbStops
	slot    verbSlot
	cause   verbCause
	limits  verbLimits
	traits  verbTraits
}

// verbMachine says which of a host's state machines an action belongs to.
type verbMachine int

const (
	// noMachine is for the whole cluster, or a host whatever its roles.
	noMachine verbMachine = iota + 1
	memberMachine
	nodeMachine
)

// verbTurn says whether an action bears on etcd's quorum. Only one that does is open at a time.
type verbTurn int

const (
	noTurn verbTurn = iota + 1
	takesTurn
	// editsMembers takes the turn, and has the member list observed again afterwards.
	editsMembers
)

// verbStops says what an action may take out of service. For a task, its order says so.
type verbStops int

const (
	stopsNothing verbStops = iota + 1
	stopsMember
	stopsNode
	// stopsHost is both the member and the node.
	stopsHost
)

// verbSlot says whether an action counts against policy.concurrency.
type verbSlot int

const (
	// noSlot is for an action that mostly waits, or holds no host.
	noSlot verbSlot = iota + 1
	holdsSlot
	// queuesForSlot holds one too, and on a plain worker starts as soon as one is free, without another
	// round of the planner. It must stop nothing, and need no fresh observation of another worker.
	queuesForSlot
)

// verbCause says why an action comes up.
type verbCause int

const (
	// corrective means that the hosts differ from the file, or that an operator has asked.
	corrective verbCause = iota + 1
	// routine is upkeep, during which the cluster still counts as converged.
	routine
	// recurring is routine, and does not back off however often it succeeds.
	recurring
)

// verbLimits are the results of [Verb.Linger] and [Verb.Timeout].
type verbLimits struct{ linger, timeout time.Duration }

// within is for an action whose command runs for at most so long.
func within(limit time.Duration) verbLimits { return verbLimits{limit, limit + 15*time.Second} }

// withTransfer is for one that moves much data, for at most so long. Whatever can disturb the host still ends within a minute.
func withTransfer(limit time.Duration) verbLimits { return verbLimits{time.Minute, limit} }

// verbTraits is a set of the properties that few actions have.
type verbTraits int

const (
	noTraits verbTraits = 1 << iota
	// startsEtcd points the operator to etcd's journal if the action keeps failing.
	startsEtcd
	// takesClaim says that the action may claim a host, even after it was given up as failed.
	takesClaim
	// changesSystem has what the API server holds observed again afterwards.
	changesSystem
	runsWhilePaused
	// leavesEtcdAlone keeps a member's block in place while the action runs on its host, since it is no attempt at a repair.
	leavesEtcdAlone
)

// unknownVerb stands for a verb in a log that a later release has written. Such an action is folded, and never run.
var unknownVerb = verbProperties{noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits}

func (v Verb) properties() verbProperties {
	if row, known := verbs[v]; known {
		return row
	}
	return unknownVerb
}

// Verbs returns every verb, sorted.
func Verbs() []Verb { return slices.Sorted(maps.Keys(verbs)) }

// OfMember reports whether the action belongs to the member machine.
func (v Verb) OfMember() bool { return v.properties().machine == memberMachine }

// OfNode reports whether the action belongs to the node machine.
func (v Verb) OfNode() bool { return v.properties().machine == nodeMachine }

// TakesTurn reports whether the action bears on quorum. Only one such is open at a time.
func (v Verb) TakesTurn() bool { return v.properties().turn != noTurn }

func (v Verb) changesMembership() bool { return v.properties().turn == editsMembers }

// TakesDown reports whether the action may take a member or a node out of service.
func (v Verb) TakesDown() bool { return v.properties().stops != stopsNothing }

// TakesNodeDown reports whether the action may take a node out of service.
func (v Verb) TakesNodeDown() bool {
	stops := v.properties().stops
	return stops == stopsNode || stops == stopsHost
}

// HoldsSlot reports whether the action counts against policy.concurrency.
func (v Verb) HoldsSlot() bool { return v.properties().slot != noSlot }

// Queueable reports whether the action may start on a plain worker between two rounds of the planner.
func (v Verb) Queueable() bool { return v.properties().slot == queuesForSlot }

// Routine reports whether the action is part of being at rest, and no sign that hosts and file differ.
func (v Verb) Routine() bool { return v.properties().cause != corrective }

// Recurs reports whether the action is expected to succeed again and again.
func (v Verb) Recurs() bool { return v.properties().cause == recurring }

// Timeout is the longest that the action may take.
func (v Verb) Timeout() time.Duration { return v.properties().limits.timeout }

// Linger is how long after it was sent the command that gives the action its
// effect can still run. Hosts enforce this on themselves, so an action on a
// host that cannot be reached is known to be over after that long.
func (v Verb) Linger() time.Duration { return v.properties().limits.linger }

func (v Verb) has(trait verbTraits) bool { return v.properties().traits&trait != 0 }

// StartsEtcd reports whether the action ends by starting its host's member.
func (v Verb) StartsEtcd() bool { return v.has(startsEtcd) }

// RunsWhilePaused reports whether the action may start in a paused cluster.
func (v Verb) RunsWhilePaused() bool { return v.has(runsWhilePaused) }

// LeavesEtcdAlone reports whether the action cannot be an attempt to repair its host's member.
func (v Verb) LeavesEtcdAlone() bool { return v.OfNode() || v.has(leavesEtcdAlone) }

func (v Verb) takesClaim() bool { return v.has(takesClaim) }

func (v Verb) changesSystem() bool { return v.has(changesSystem) }
