package web

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"
	"unique"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

// entry is what the page needs of an event, which is a small part of it.
type entry struct {
	time          time.Time
	kind          events.Type
	log           string
	subject, text string
	revision      int
	// action is set on an action's events, started on its outcome, and output on its failure.
	action  fsm.Verb
	started int
	output  string
	level   zerolog.Level
}

// history is a cluster's entries, of which the one at index i has the sequence i+1. It is never empty.
type history struct {
	cluster string
	// past is the part of all up to the moment that a request asks about.
	all, past []entry
	// end is the time of that moment.
	end time.Time
}

// historyCache keeps a cluster's entries while the page is in use, so that its log is read once.
type historyCache struct {
	// lock is one that a request stops waiting for when its client has gone.
	lock    *semaphore.Weighted
	entries []entry
	forget  *time.Timer
}

const cacheLife = 10 * time.Minute

func (s *server) historyCache(cluster string) *historyCache {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cache := s.caches[cluster]; cache != nil {
		cache.forget.Reset(cacheLife)
		return cache
	}
	s.caches[cluster] = &historyCache{lock: semaphore.NewWeighted(1), forget: time.AfterFunc(cacheLife, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.caches, cluster)
	})}
	return s.caches[cluster]
}

// history catches up with a report, and finds the moment that the parameter "at" names.
func (s *server) history(ctx context.Context, now status.Report, q query) (history, error) {
	if err := checkLogRead(now); err != nil {
		return history{}, err
	}
	cache := s.historyCache(now.Cluster)
	if err := cache.lock.Acquire(ctx, 1); err != nil {
		return history{}, err
	}
	defer cache.lock.Release(1)
	err := s.read(ctx, now, events.Sequence(len(cache.entries)), func(event events.Event) bool {
		cache.entries = append(cache.entries, s.entryOf(event))
		return true
	})
	if err != nil {
		return history{}, err
	}
	// Entries are only ever added, so these can be read without the lock.
	all := cache.entries[:now.Sequence]
	return history{cluster: now.Cluster, all: all, past: all, end: time.Now()}.upTo(q.Get("at"))
}

func (s *server) entryOf(event events.Event) entry {
	e := entry{time: event.Time, kind: unique.Make(event.Type).Value(), log: unique.Make(event.Log()).Value(), subject: event.Subject, revision: event.Revision}
	e.text, e.level = s.source.Describe(event)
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

func (h history) upTo(at string) (history, error) {
	if at == "" {
		return h, nil
	}
	last, err := strconv.Atoi(at)
	if err != nil {
		moment, err := time.Parse(time.RFC3339, at)
		if err != nil {
			return h, refuse(http.StatusBadRequest, "at=%s is not a sequence or a time; give an event's sequence, or a time as in 2026-01-31T14:00:00Z", at)
		}
		if moment.Nanosecond() == 0 {
			// A time in whole seconds stands for all of that second, as times are shown.
			moment = moment.Add(time.Second - 1)
		}
		// A clock can be set back, so the times need not be in order.
		if last = slices.IndexFunc(h.all, func(e entry) bool { return e.time.After(moment) }); last < 0 {
			last = len(h.all)
		}
	}
	if last < 1 || last > len(h.all) {
		return h, refuse(http.StatusNotFound, "the log of cluster %s does not hold that moment; it runs from event 1, at %s, to event %d",
			h.cluster, h.all[0].time.UTC().Format(time.RFC3339), len(h.all))
	}
	h.past, h.end = h.all[:last], h.all[last-1].time
	return h, nil
}
