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
	// Warnings and Revisions are sequences of such events, thinned out to what can be told apart.
	Warnings  []int `json:"warnings"`
	Revisions []int `json:"revisions"`
}

const outlineMarks = 200

func outlineOf(_ query, h history) (outline, error) {
	o := outline{Began: h.all[0].time, Last: len(h.all), Moment: h.line(len(h.past)), Warnings: []int{}, Revisions: []int{}}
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
