package web

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
)

const (
	// stretchGap is more than the longest backoff, so that the tries at one action stay together.
	stretchGap = 6 * time.Minute
	// longestStretch cuts up the tries at one that fails for weeks.
	longestStretch = 6 * time.Hour
)

// extent is a stretch as the index has it.
type extent struct {
	// First and Last are sequences.
	First, Last int
	// Routine says that it has only backups and the like, and none that failed.
	Routine bool
	// OfRevision says that a new revision is its cause.
	OfRevision bool
}

// splitter splits the actions where none is open, and the cluster has converged or long been idle.
type splitter struct {
	// Current is zero before the first action.
	Current   extent
	From, To  time.Time
	Open      int
	Converged bool
	Revision  int
}

func (s *splitter) note(sequence int, e entry) {
	begun := s.Current.First != 0
	over := !begun || s.Open == 0 && (s.Converged || e.time.Sub(s.To) > stretchGap || e.time.Sub(s.From) > longestStretch)
	switch {
	case e.kind == events.ActionStarted:
		// A backup is taken at rest, so no convergence follows it.
		if over || s.Open == 0 && s.Current.Routine && !e.action.Routine() {
			s.Current, s.From, s.Converged = extent{First: sequence, Routine: true}, e.time, false
			if e.revision != s.Revision && !e.action.Routine() {
				s.Current.OfRevision, s.Revision = true, e.revision
			}
		}
		s.Open++
		s.Current.Routine = s.Current.Routine && e.action.Routine()
	case begun && e.started >= s.Current.First && s.Open > 0:
		s.Open--
		s.Current.Routine = s.Current.Routine && e.kind == events.ActionSucceeded
	case e.kind == events.ClusterConverged:
		if s.Converged, s.Revision = true, e.revision; over {
			return
		}
	case e.kind == events.ClusterImported:
		// What was open when the copy was made may never get an outcome.
		s.Open, s.Converged = 0, true
		return
	default:
		return
	}
	s.Current.Last, s.To = sequence, e.time
}

// stretches yields them as they were at the history's moment, the newest first, and whether each still had an action open.
func (h *history) stretches() iter.Seq2[extent, bool] {
	return func(yield func(extent, bool) bool) {
		earlier, newest := h.index.Stretches, h.index.Splitter.Current
		if newest.First > h.moment {
			begun, _ := slices.BinarySearchFunc(earlier, h.moment+1, func(s extent, sequence int) int { return cmp.Compare(s.First, sequence) })
			if begun == 0 {
				return
			}
			earlier, newest = earlier[:begun-1], earlier[begun-1]
		}
		if newest.First == 0 {
			return
		}
		// The moment may lie within that one.
		var then splitter
		for sequence := newest.First; sequence <= h.moment && (sequence <= newest.Last || then.Open > 0); sequence++ {
			then.note(sequence, h.entry(sequence))
		}
		if then.Current.OfRevision = newest.OfRevision; h.err != nil || !yield(then.Current, then.Open > 0) {
			return
		}
		for _, s := range slices.Backward(earlier) {
			if !yield(s, false) {
				return
			}
		}
	}
}

func (h *history) stretchOf(s extent, open bool) stretch {
	first := h.entry(s.First)
	shown := stretch{First: s.First, last: s.Last, From: first.time, To: h.entry(s.Last).time, Cause: first.subject + ": " + first.text, routine: s.Routine}
	if s.OfRevision {
		shown.Cause = fmt.Sprintf("revision %d", first.revision)
	}
	if open {
		shown.To = h.end
	}
	return shown
}
