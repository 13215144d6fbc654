package web

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"strconv"

	"github.com/reckon/reckon/reconciler/status"
)

// cursorPattern is a sequence or, with a log's id before it, an event's id.
var cursorPattern = regexp.MustCompile(`^(?:(\w+)-)?(\d+)$`)

// resolveCursor returns how many of the log's events a client has received. Its last event may be from a log that this one has replaced.
func (s *server) resolveCursor(ctx context.Context, now status.Report, after string) (int, error) {
	var log, digits string
	if parts := cursorPattern.FindStringSubmatch(cmp.Or(after, "0")); parts != nil {
		log, digits = parts[1], parts[2]
	}
	sequence, err := strconv.Atoi(digits)
	if err != nil {
		return 0, refuse(http.StatusBadRequest, "after=%s is not a whole number, nor an event's id; give one of those, or leave it out", after)
	}
	// A daemon that stands by may be behind the one that the client asked last.
	if beyond := uint64(sequence) > now.Sequence; log == "" && !beyond || beyond && !now.Live {
		return sequence, nil
	}
	return inHistory(ctx, s, now, query{}, func(h *history) (int, error) {
		switch {
		case log != "":
			return h.index.lastOf(log, min(sequence, h.last)), nil
		case h.index.Replaced == 0:
			return sequence, nil
		}
		// A bare sequence beyond the end is of the log before, if there was one.
		return h.index.Replaced - 1, nil
	})
}
