package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// daemon is one process of reckon. It is the loop's [reconciler.World].
type daemon struct {
	sim  *sim
	loop *reconciler.Loop
	kill context.CancelFunc
	lease
}

func (s *sim) startDaemon() {
	if s.requesting {
		// A command that writes to the log itself holds the state folder.
		s.after(time.Second, s.startDaemon)
		return
	}
	s.tell("model", "the daemon starts")
	ctx, kill := context.WithCancel(s.ctx)
	d := &daemon{sim: s, kill: kill}
	options := reconciler.Options{
		Cluster: clusterName, Log: daemonsLog{s.log, d}, World: d, Holder: "the simulator", Logger: zerolog.Nop(),
		LookInterval: s.lookInterval, Pace: s.pace, Bookmarks: &s.bookmarks,
		OnPanic: func(bug *reconciler.Panic) {
			s.post("exit", func() { s.violate(keepsRunning, "the loop panics: %v\n%s", bug.Value, bug.Stack) })
		},
	}
	if s.withStandby {
		options.Leads = d.holds
	}
	d.loop, s.daemon = reconciler.New(options), d
	go func() {
		if err := d.loop.Run(ctx); err != nil {
			s.post("exit", func() { s.violate(keepsRunning, "the loop gives up: %v", err) })
		}
	}()
}

// crash kills the daemon. Its commands run on.
func (s *sim) crash() {
	if s.daemon == nil {
		return
	}
	s.tell("fault", "the daemon crashes")
	s.daemon.kill()
	s.replaceDaemon(s.upTo(time.Minute))
}

func (s *sim) replaceDaemon(delay time.Duration) {
	s.daemon = nil
	clear(s.observed)
	s.after(delay, s.startDaemon)
}

// park hands a call to the model, and waits for its answer or the end of the context.
func park[T any](ctx context.Context, s *sim, key string, serve func(answer func(T))) (T, error) {
	answers := make(chan T, 1)
	s.post(key, func() {
		if ctx.Err() == nil {
			serve(func(answer T) { answers <- answer })
		}
	})
	select {
	case answer := <-answers:
		return answer, nil
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

// whenAwake serves a call now or, if the daemon is frozen, once it goes on.
func whenAwake[T any](ctx context.Context, d *daemon, serve func(answer func(T))) func(func(T)) {
	return func(answer func(T)) {
		if !d.frozen() {
			serve(answer)
			return
		}
		d.deferred = append(d.deferred, func() {
			if ctx.Err() == nil {
				serve(answer)
			}
		})
	}
}

func (d *daemon) Observe(ctx context.Context, visit reconciler.Visit) reconciler.VisitResult {
	s, host := d.sim, visit.Host.ID
	result, err := park(ctx, s, "observe "+host.Name+host.Address, whenAwake(ctx, d, func(answer func(reconciler.VisitResult)) {
		d.hasObserved = true
		s.spawn(func(t *task) {
			began := time.Now()
			result, probed := s.observe(t, visit)
			if ctx.Err() == nil && d == s.daemon {
				s.noteObserved(host, observedHost{result, began, probed})
				answer(result)
			}
		})
	}))
	if err != nil {
		return reconciler.VisitResult{Failure: failure("Unreachable")}
	}
	return result
}

func (d *daemon) Do(ctx context.Context, order reconciler.Order) (fsm.Yield, error) {
	type result struct {
		yield fsm.Yield
		err   error
	}
	s := d.sim
	done, err := park(ctx, s, fmt.Sprintf("do %09d", order.Claim.Fence), whenAwake(ctx, d, func(answer func(result)) {
		if d == s.daemon {
			s.checkLaunch(order)
		}
		s.spawn(func(t *task) {
			j := &job{sim: s, Order: order, from: d, task: t, ctx: ctx}
			j.answer = func(yield fsm.Yield, err error) { answer(result{yield, err}) }
			j.do()
		})
	}))
	if err != nil {
		return fsm.Yield{}, &reconciler.Fault{Err: err, Unsettled: true}
	}
	return done.yield, done.err
}

// request puts a request to the daemon or, while there is none, to the log.
func (s *sim) request(t *task, request reconciler.Request) (reply reconciler.Reply, err error) {
	// A loop that finds a request and a result both waiting picks one by Go's own chance.
	if !t.await(time.Minute, func() bool { return !s.requesting && s.log.appending == 0 }) {
		return reply, errors.New("the daemon is too busy")
	}
	s.requesting, request.By = true, "the operator"
	d, done := s.daemon, false
	request.Observe = request.Observe && d != nil
	go func() {
		var got reconciler.Reply
		var failed error
		if d != nil {
			got, failed = d.loop.Handle(s.ctx, request)
		} else {
			got, failed = reconciler.Record(s.ctx, clusterName, s.log, nil, request)
		}
		s.post("reply", func() { reply, err, done, s.requesting = got, failed, true, false })
	}()
	if !t.await(time.Hour, func() bool { return done }) {
		s.violate(keepsRunning, "the request to %s is never answered", request.Op)
	}
	return reply, err
}
