package web

import (
	"encoding/json"
	"slices"
	"time"
	"unique"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// Index is what the page must know of a whole log in order to read only the events that it shows.
// It holds nothing that an event says, and all of its fields are exported so that it can be stored.
// The zero value is that of an empty log. Its numbers are sequences.
type Index struct {
	Last  int
	Began time.Time
	// Latest holds, for each page of events, the latest time up to its end, in Unix microseconds.
	Latest              []int64
	Warnings, Revisions []int
	// Logs has the first event with each id of the log. Replaced is the first with the id of the first log to replace another.
	Logs     []logStart
	Replaced int
	// Stretches are all but the latest, which the splitter has.
	Stretches []extent
	Splitter  splitter
}

type logStart struct {
	ID    string
	First int
}

// Note takes in the next event, with the level that [Source.Describe] gives it.
func (x *Index) Note(event events.Event, level zerolog.Level) {
	x.note(entryOf(event, "", level), event.Log())
}

func (x *Index) note(e entry, log string) {
	x.Last++
	latest := e.time.UnixMicro()
	if x.Last == 1 {
		x.Began = e.time
	} else {
		latest = max(latest, x.Latest[len(x.Latest)-1])
	}
	x.Latest = append(x.Latest[:pageOf(x.Last)], latest)

	if e.kind == events.RevisionAccepted {
		x.Revisions = append(x.Revisions, x.Last)
	} else if e.level >= zerolog.WarnLevel {
		x.Warnings = append(x.Warnings, x.Last)
	}
	if len(x.Logs) == 0 || x.Logs[len(x.Logs)-1].ID != log {
		x.Logs = append(x.Logs, logStart{log, x.Last})
	}
	if x.Replaced == 0 && e.kind.ReplacesLog() {
		x.Replaced = x.Logs[slices.IndexFunc(x.Logs, func(l logStart) bool { return l.ID == log })].First
	}
	before := x.Splitter.Current
	if x.Splitter.note(x.Last, e); before.First != 0 && before.First != x.Splitter.Current.First {
		x.Stretches = append(x.Stretches, before)
	}
}

// lastOf returns the last event, up to a sequence, that has the log's id, or 0.
func (x *Index) lastOf(log string, upTo int) int {
	for _, l := range slices.Backward(x.Logs) {
		if l.First <= upTo && l.ID == log {
			return upTo
		}
		upTo = min(upTo, l.First-1)
	}
	return 0
}

// entry is what the page needs of an event, which is a small part of it.
type entry struct {
	time          time.Time
	kind          events.Type
	subject, text string
	revision      int
	// action is set on an action's events, started on its outcome, and output on its failure.
	action  fsm.Verb
	started int
	output  string
	level   zerolog.Level
}

func entryOf(event events.Event, text string, level zerolog.Level) entry {
	e := entry{time: event.Time, kind: unique.Make(event.Type).Value(), subject: event.Subject, text: text, revision: event.Revision, level: level}
	var block events.Block
	if event.Type == events.ClusterBlocked && json.Unmarshal(event.Data, &block) == nil && isApproval(block) {
		e.level = zerolog.InfoLevel
	}
	var action events.Action
	if event.Type.Kind() == events.KindAction && json.Unmarshal(event.Data, &action) == nil {
		e.action, e.started, e.output = fsm.Verb(action.Action), int(action.Started), action.Output
	}
	return e
}
