package web

import (
	"slices"
	"time"
)

// outline is what the slider shows: an overview of the whole log, and the selected event.
type outline struct {
	Began  time.Time `json:"began"`
	Last   int       `json:"last"`
	Moment line      `json:"moment"`
	// From and Through are the first and the last of the events that were recorded together with it.
	From    int `json:"from"`
	Through int `json:"through"`
	// Warnings and Revisions are sequences of such events, thinned out to what can be told apart.
	Warnings  []int `json:"warnings"`
	Revisions []int `json:"revisions"`
}

const outlineMarks = 200

// batchGap is more than lies between the results that one turn of a loop takes in.
const batchGap = time.Millisecond

// batchOf returns the sequences that begin and end an event's batch. The state within one has never been in force:
// a host is unreachable there, say, and its member still healthy. The log marks no batches, so this goes by times.
func (h *history) batchOf(sequence int) (from, through int) {
	joinsNext := func(sequence int) bool { return h.entry(sequence+1).time.Sub(h.entry(sequence).time).Abs() < batchGap }
	for from = sequence; from > 1 && joinsNext(from-1); {
		from--
	}
	for through = sequence; through < h.last && joinsNext(through); {
		through++
	}
	return from, through
}

func outlineOf(_ query, h *history) (outline, error) {
	o := outline{Began: h.index.Began, Last: h.last, Moment: h.line(h.moment), Warnings: h.marks(h.index.Warnings), Revisions: h.marks(h.index.Revisions)}
	o.From, o.Through = h.batchOf(h.moment)
	return o, nil
}

// marks thins out sequences, which are in order.
func (h *history) marks(sequences []int) []int {
	marks := []int{}
	for len(sequences) > 0 && sequences[0] <= h.last {
		marks = append(marks, sequences[0])
		next, _ := slices.BinarySearch(sequences, sequences[0]+h.last/outlineMarks+1)
		sequences = sequences[next:]
	}
	return marks
}
