package reconciler_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// buggy is a fixture that panics in one of its methods.
type buggy struct {
	*fixture
	in     atomic.Value
	panics atomic.Int32
}

func (b *buggy) pass(method string) {
	if b.in.Load() == method {
		b.panics.Add(1)
		panic("a bug in " + method)
	}
}

func (b *buggy) Observe(ctx context.Context, visit reconciler.Visit) reconciler.VisitResult {
	b.pass("an observation")
	return b.fixture.Observe(ctx, visit)
}

func (b *buggy) Do(ctx context.Context, order reconciler.Order) (fsm.Yield, error) {
	b.pass("an action")
	return b.fixture.Do(ctx, order)
}

func (b *buggy) Append(ctx context.Context, batch []events.Event) error {
	b.pass("the loop")
	return b.fixture.Append(ctx, batch)
}

func (b *buggy) Replay(ctx context.Context, handle func(events.Event) error) error {
	b.pass("the replay")
	return b.fixture.Replay(ctx, handle)
}

// runBuggy starts a loop with that bug, on a cluster whose etcd has stopped.
func runBuggy(t *testing.T, in string) (*buggy, *reconciler.Loop) {
	b := &buggy{fixture: newFixture()}
	_, stop := b.build(t)
	stop()
	b.stopEtcd()
	b.in.Store(in)
	loop := reconciler.New(reconciler.Options{Cluster: "prod", Log: b, World: b, LookInterval: 10 * time.Second, Logger: zerolog.New(&b.complaints)})
	go func() {
		if err := loop.Run(t.Context()); err != nil {
			t.Error(err)
		}
	}()
	return b, loop
}

func TestPanicBlocksItsClusterUntilItIsOver(t *testing.T) {
	for _, place := range []string{"an observation", "an action", "the loop", "the replay"} {
		t.Run(place, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, loop := runBuggy(t, place)
				time.Sleep(time.Hour)
				synctest.Wait()
				report := loop.Report()
				if !strings.Contains(report.Trouble, "a bug in "+place) || report.Converged || report.Observing || !report.Stuck ||
					len(report.Blocked) == 0 || report.Blocked[0].Reason != "InternalError" {
					t.Errorf("it reports %+v", report)
				}
				if !strings.Contains(b.complaints.String(), "buggy).pass") {
					t.Errorf("its log has no stack:\n%s", &b.complaints)
				}
				if tries := b.panics.Load(); tries < 2 || tries > 20 {
					t.Errorf("it tried %d times in an hour", tries)
				}

				b.in.Store("nothing")
				time.Sleep(10 * time.Minute)
				if wantConverged(t, loop); len(loop.Report().Blocked) > 0 {
					t.Errorf("the blocks stay: %+v", loop.Report().Blocked)
				}
			})
		})
	}
}

func TestRequestThatAvoidsAPanicIsTakenAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, loop := runBuggy(t, "an action")
		time.Sleep(time.Hour)
		if _, err := loop.Handle(t.Context(), reconciler.Request{Op: reconciler.OpPause, Observe: true}); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if report := loop.Report(); !report.Paused || report.Trouble != "" {
			t.Errorf("it reports %+v", report)
		}
		if !slices.ContainsFunc(b.events, func(event events.Event) bool { return event.Type == events.ClusterPaused }) {
			t.Error("the pause is not in the log")
		}
	})
}

func TestRequestThatPanicsIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loop, stop := newFixture().build(t)
		defer stop()
		// The second finds the cluster blocked.
		for range 2 {
			if _, err := loop.Handle(t.Context(), reconciler.Request{Op: reconciler.OpSubmit}); err == nil || !strings.Contains(err.Error(), "nil pointer") {
				t.Errorf("a submission without a file is answered with %v", err)
			}
		}
		wantConverged(t, loop)
	})
}
