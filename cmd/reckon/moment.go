package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/reckon/reckon/drivers/recorder"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/humanize"
)

const momentForms = "an event's sequence, a time (2026-01-31T14:00:00Z, or local as \"2026-01-31 14:00\"), or a duration ago (15m, 7d)"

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
	if ago, ok := parseAgo(text); ok {
		m.Time = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05 -0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly} {
		if parsed, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil {
			m.Time = parsed
			return nil
		}
	}
	return fmt.Errorf("%q is not a moment; give %s", text, momentForms)
}

// parseAgo takes a duration, which may begin with days of 24 hours.
func parseAgo(text string) (_ time.Duration, ok bool) {
	days, rest, found := strings.Cut(text, "d")
	if !found {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	count, errDays := strconv.ParseUint(days, 10, 15)
	ago, err := time.ParseDuration(rest)
	return time.Duration(count)*24*time.Hour + ago, errDays == nil && err == nil && ago >= 0
}

const dataMomentForms = "a time (2026-01-31T14:00:00Z, or local as \"2026-01-31 14:00\"), a duration ago (15m, 7d), a revision (etcd:4711), an event's sequence, or latest"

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

var timeOfDay = regexp.MustCompile(`^\d\d?:\d\d`)

// checkQuoted fails if the shell has split the time of day from its date.
func (m *dataMomentFlag) checkQuoted(args []string) error {
	if len(args) > 0 && timeOfDay.MatchString(args[0]) {
		return fmt.Errorf("a moment with a space needs quotes: --at %q", m.text+" "+args[0])
	}
	return nil
}

// noteRewound says which data a moment has given.
func (a *app) noteRewound(data client.Rewound) {
	for _, line := range describeRewound(data, time.Now()) {
		a.notef("%s", line)
	}
}

func describeRewound(data client.Rewound, now time.Time) []string {
	lines := []string{fmt.Sprintf("Chose revision %d. It is exactly the data of %s.", data.Revision, humanize.Moment(data.Time))}
	if data.Certain.Before(data.Time) {
		lines[0] = fmt.Sprintf("Chose revision %d. It has every write from before %s, and none from after %s.", data.Revision, humanize.Moment(data.Certain), humanize.Moment(data.Time))
	}
	switch age := max(0, now.Sub(data.Time)).Round(time.Second); {
	case data.Latest && age > 2*recorder.Interval:
		lines = append(lines, fmt.Sprintf("warning: the recording stopped %s ago, and no later write is in this data; if the cluster is serving, reckon backup now takes those in", age))
	case data.Latest:
		lines = append(lines, fmt.Sprintf("That is the last that was recorded, %s ago. No later write is in it.", age))
	}
	if data.AuthOf != "" {
		auth, why := "off", ""
		if data.AuthEnabled {
			auth = "on"
		}
		if data.AuthOf != data.Backup {
			why = ", the first after a change to them around that moment or before it"
		}
		lines = append(lines, fmt.Sprintf("etcd's users and roles are those of backup %s%s. Authentication will be %s.", data.AuthOf, why, auth))
	}
	return lines
}
