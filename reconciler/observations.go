package reconciler

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
	"github.com/reckon/reckon/reconciler/render"
	"github.com/reckon/reckon/reconciler/status"
)

const (
	// A host that is about to change is observed again this soon, then ever less often.
	firstObservationDelay = 20 * time.Millisecond
	// One that is out of reach starts from here.
	firstMissDelay = 250 * time.Millisecond
	// A node that is waited for starts from here, and slows down only this far for a while.
	firstWatchDelay, watchDelay = 200 * time.Millisecond, time.Second
	eagerObservations           = 60
)

// watch is the schedule of observations of one host.
type watch struct {
	// flight is the observation under way, if any.
	flight *flight
	// asked says that an observation is to begin as soon as it can.
	asked bool
	// awaited says that the host is about to change by itself.
	awaited bool
	// lost says that the host has stopped answering since its last observation, as it may during an action.
	lost bool
	// began and ended are of the last observation, and idle counts the observations since one brought news.
	began, ended time.Time
	idle         int
	// turn counts those that have tried only one of its links.
	turn int

	observed        time.Time
	dbSize, dbInUse int64
	// filling is when next to observe a database that grows fast, or zero.
	filling time.Time
}

// noteObservation sees to it that a database which grows is observed several times before it is full.
func (w *watch) noteObservation(result VisitResult, quota int64, now time.Time) {
	if grown, room := result.DBInUse-w.dbInUse, quota-result.DBInUse; w.dbInUse > 0 && grown > 0 && room > 0 {
		untilFull := float64(now.Sub(w.observed)) * float64(room) / float64(grown)
		w.filling = now.Add(max(time.Duration(min(untilFull/4, float64(time.Hour))), watchDelay))
	} else if grown < -quota/16 {
		// A compaction hides how fast it grows.
		w.filling = now.Add(watchDelay)
	}
	w.observed, w.dbSize, w.dbInUse = now, result.DBSize, result.DBInUse
}

// addTo puts in a report what only the running loop knows of the host.
func (w *watch) addTo(machine *status.Machine) {
	machine.Observed, machine.Reachable = w.observed, machine.Reachable && !w.lost
}

type flight struct {
	began  fsm.ObservationStart
	asked  bool
	cancel context.CancelFunc
}

// owed reports whether an observation that was asked for has yet to end.
func (w *watch) owed() bool { return w.asked || w.flight != nil && w.flight.asked }

func (e *epoch) watchOf(h *fsm.Host) *watch {
	if e.watches[h.ID] == nil {
		e.watches[h.ID] = new(watch)
	}
	return e.watches[h.ID]
}

func (e *epoch) observeSoon(which func(*fsm.Host) bool) {
	for _, h := range e.Hosts {
		if which(h) {
			e.watchOf(h).asked = true
		}
	}
}

func (w *watch) abandonObservation() {
	if w.flight != nil {
		w.flight.cancel()
		w.asked, w.flight = w.owed(), nil
	}
}

// startAllObservations brings the schedules in line with the decision, and then calls [epoch.startObservations] for every host.
func (e *epoch) startAllObservations() time.Time {
	for id, w := range e.watches {
		if w.awaited = false; e.Host(id) == nil {
			w.abandonObservation()
			delete(e.watches, id)
		}
	}
	for _, id := range e.decision.Watch {
		if h := e.Host(id); h != nil {
			e.watchOf(h).awaited = true
		}
	}
	return e.startObservations(e.Hosts)
}

// startObservations starts those that are due, and returns when the next one is.
func (e *epoch) startObservations(hosts []*fsm.Host) time.Time {
	var next time.Time
	for _, h := range hosts {
		w := e.watchOf(h)
		if w.flight != nil && h.Overtook(w.flight.began.Sequence) {
			w.abandonObservation()
		}
		settle, running := e.actionOn(h)
		if running {
			// The observation that follows every action will do.
			w.asked = false
			continue
		}
		if w.flight != nil {
			continue
		}
		if due := e.observationDue(h, w, settle != 0); e.Now.Before(due) {
			next = plan.Earliest(next, due)
		} else {
			e.startObservation(h, w, settle)
		}
	}
	return next
}

func (e *epoch) observationDue(h *fsm.Host, w *watch, settling bool) time.Time {
	backOff := func(first time.Duration) time.Time {
		return plan.Earliest(w.ended.Add(first<<min(w.idle, 20)), w.began.Add(e.options.LookInterval))
	}
	switch {
	case w.asked || h.NeedsObservation() && !settling:
		return e.Now
	case h.Failure != nil && !h.Departing():
		return backOff(firstMissDelay)
	case settling, e.InCluster(h) && h.Identified() && h.Running() && !e.Serving(h) && h.Busy == 0:
		return backOff(firstObservationDelay)
	case e.Serving(h) && !e.Etcd.Known():
		return slices.MaxFunc([]time.Time{backOff(firstObservationDelay), e.memberListExpected()}, time.Time.Compare)
	case w.awaited && w.idle < eagerObservations:
		return plan.Earliest(backOff(firstWatchDelay), w.ended.Add(watchDelay))
	}
	return plan.Earliest(e.nextBeat(h, w.began), w.filling)
}

// memberListExpected returns until when a voter that is owed an observation is left to bring the member list, or zero.
// After an action of reckon's own, one voter's list is enough.
func (e *epoch) memberListExpected() time.Time {
	owed := fsm.First(e.Hosts, func(h *fsm.Host) bool { return h.Member.Voter && h.NeedsObservation() && h.Busy == 0 })
	switch {
	case owed == nil:
		return time.Time{}
	case e.watchOf(owed).flight == nil:
		return e.Now.Add(watchDelay)
	}
	return e.watchOf(owed).began.Add(watchDelay)
}

// nextBeat returns when a host at rest is next observed. A cluster's core has one beat and each plain
// worker its own, so that neither many clusters nor many workers are all observed in the same moment.
func (e *epoch) nextBeat(h *fsm.Host, last time.Time) time.Time {
	name := e.Cluster
	if e.PlainWorker(h) {
		name += h.ID.Name
	}
	sum, interval := sha256.Sum256([]byte(name)), e.options.LookInterval
	phase := time.Duration(binary.BigEndian.Uint64(sum[:]) % uint64(interval))
	late := last.Sub(last.Add(-phase).Truncate(interval).Add(phase))
	// Counted from the last observation, so that a jump of the wall clock delays none.
	return last.Add(interval - late)
}

func (e *epoch) startObservation(h *fsm.Host, w *watch, settle events.Sequence) {
	ctx, cancel := context.WithCancel(e.ctx)
	this := &flight{e.ObservationStart(), w.asked, cancel}
	w.flight, w.asked, w.began, w.filling = this, false, e.Now, time.Time{}
	visit := VisitTo(e.State, h)
	visit.Claim.Holder, visit.Settle = e.options.Holder, settle
	oneLink := e.Converged != 0 && !this.asked && !h.NeedsObservation() && len(visit.Peers) > 1
	if oneLink {
		// Each link costs both ends a handshake, so at rest they take turns.
		w.turn++
		visit.Peers = visit.Peers[w.turn%len(visit.Peers):][:1]
	}
	visit.OnContact = func(lost bool) {
		select {
		case e.results <- func() { w.lost, w.asked = lost, true }:
		case <-e.ctx.Done():
		}
	}
	e.spawn(func() func() {
		defer cancel()
		result := e.options.World.Observe(e.underLease(ctx), visit)
		return func() {
			if w.flight != this {
				return
			}
			w.flight, w.ended, w.lost = nil, e.Now, false
			if oneLink && result.Observation != nil && slices.ContainsFunc(result.Observation.Links, fsm.Link.Failed) {
				// It takes all of the links to tell which end is to blame.
				e.observeSoon(func(other *fsm.Host) bool { return other.Member.Voter })
				return
			}
			e.finishObservation(h, w, this.began, settle, result)
		}
	})
}

func (e *epoch) finishObservation(h *fsm.Host, w *watch, began fsm.ObservationStart, settle events.Sequence, result VisitResult) {
	if e.Host(h.ID) != h || h.Overtook(began.Sequence) {
		return
	}
	if e.OvertookMachine(h, result.Observation, began.Sequence) {
		w.asked = true
		return
	}
	before, needed, served, servedAPI := e.Sequence, h.NeedsObservation() || h.Member.ID != 0 && !e.Etcd.Known(), e.Serving(h), h.ServesAPI()
	if settle != 0 && result.Observation != nil {
		// The observation came after the command's end, so it stands though the outcome is recorded now.
		e.closeUnsettled(settle)
	}
	observe(e.Draft, h, began, result)
	e.leaveBookmark()
	if result.Observation != nil {
		w.noteObservation(result, render.Quota(e.Spec().Etcd), e.Now)
	}
	w.idle++
	if e.Sequence != before {
		w.idle = 0
	}
	if needed || e.Sequence != before {
		e.noteNews(h)
	}

	if servedAPI != h.ServesAPI() {
		e.observeSoon(func(other *fsm.Host) bool {
			return other != h && other.Identified() && other.ServesAPI() == servedAPI && other.HasControlPlane() && e.watchOf(other).flight == nil
		})
	}
	// What befell one voter may have befallen the others, and what healed it may have healed them.
	if serves := e.Serving(h); served != serves {
		e.observeSoon(func(other *fsm.Host) bool {
			return other != h && other.Member.Voter && other.Identified() && e.Serving(other) == served && e.watchOf(other).flight == nil
		})
	}
}

// observe records an observation that began at that point of the log.
func observe(d *fsm.Draft, h *fsm.Host, began fsm.ObservationStart, result VisitResult) {
	switch {
	case result.Failure != nil:
		d.Miss(h, *result.Failure)
	case result.Observation != nil:
		d.ObserveMember(h, began, result.Observation, result.MemberReport)
		if result.System != nil {
			d.ObserveSystem(h, began.Sequence, *result.System)
		}
	}
}

// Bookmarks keeps one [fsm.Bookmark] from one process to the next. Losing it is no error: the log has an earlier one.
type Bookmarks interface {
	Read() fsm.Bookmark
	Write(fsm.Bookmark)
}

func (e *epoch) recallBookmark() {
	if e.options.Bookmarks != nil {
		e.bookmark = e.options.Bookmarks.Read()
		e.Recall(e.bookmark)
	}
}

func (e *epoch) leaveBookmark() {
	if present := e.Bookmark(); e.options.Bookmarks != nil && e.Etcd.Formed() && present != e.bookmark {
		e.bookmark = present
		e.options.Bookmarks.Write(present)
	}
}
