package web

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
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
func (h history) batchOf(sequence int) (from, through int) {
	joinsNext := func(sequence int) bool { return h.all[sequence].time.Sub(h.all[sequence-1].time).Abs() < batchGap }
	for from = sequence; from > 1 && joinsNext(from-1); {
		from--
	}
	for through = sequence; through < len(h.all) && joinsNext(through); {
		through++
	}
	return from, through
}

func outlineOf(_ query, h history) (outline, error) {
	o := outline{Began: h.all[0].time, Last: len(h.all), Moment: h.line(len(h.past)), Warnings: []int{}, Revisions: []int{}}
	o.From, o.Through = h.batchOf(len(h.past))
	mark := func(marks []int, sequence int) []int {
		if len(marks) > 0 && sequence-marks[len(marks)-1] <= o.Last/outlineMarks {
			return marks
		}
		return append(marks, sequence)
	}
	for i, e := range h.all {
		switch {
		case e.kind == events.RevisionAccepted:
			o.Revisions = mark(o.Revisions, i+1)
		case e.level >= zerolog.WarnLevel:
			o.Warnings = mark(o.Warnings, i+1)
		}
	}
	return o, nil
}
