package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/status"
)

const (
	// pageLength is how many events are read together, at least.
	pageLength = 128
	// mostPagesRead bounds how far a walk through the log reads ahead.
	mostPagesRead = 64

	cacheLife = 10 * time.Minute
)

func pageOf(sequence int) int { return (sequence - 1) / pageLength }

// historyCache keeps a cluster's index, and the entries that have been asked for, while the page is in use.
type historyCache struct {
	// lock is one that a request stops waiting for when its client has gone.
	lock  *semaphore.Weighted
	index Index
	// pages holds entries by [pageOf] their sequences. A page may lack its later ones.
	pages  map[int][]entry
	forget *time.Timer
}

func (s *server) historyCache(cluster string) *historyCache {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cache := s.caches[cluster]; cache != nil {
		cache.forget.Reset(cacheLife)
		return cache
	}
	s.caches[cluster] = &historyCache{lock: semaphore.NewWeighted(1), pages: map[int][]entry{}, forget: time.AfterFunc(cacheLife, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.caches, cluster)
	})}
	return s.caches[cluster]
}

// history is a cluster's log as one request sees it. It is never empty.
type history struct {
	*historyCache
	cluster string
	// last is the sequence of the log's last event, and moment of the one that the request asks about. The index may go further.
	last, moment int
	// end is the time of that moment.
	end time.Time

	// read passes on the entries from one sequence to another, and keeps them.
	read func(first, last int, handle func(entry, events.Event)) error
	// firstRead and lastRead are the pages that were read last.
	firstRead, lastRead int
	// err is why an entry could not be read. Whatever was made of the history is of no use then.
	err error
}

// inHistory calls use with a history that has caught up with a report, at the moment that the parameter "at" names.
func inHistory[T any](ctx context.Context, s *server, now status.Report, q query, use func(*history) (T, error)) (result T, err error) {
	if err := checkLogRead(now); err != nil {
		return result, err
	}
	last := int(now.Sequence)
	h := &history{historyCache: s.historyCache(now.Cluster), cluster: now.Cluster, last: last, moment: last, end: time.Now(), lastRead: -1}
	h.read = func(first, last int, handle func(entry, events.Event)) error {
		return s.read(ctx, now, events.Sequence(first-1), func(event events.Event) (more bool) {
			text, level := s.source.Describe(event)
			e, sequence := entryOf(event, text, level), int(event.Sequence)
			if page := pageOf(sequence); len(h.pages[page]) == (sequence-1)%pageLength {
				h.pages[page] = append(h.pages[page], e)
			}
			handle(e, event)
			return sequence < last
		})
	}
	if err := h.lock.Acquire(ctx, 1); err != nil {
		return result, err
	}
	defer h.lock.Release(1)

	if h.index.Last == 0 {
		index, err := s.source.Index(ctx, now.Cluster)
		if err != nil {
			return result, err
		}
		h.index = index
	}
	if err = h.read(h.index.Last+1, last, func(e entry, event events.Event) { h.index.note(e, event.Log()) }); err == nil {
		err = h.goTo(q.Get("at"))
	}
	if err == nil {
		result, err = use(h)
	}
	return result, cmp.Or(h.err, err)
}

// entry reads its page if need be. When a request walks from page to page, it reads twice as many each time.
func (h *history) entry(sequence int) entry {
	page, place := pageOf(sequence), (sequence-1)%pageLength
	if place >= len(h.pages[page]) && h.err == nil {
		first, last, ahead := page, page, min(2*(h.lastRead-h.firstRead+1), mostPagesRead)
		for page == h.firstRead-1 && first > 0 && page-first+1 < ahead && h.pages[first-1] == nil {
			first--
		}
		for page == h.lastRead+1 && last < pageOf(h.last) && last-page+1 < ahead && h.pages[last+1] == nil {
			last++
		}
		h.firstRead, h.lastRead = first, last
		h.err = h.read(first*pageLength+len(h.pages[first])+1, (last+1)*pageLength, func(entry, events.Event) {})
	}
	if h.err != nil {
		return entry{}
	}
	return h.pages[page][place]
}

func (h *history) goTo(at string) error {
	if at == "" {
		return nil
	}
	last, err := strconv.Atoi(at)
	if err != nil {
		moment, err := time.Parse(time.RFC3339, at)
		if err != nil {
			return refuse(http.StatusBadRequest, "at=%s is not a sequence or a time; give an event's sequence, or a time as in 2026-01-31T14:00:00Z", at)
		}
		if moment.Nanosecond() == 0 {
			// A time in whole seconds stands for all of that second, as times are shown.
			moment = moment.Add(time.Second - 1)
		}
		last = h.countUpTo(moment)
	}
	if last < 1 || last > h.last {
		return refuse(http.StatusNotFound, "the log of cluster %s does not hold that moment; it runs from event 1, at %s, to event %d",
			h.cluster, h.index.Began.UTC().Format(time.RFC3339), h.last)
	}
	h.moment, h.end = last, h.entry(last).time
	return nil
}

// countUpTo counts the events before the first that is after a time. A clock can be set back, so their times need not be in order.
func (h *history) countUpTo(moment time.Time) int {
	pages, _ := slices.BinarySearch(h.index.Latest, moment.UnixMicro())
	count := min(pages*pageLength, h.last)
	for count < h.last && !h.entry(count+1).time.After(moment) {
		count++
	}
	return count
}
