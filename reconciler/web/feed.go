package web

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
)

// line is an event as the page shows it.
type line struct {
	Sequence int       `json:"sequence"`
	Time     time.Time `json:"time"`
	Type     string    `json:"type"`
	Subject  string    `json:"subject"`
	Text     string    `json:"text"`
	Level    string    `json:"level"`
	Output   string    `json:"output,omitempty"`
}

func (h *history) line(sequence int) line {
	e := h.entry(sequence)
	return line{sequence, e.time, ShortType(e.kind), e.subject, e.text, e.level.String(), e.output}
}

// feed is a page of the events that pass a filter, the newest first.
type feed struct {
	Lines []line `json:"lines"`
	More  bool   `json:"more"`
}

const (
	feedLength = 25
	// Each word is tried against the whole log.
	maxWords = 16
)

func feedOf(q query, h *history) (feed, error) {
	before, badBefore := q.number("before", h.moment+1)
	level, badLevel := zerolog.ParseLevel(cmp.Or(q.Get("level"), "debug"))
	if badLevel != nil {
		badLevel = refuse(http.StatusBadRequest, "level=%s is not debug, info or warn", q.Get("level"))
	}
	if err := cmp.Or(badBefore, badLevel); err != nil {
		return feed{}, err
	}
	host, kind, words := q.Get("host"), q.Get("kind"), strings.Fields(strings.ToLower(q.Get("find")))
	if len(words) > maxWords {
		return feed{}, refuse(http.StatusBadRequest, "find has %d words, and takes at most %d", len(words), maxWords)
	}

	f := feed{Lines: []line{}}
	for sequence := min(before-1, h.moment); sequence > 0 && !f.More; sequence-- {
		switch e := h.entry(sequence); {
		case e.level < level, host != "" && e.subject != host, kind != "" && string(e.kind.Kind()) != kind, !e.containsAll(words):
		case len(f.Lines) == feedLength:
			f.More = true
		default:
			f.Lines = append(f.Lines, h.line(sequence))
		}
	}
	return f, nil
}

func (e entry) containsAll(words []string) bool {
	if len(words) == 0 {
		return true
	}
	text := strings.ToLower(ShortType(e.kind) + " " + e.subject + " " + e.text + " " + e.output)
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}
