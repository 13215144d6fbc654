package web

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// timeline shows where the time of one stretch went.
type timeline struct {
	// Stretches are those to choose from, the newest first. Shown is nil before the first action.
	Stretches []stretch `json:"stretches"`
	Shown     *stretch  `json:"shown"`
	// Lanes is a page of the AllLanes that there are, and Totals sums up all of them.
	Lanes    []lane  `json:"lanes"`
	Offset   int     `json:"offset"`
	PageSize int     `json:"pageSize"`
	AllLanes int     `json:"allLanes"`
	Totals   []total `json:"totals"`
}

// stretch is a run of actions that belong together, such as a build or a repair.
type stretch struct {
	// First and last are sequences.
	First int `json:"first"`
	last  int
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Cause string    `json:"cause"`
	// routine says that it has only backups and the like, and none that failed.
	routine bool
}

// lane is the actions of one host, or the cluster's own.
type lane struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
	Spans   []span  `json:"spans"`
}

type span struct {
	Sequence int      `json:"sequence"`
	Action   fsm.Verb `json:"action"`
	// Offset is in seconds from the start of the stretch.
	Offset  float64 `json:"offset"`
	Seconds float64 `json:"seconds"`
	Text    string  `json:"text"`
	Open    bool    `json:"open,omitempty"`
	Failure string  `json:"failure,omitempty"`
}

type total struct {
	Action  fsm.Verb `json:"action"`
	Count   int      `json:"count"`
	Failed  int      `json:"failed"`
	Seconds float64  `json:"seconds"`
}

const (
	stretchesListed = 50
	lanesShown      = 20
)

func timelineOf(q query, h *history) (timeline, error) {
	first, badFirst := q.number("stretch", 0)
	offset, badOffset := q.number("offset", 0)
	if err := cmp.Or(badFirst, badOffset); err != nil {
		return timeline{}, err
	}
	host := q.Get("host")
	t := timeline{Stretches: []stretch{}, Lanes: []lane{}, Totals: []total{}}
	for s, open := range h.stretches() {
		if len(t.Stretches) >= stretchesListed && (first == 0 || s.First < first) {
			break
		}
		// Hourly backups would crowd all else out of the list.
		listed := len(t.Stretches) < stretchesListed && (!s.Routine || len(t.Stretches) == 0)
		if (listed || s.First == first) && h.involves(s, host) {
			t.Stretches = append(t.Stretches, h.stretchOf(s, open))
		}
	}
	if len(t.Stretches) == 0 {
		return t, nil
	}
	chosen := slices.IndexFunc(t.Stretches, func(s stretch) bool { return s.First == first })
	if chosen < 0 {
		chosen = max(0, slices.IndexFunc(t.Stretches, func(s stretch) bool { return !s.routine }))
	}
	t.Shown = &t.Stretches[chosen]

	lanes := h.lanes(*t.Shown, host)
	if offset >= len(lanes) {
		offset = 0
	}
	t.Lanes, t.AllLanes, t.Totals = lanes[offset:min(offset+lanesShown, len(lanes))], len(lanes), totals(lanes)
	t.Offset, t.PageSize = offset, lanesShown
	return t, nil
}

func (h *history) involves(s extent, host string) bool {
	for sequence := s.Last; host != "" && sequence >= s.First; sequence-- {
		if e := h.entry(sequence); e.action != "" && e.subject == host {
			return true
		}
	}
	return host == ""
}

// lanes returns the cluster's own first. The hosts follow by name, or the busiest first if they fill more than a page.
func (h *history) lanes(s stretch, host string) []lane {
	outcomes := map[int]*entry{}
	for sequence := s.First; sequence <= s.last; sequence++ {
		if e := h.entry(sequence); e.started != 0 {
			outcomes[e.started] = new(e)
		}
	}
	byName := map[string]lane{}
	for sequence := s.First; sequence <= s.last; sequence++ {
		e := h.entry(sequence)
		if e.kind != events.ActionStarted || host != "" && e.subject != host {
			continue
		}
		outcome, end := outcomes[sequence], s.To
		action := span{Sequence: sequence, Action: e.action, Offset: e.time.Sub(s.From).Seconds(), Text: e.text, Open: outcome == nil}
		if outcome != nil {
			if end = outcome.time; outcome.kind == events.ActionFailed {
				action.Failure = outcome.text
			}
		}
		action.Seconds = max(0, end.Sub(e.time).Seconds())
		l := byName[e.subject]
		byName[e.subject] = lane{e.subject, l.Seconds + action.Seconds, append(l.Spans, action)}
	}

	paged := len(byName) > lanesShown
	return slices.SortedFunc(maps.Values(byName), func(a, b lane) int {
		switch {
		case a.Name == h.cluster:
			return -1
		case b.Name == h.cluster:
			return +1
		case paged && a.Seconds != b.Seconds:
			return cmp.Compare(b.Seconds, a.Seconds)
		}
		return cmp.Compare(a.Name, b.Name)
	})
}

// totals sums up by action, the longest first.
func totals(lanes []lane) []total {
	byAction := map[fsm.Verb]total{}
	for _, l := range lanes {
		for _, s := range l.Spans {
			sum := byAction[s.Action]
			sum.Action, sum.Count, sum.Seconds = s.Action, sum.Count+1, sum.Seconds+s.Seconds
			if s.Failure != "" {
				sum.Failed++
			}
			byAction[s.Action] = sum
		}
	}
	return slices.SortedFunc(maps.Values(byAction), func(a, b total) int {
		return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.Action, b.Action))
	})
}
