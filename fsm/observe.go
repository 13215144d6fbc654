package fsm

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/reckon/reckon/events"
)

// Observe records what an observation of a host found, if that is news or the log is owed an observation.
func (d *Draft) Observe(h *Host, seen *Observation) {
	before := h.Observation
	if seen = d.steadyNode(h, seen); before != nil {
		seen = d.steadyMember(h, steadyClock(before, seen))
	}
	// An observation that is owed is recorded whatever it has found.
	changed := h.Stale || before == nil || !equal(before, steadyUnstable(before, d.steadySpace(before, d.steadyStorage(before, seen))))
	// What an action of ours may have changed is not drift.
	atRest := !h.Stale && h.Busy == 0 && h.Maintenance != Drained && !h.Rebooting()
	if changed && atRest && before != nil && before.MachineID == seen.MachineID {
		if changes := drift(h, seen); len(changes) > 0 {
			d.Record(&hostDrifted{h.ID, changes})
		}
	}
	if h.Failure != nil {
		d.Record(&hostReachable{h.ID})
	}
	if changed {
		d.Record(&hostObserved{h.ID, seen, d.readingOf(h)})
	}
	h.unconfirmed = false
}

// Miss records that an observation of a host failed.
func (d *Draft) Miss(h *Host, failure Failure) {
	// Ways to be out of reach take turns (no route, then no answer), and are not news.
	if h.Stale || h.Failure == nil || h.Failure.Reason != failure.Reason || h.Failure.OfferedKey != failure.OfferedKey || h.Failure.Fix != failure.Fix {
		d.Record(&hostUnreachable{h.ID, failure, d.readingOf(h)})
	}
	h.unconfirmed = false
}

// ObserveSystem records what a host's API server said of the system, if that is news or owed. A read that began before the last change is dropped.
func (d *Draft) ObserveSystem(from *Host, began events.Sequence, system System) {
	known := d.Kubernetes.System
	if !from.ServesAPI() || d.ClaimedByOther(from) || began < d.Kubernetes.changed {
		return
	}
	if known != nil && sameWords(known.Trouble, system.Trouble) {
		system.Trouble = known.Trouble
	}
	if known != nil && known.Leaderless == system.Leaderless {
		system.Complaint = known.Complaint
	}
	for name, seen := range system.Addons {
		if known != nil {
			seen.Trouble, seen.Rolling = steadyWords(known.Addons[name].Trouble, seen.Trouble), steadyWords(known.Addons[name].Rolling, seen.Rolling)
			system.Addons[name] = seen
		}
	}
	for file, rollout := range system.Rollouts {
		if known != nil && known.Rollouts[file].Updated == rollout.Updated {
			system.Rollouts[file] = Rollout{steadyWords(known.Rollouts[file].Trouble, rollout.Trouble), rollout.Updated}
		}
	}
	if d.Kubernetes.Stale || !equal(known, &system) {
		d.Record(&systemObserved{system})
	}
}

// equal compares as the log would, to which an empty list and none are the same.
func equal[T any](a, b T) bool {
	encodedA, errA := json.Marshal(a)
	encodedB, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(encodedA, encodedB)
}

// steadyClock keeps an offset that lies between two minutes from flickering.
func steadyClock(before, seen *Observation) *Observation {
	was, is := before.Preflight.ClockMinutes, seen.Preflight.ClockMinutes
	if was == 0 || is == 0 || max(was-is, is-was) != 1 {
		return seen
	}
	steady := *seen
	steady.Preflight.ClockMinutes = was
	return &steady
}

// steadyStorage keeps the data's reaching the member's own format from being news, unless an
// upgrade waits for it. A member that has joined gets there seconds after it is healthy.
func (s *State) steadyStorage(before, seen *Observation) *Observation {
	was, is := before.Answer, seen.Answer
	if was == nil || is == nil || is.Storage.Minor != is.Version.Minor || was.StorageHoldsUp(s.Spec().Etcd.Version) {
		return seen
	}
	steady := *seen
	steady.Answer = new(*is)
	steady.Answer.Storage = was.Storage
	return &steady
}

// steadyWords keeps a complaint as it was if only its numbers have changed.
func steadyWords(was, is string) string {
	if sameWords(was, is) {
		return was
	}
	return is
}

// sameWords reports whether two complaints differ only in their numbers.
func sameWords(a, b string) bool {
	words := func(text string) []string {
		return slices.DeleteFunc(strings.Fields(text), func(word string) bool { return strings.ContainsFunc(word, unicode.IsDigit) })
	}
	return slices.Equal(words(a), words(b))
}
