package fsm

import (
	"slices"
	"time"
)

// Stability says whether something stays up, judged by its recent interruptions.
type Stability string

// The degrees of stability. Only a steady service is healthy.
const (
	Steady Stability = ""
	// Interrupted means that it went down a moment ago, and has yet to show that it stays up.
	Interrupted Stability = "interrupted"
	// Unstable means that it goes down again and again. Whether it is up just now says nothing.
	Unstable Stability = "unstable"
)

const (
	// StabilityWindow is how far back interruptions count.
	StabilityWindow = 10 * time.Minute
	unstableFrom    = 3
	// After its last interruption, a service must stay up for at least leastProof, and unless they come at a pace, at most mostProofEach for each.
	leastProof, mostProofEach = 15 * time.Second, 30 * time.Second
)

// JudgeStability takes the times of interruptions, oldest first. A service is steady again once it has stayed up
// for twice as long as it did between the last of them, so one that fails at a regular pace never looks steady.
func JudgeStability(interruptions []time.Time, now time.Time) Stability {
	// One that lies in the future is from before the clock was set back.
	recent := slices.DeleteFunc(slices.Clone(interruptions), func(at time.Time) bool { return now.Sub(at) > StabilityWindow || at.Sub(now) > leastProof })
	count := len(recent)
	proof := leastProof
	for i := max(1, count-unstableFrom+1); i < count; i++ {
		proof = max(proof, min(2*recent[i].Sub(recent[i-1]), time.Duration(count)*mostProofEach))
	}
	if count >= unstableFrom {
		proof = max(proof, 2*min(recent[count-1].Sub(recent[count-2]), recent[count-2].Sub(recent[count-3])))
	}
	switch {
	case count == 0 || now.Sub(recent[count-1]) >= proof:
		return Steady
	case count < unstableFrom:
		return Interrupted
	}
	return Unstable
}

// JudgeContact takes the times at which a member has got back to a leader, oldest first, and when its process started.
// A restart repairs no network, so one that was unstable then must still prove itself, from its start on.
func JudgeContact(cutOff []time.Time, started, now time.Time) Stability {
	since, _ := slices.BinarySearchFunc(cutOff, started, time.Time.Compare)
	switch earlier, own := cutOff[:since], cutOff[since:]; {
	case JudgeStability(earlier, started) == Unstable:
		// The start may have hidden a cut, but says nothing of their pace.
		if JudgeStability(cutOff, now) == Unstable {
			return Unstable
		}
		return JudgeStability(slices.Concat(earlier, []time.Time{started}, own), now)
	case len(own) > 1:
		return JudgeStability(own, now)
	}
	// A member that was cut off once, and is back, has nothing to prove.
	return Steady
}
