package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for a machine that has no zone files
)

// Window is a time of the week in which planned disruption may start.
type Window struct {
	From string `json:"from" jsonschema:"required" doc:"When it opens, as HH:MM."`
	To   string `json:"to" jsonschema:"required" doc:"When it closes, as HH:MM. A time before from is on the next day."`
	// TimeZone is empty for UTC.
	TimeZone string `json:"timeZone,omitempty" doc:"The zone of those times, such as Europe/Berlin; by default UTC."`
	// Days are from Monday on, as mon, tue and so on. None means all.
	Days []string `json:"days,omitempty" doc:"The days on which it opens, as in [sat, sun] or mon-fri; by default all."`
}

// Windows are a cluster's. With none, planned disruption may start at any time.
type Windows []Window

const minutesADay = 24 * 60

var (
	weekdays     = []string{"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}
	clockPattern = regexp.MustCompile(`^(\d{1,2}):([0-5]\d)$`)
	// zones holds each *time.Location by its name, since loading one reads a file.
	zones sync.Map
)

func parseClock(text string) (minutes int, _ error) {
	if match := clockPattern.FindStringSubmatch(text); match != nil {
		hour, _ := strconv.Atoi(match[1])
		minute, _ := strconv.Atoi(match[2])
		if minutes = 60*hour + minute; minutes <= minutesADay {
			return minutes, nil
		}
	}
	return 0, fmt.Errorf("%q is not a time of day; write it as in 02:00 or 23:30", text)
}

func zoneOf(name string) (*time.Location, error) {
	if zone, known := zones.Load(name); known {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return time.UTC, fmt.Errorf("%q is not a time zone; write a name from the tz database, such as Europe/Berlin or America/New_York", name)
	}
	zones.Store(name, zone)
	return zone, nil
}

// test returns whether the window is open at a moment. It goes by the zone's wall clock alone,
// so an hour that daylight saving skips is not made up for, and one that it repeats counts twice.
func (w Window) test() func(time.Time) bool {
	// A revision holds only values that have been checked.
	from, _ := parseClock(w.From)
	to, _ := parseClock(w.To)
	zone, _ := zoneOf(w.TimeZone)
	var opensOn [7]bool
	for i, day := range weekdays {
		opensOn[(i+1)%7] = len(w.Days) == 0 || slices.Contains(w.Days, day[:3])
	}
	return func(moment time.Time) bool {
		local := moment.In(zone)
		hour, minute, _ := local.Clock()
		now, today := 60*hour+minute, local.Weekday()
		if from < to {
			return opensOn[today] && from <= now && now < to
		}
		return opensOn[today] && from <= now || opensOn[(today+6)%7] && now < to
	}
}

// At reports whether any is open at a moment, and when that next changes. That is the zero time if it never does.
func (ws Windows) At(moment time.Time) (open bool, changes time.Time) {
	if len(ws) == 0 {
		return true, time.Time{}
	}
	var tests []func(time.Time) bool
	for _, w := range ws {
		tests = append(tests, w.test())
	}
	isOpen := func(at time.Time) bool {
		return slices.ContainsFunc(tests, func(test func(time.Time) bool) bool { return test(at) })
	}
	open, changes = isOpen(moment), moment.Truncate(time.Minute)
	// Daylight saving can skip a weekly window once.
	for range 15 * minutesADay {
		if changes = changes.Add(time.Minute); isOpen(changes) != open {
			return open, changes
		}
	}
	return open, time.Time{}
}

// Zone returns that of the first window, for telling people the times.
func (ws Windows) Zone() *time.Location {
	if len(ws) == 0 {
		return time.UTC
	}
	zone, _ := zoneOf(ws[0].TimeZone) // it has been checked
	return zone
}

func (c checker) windows(path string, written Windows) (windows Windows) {
	clock := func(path, text string) string {
		minutes, err := parseClock(text)
		if !c.require(path, text != "", path[strings.LastIndex(path, ".")+1:]+`: "02:00"`) || !c.check(path, err) {
			return ""
		}
		return fmt.Sprintf("%02d:%02d", minutes/60, minutes%60)
	}
	for i, w := range written {
		at := element(path, i)
		w.From, w.To = clock(child(at, "from"), w.From), clock(child(at, "to"), w.To)
		switch {
		case w.From == "24:00":
			c.errorf(child(at, "from"), "%s opens at 24:00; write 00:00, on the next day", at)
		case w.From == w.To && w.From != "":
			c.errorf(child(at, "to"), "%s opens and closes at %s; for a whole day, write from: 00:00 and to: 24:00", at, w.From)
		}
		if _, err := zoneOf(w.TimeZone); c.check(child(at, "timeZone"), err) && w.TimeZone == "UTC" {
			w.TimeZone = ""
		}
		if days := child(at, "days"); w.Days != nil && len(w.Days) == 0 {
			c.errorf(days, "%s is empty, so the window would never open; name some, or remove the key for all", days)
		} else {
			w.Days = c.days(days, w.Days)
		}
		windows = append(windows, w)
	}
	return windows
}

func (c checker) days(path string, written []string) (days []string) {
	var chosen [7]bool
	for i, text := range written {
		first, last, isRange := strings.Cut(text, "-")
		if !isRange {
			last = first
		}
		from, to := parseDay(first), parseDay(last)
		if from < 0 || to < 0 {
			c.check(element(path, i), errors.New(strconv.Quote(text)+" is not a day; write days as in [sat, sun], or a range as in mon-fri"))
			continue
		}
		for chosen[to] = true; from != to; from = (from + 1) % 7 {
			chosen[from] = true
		}
	}
	for i, day := range weekdays {
		if chosen[i] && slices.Contains(chosen[:], false) {
			days = append(days, day[:3])
		}
	}
	return days
}

// parseDay takes three letters or more of a day's name, and returns its place from Monday on, or -1.
func parseDay(text string) int {
	text = strings.ToLower(strings.TrimSpace(text))
	return slices.IndexFunc(weekdays, func(day string) bool { return len(text) >= 3 && strings.HasPrefix(day, text) })
}
