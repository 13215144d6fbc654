package sim

import (
	"cmp"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"sync"
	"testing/synctest"
	"time"
)

// scheduler runs the model one step at a time, each while the daemon is at rest.
type scheduler struct {
	// agenda is sorted with the next step last.
	agenda []step
	timer  *time.Timer
	tasks  map[*task]bool

	mu       sync.Mutex
	arrivals []arrival
	bell     chan struct{}
}

type step struct {
	at  time.Time
	run func()
}

// arrival is a call from one of the daemon's goroutines. Those of one instant
// come in any order, so they are sorted by key.
type arrival struct {
	key string
	run func()
}

func newScheduler() *scheduler {
	return &scheduler{timer: time.NewTimer(0), tasks: map[*task]bool{}, bell: make(chan struct{}, 1)}
}

// post is the only method that the daemon's goroutines may call.
func (s *scheduler) post(key string, run func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arrivals = append(s.arrivals, arrival{key, run})
	select {
	case s.bell <- struct{}{}:
	default:
	}
}

// after schedules a step, behind any other of the same instant.
func (s *scheduler) after(delay time.Duration, run func()) {
	at := time.Now().Add(delay)
	i, _ := slices.BinarySearchFunc(s.agenda, at, func(other step, at time.Time) int { return at.Compare(other.at) })
	s.agenda = slices.Insert(s.agenda, i, step{at, run})
}

// step runs the next step, or lets time pass until it is due or a call arrives.
func (s *scheduler) step() {
	synctest.Wait()
	s.admitArrivals()
	next := s.agenda[len(s.agenda)-1]
	if wait := time.Until(next.at); wait > 0 {
		s.timer.Reset(wait)
		select {
		case <-s.timer.C:
		case <-s.bell:
		}
		return
	}
	s.agenda = s.agenda[:len(s.agenda)-1]
	next.run()
}

func (s *scheduler) admitArrivals() {
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.SortFunc(s.arrivals, func(a, b arrival) int { return cmp.Compare(a.key, b.key) })
	for _, arrival := range s.arrivals {
		s.after(0, arrival.run)
	}
	s.arrivals = s.arrivals[:0]
}

// task is a part of the model that takes time. It is a coroutine of the scheduler.
type task struct {
	scheduler *scheduler
	yield     func(struct{}) bool
	resume    func()
	stop      func()
}

// abandoned unwinds a task that is still asleep when the run ends.
type abandoned struct{}

// spawn runs a task up to its first sleep.
func (s *scheduler) spawn(body func(*task)) {
	t := &task{scheduler: s}
	next, stop := iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			delete(s.tasks, t)
			if cause := recover(); cause != nil && cause != (abandoned{}) {
				// iter.Pull raises it again in the caller, where this stack is gone.
				panic(fmt.Sprintf("%v\n%s", cause, debug.Stack()))
			}
		}()
		t.yield = yield
		body(t)
	})
	t.resume, t.stop = func() { next() }, stop
	s.tasks[t] = true
	t.resume()
}

func (t *task) sleep(duration time.Duration) {
	t.scheduler.after(duration, t.resume)
	if !t.yield(struct{}{}) {
		panic(abandoned{})
	}
}

// await reports whether the condition came true in time.
func (t *task) await(timeout time.Duration, condition func() bool) bool {
	deadline := time.Now().Add(timeout)
	for pause := 100 * time.Millisecond; !condition(); pause *= 3 {
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		t.sleep(min(pause, left))
	}
	return true
}

func (s *scheduler) close() {
	for t := range s.tasks {
		t.stop()
	}
}
