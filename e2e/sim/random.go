package sim

import (
	"math/rand/v2"
	"time"
)

// random is a run's one source of chance. Only the scheduler's steps draw from it.
type random struct{ *rand.Rand }

func (d random) chance(probability float64) bool { return probability > 0 && d.Float64() < probability }

func (d random) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)))
}

// upTo favours the short, where races are, and still reaches the long.
func (d random) upTo(most time.Duration) time.Duration { return d.between(0, most) >> d.IntN(10) }

func pick[T any](d random, choices ...T) T { return choices[d.IntN(len(choices))] }

// faultRates holds how likely each passing fault is, per call. The zero value has none.
type faultRates struct {
	failedObservation, slowObservation      float64
	failedCommand, lateCommand, lostAnswer  float64
	failedAppend, slowAppend, crashAtAppend float64
	// freezeAtAppend is for runs with a standby.
	freezeAtAppend float64
}

// newFaultRates leaves each fault out of most runs, so that no fault hides what another would show.
func newFaultRates(d random) faultRates {
	rate := func(high float64) float64 { return pick(d, 0, 0, 0, high/4, high) }
	return faultRates{
		failedObservation: rate(0.1), slowObservation: rate(0.3),
		failedCommand: rate(0.2), lateCommand: rate(0.2), lostAnswer: rate(0.2),
		failedAppend: rate(0.02), slowAppend: rate(0.3), crashAtAppend: rate(0.03),
	}
}
