package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

// summary is a report without its lists, under the same keys.
type summary struct {
	Cluster   string      `json:"cluster"`
	Revision  int         `json:"revision"`
	Converged bool        `json:"converged"`
	Sequence  uint64      `json:"sequence"`
	Phase     fsm.Phase   `json:"phase"`
	Paused    bool        `json:"paused"`
	Live      bool        `json:"live"`
	Stuck     bool        `json:"stuck"`
	Scheduled bool        `json:"scheduled,omitempty"`
	Trouble   string      `json:"trouble,omitempty"`
	Etcd      status.Etcd `json:"etcd"`
	Blocks    int         `json:"blocks"`
}

func (s *server) clusters(*http.Request) ([]summary, error) {
	summaries := []summary{}
	for _, r := range s.source.Reports() {
		summaries = append(summaries, summaryOf(r))
	}
	return summaries, nil
}

func summaryOf(r status.Report) summary {
	return summary{
		Cluster: r.Cluster, Revision: r.Revision, Converged: r.Converged, Sequence: r.Sequence, Phase: r.Phase, Paused: r.Paused,
		Live: r.Live, Stuck: r.Stuck, Scheduled: r.Scheduled, Trouble: r.Trouble, Etcd: r.Etcd, Blocks: len(r.Blocked),
	}
}

func (s *server) cluster(r *http.Request, now status.Report) (status.Report, error) {
	q := query{r.URL.Query()}
	if err := q.only("at"); err != nil || q.Get("at") == "" {
		return now, err
	}
	moment, err := inHistory(r.Context(), s, now, q, func(h *history) (int, error) { return h.moment, nil })
	if err != nil {
		return now, err
	}
	if err := s.replaying.Acquire(r.Context(), 1); err != nil {
		return now, err
	}
	defer s.replaying.Release(1)
	return s.source.ReportAt(r.Context(), now.Cluster, events.Sequence(moment))
}

// maxEvents bounds one answer.
const maxEvents = 1000

func (s *server) events(r *http.Request, now status.Report) ([]events.Event, error) {
	q := query{r.URL.Query()}
	limit, badLimit := q.number("limit", maxEvents)
	filter, badFilter := NewFilter(q.list("node"), q.list("type"))
	if badFilter != nil {
		badFilter = httpError{badFilter, http.StatusBadRequest}
	}
	if err := cmp.Or(q.only("after", "limit", "node", "type"), badLimit, badFilter, checkLogRead(now)); err != nil {
		return nil, err
	}
	if limit < 1 || limit > maxEvents {
		return nil, refuse(http.StatusBadRequest, "limit=%d is not from 1 to %d; for more, ask again with after= and the last id", limit, maxEvents)
	}
	after, err := s.resolveCursor(r.Context(), now, q.Get("after"))
	if err != nil {
		return nil, err
	}
	found := []events.Event{}
	err = s.read(r.Context(), now, events.Sequence(after), func(event events.Event) (more bool) {
		if filter.Allows(event) {
			found = append(found, event)
		}
		return len(found) < limit
	})
	return found, err
}

// checkLogRead keeps a log that has not been read from being shown as an empty one.
func checkLogRead(now status.Report) error {
	if now.Sequence > 0 {
		return nil
	}
	return refuse(http.StatusServiceUnavailable, "this daemon has not read the log of cluster %s; try again, or ask the daemon that manages it", now.Cluster)
}

var errEnough = errors.New("enough events have been read")

// read passes handle the events after a sequence, up to the report's last, until it returns false.
func (s *server) read(ctx context.Context, now status.Report, after events.Sequence, handle func(events.Event) (more bool)) error {
	last := events.Sequence(now.Sequence)
	if after >= last {
		return nil
	}
	err := s.source.Follow(ctx, now.Cluster, after, func(event events.Event) error {
		if !handle(event) || event.Sequence >= last {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}
