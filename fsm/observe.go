package fsm

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/reckon/reckon/events"
)

// Observe records what a look at a host found, if that is news or the log is owed a look.
func (d *Draft) Observe(h *Host, seen *Sighting) {
	before := h.Sighting
	if before != nil {
		seen = steadyClock(before, seen)
	}
	changed := before == nil || !equal(before, seen)
	// What an action of ours may have changed is not drift.
	atRest := !h.Stale && h.Busy == 0 && !h.Departing() && h.Member.State != Absent && h.Maintenance != Drained
	if changed && atRest && before != nil && before.MachineID == seen.MachineID {
		if changes := drift(before, seen); len(changes) > 0 {
			d.Record(&hostDrifted{h.ID, changes})
		}
	}
	if h.Failure != nil {
		d.Record(&hostReachable{h.ID})
	}
	if changed || h.Stale {
		d.Record(&hostObserved{h.ID, seen})
	}
	h.unconfirmed = false
}

// Miss records that a look at a host failed.
func (d *Draft) Miss(h *Host, failure Failure) {
	// Ways to be out of reach take turns (no route, then no answer), and are not news.
	if h.Stale || h.Failure == nil || h.Failure.Reason != failure.Reason || h.Failure.OfferedKey != failure.OfferedKey || h.Failure.Fix != failure.Fix {
		d.Record(&hostUnreachable{h.ID, failure})
	}
	h.unconfirmed = false
}

// ObserveMembership records the member list that a host's etcd gave, if it is
// this cluster's, and news or owed. Reads are linearizable, so one that began
// after the last list was recorded cannot be older; any other is dropped.
func (d *Draft) ObserveMembership(from *Host, began events.Sequence, list Membership) {
	ours := list.Cluster == d.Etcd.Cluster || !d.Etcd.Formed() && d.IsFounder(from) && !d.ClaimedByOther(from)
	if !ours || !from.Identified() || began < d.Etcd.changed {
		return
	}
	if d.Etcd.Stale || !slices.Equal(list.Peers, d.Etcd.Peers) {
		d.Record(&membershipObserved{list})
	}
	d.Etcd.unconfirmed = false
}

// equal compares as the log would, to which an empty list and none are the same.
func equal(a, b *Sighting) bool {
	encodedA, errA := json.Marshal(a)
	encodedB, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(encodedA, encodedB)
}

// steadyClock keeps an offset that lies between two minutes from flickering.
func steadyClock(before, seen *Sighting) *Sighting {
	was, is := before.Preflight.ClockMinutes, seen.Preflight.ClockMinutes
	if was == 0 || is == 0 || max(was-is, is-was) != 1 {
		return seen
	}
	steady := *seen
	steady.Preflight.ClockMinutes = was
	return &steady
}

// drift names what someone else has undone between two sightings.
func drift(before, seen *Sighting) []string {
	var changes []string
	note := func(happened bool, change string) {
		if happened {
			changes = append(changes, change)
		}
	}
	for _, part := range slices.Concat(Setup, []Part{PartCA, PartCAKey}) {
		was, is := before.Files[part], seen.Files[part]
		note(was != "" && is == "", string(part)+" is gone")
		note(was != "" && is != "" && was != is, string(part)+" was changed")
	}
	for _, part := range Leaves {
		was, had := before.Certificates[part]
		is, has := seen.Certificates[part]
		note(had && !has, string(part)+" or its key is gone or damaged")
		note(had && has && !was.NotAfter.Equal(is.NotAfter), string(part)+" was replaced")
	}
	for _, part := range seen.Exposed {
		note(!slices.Contains(before.Exposed, part), string(part)+" has another owner or mode")
	}
	note(before.Claim != nil && seen.Claim == nil, "the claim is gone")
	note(before.Enabled && !seen.Enabled, "the unit is disabled or changed")
	note(before.Process != nil && seen.Process == nil, "etcd has stopped")
	note(before.Data != nil && seen.Data == nil, "its data is gone")
	return changes
}
