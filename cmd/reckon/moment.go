package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/humanize"
)

const momentForms = "an event's sequence, a time (2026-01-31T14:00:00Z, or local as \"2026-01-31 14:00\"), or a duration ago (15m)"

// momentFlag names a position in a log.
type momentFlag struct {
	client.Moment
	text string
}

func (m *momentFlag) String() string { return m.text }
func (*momentFlag) Type() string     { return "moment" }

func (m *momentFlag) Set(text string) error {
	*m = momentFlag{text: text}
	if number, err := strconv.ParseUint(text, 10, 64); err == nil {
		m.Sequence = events.Sequence(number)
		return nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		m.Time = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly} {
		if parsed, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			m.Time = parsed
			return nil
		}
	}
	return fmt.Errorf("%q is not a moment; give %s", text, momentForms)
}

const dataMomentForms = "a time (2026-01-31T14:00:00Z, or local as \"2026-01-31 14:00\"), a duration ago (15m), a revision (etcd:4711), an event's sequence, or latest"

// dataMomentFlag names a moment of etcd's data.
type dataMomentFlag struct {
	client.DataMoment
	text string
}

func (m *dataMomentFlag) String() string { return m.text }
func (*dataMomentFlag) Type() string     { return "moment" }

func (m *dataMomentFlag) Set(text string) error {
	*m = dataMomentFlag{text: text}
	var inLog momentFlag
	if number, isRevision := strings.CutPrefix(text, "etcd:"); isRevision {
		m.Revision, _ = strconv.ParseInt(number, 10, 64) // what is no number reads as 0
	} else if inLog.Set(text) == nil {
		m.Moment = inLog.Moment
	}
	switch {
	case m.Time.After(time.Now()):
		return fmt.Errorf("%s is in the future, as it is %s here; check the date and the time zone", humanize.Moment(m.Time), humanize.Moment(time.Now()))
	case m.Revision < 0, m.DataMoment == client.DataMoment{} && text != client.Latest:
		return fmt.Errorf("%q is not a moment; give %s", text, dataMomentForms)
	}
	return nil
}

// noteRewound says which data a moment has given. Users and roles matter only to a restore.
func (a *app) noteRewound(data client.Rewound, withAuth bool) {
	if data.Certain.Before(data.Time) {
		a.notef("Chose revision %d. It has every write from before %s, and none from after %s.", data.Revision, humanize.Moment(data.Certain), humanize.Moment(data.Time))
	} else {
		a.notef("Chose revision %d. It is exactly the data of %s.", data.Revision, humanize.Moment(data.Time))
	}
	if withAuth && data.OldAuth {
		a.notef("warning: etcd's users or roles changed about then, and will be those of backup %s", data.Backup)
	}
}
