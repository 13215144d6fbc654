package reconciler

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Panic is a bug that has stopped one cluster's loop, and nothing else.
type Panic struct {
	Value any
	Stack []byte
}

// Error returns the first line of what the panic said. One that has crossed goroutines has a stack after that.
func (p *Panic) Error() string {
	said, _, _ := strings.Cut(fmt.Sprint(p.Value), "\n")
	return "reckon has run into a bug: " + strings.TrimPrefix(said, "panic: ")
}

// contain returns a panic of work as a [*Panic].
func contain(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Panic{value, debug.Stack()}
		}
	}()
	return work()
}

// newPanicPause paces the tries after a panic. What caused one may pass, as what a host
// answers does, and nobody may be watching. But each try may repeat an action.
func newPanicPause() backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 10 * time.Second, Multiplier: 2, MaxInterval: 10 * time.Minute}
}

// blockAfter shows the cluster as blocked by a panic, until the time is up or a request has been recorded.
func (l *Loop) blockAfter(ctx context.Context, bug *Panic, duration time.Duration) {
	l.options.Logger.Error().Err(bug).Str("stack", fmt.Sprintf("%v\n%s", bug.Value, bug.Stack)).
		Msg("nothing is done to this cluster's hosts until the next try, in " + duration.String())
	if l.options.OnPanic != nil {
		l.options.OnPanic(bug)
	}
	l.trouble = bug.Error()
	l.view.Store(&view{report: l.view.Load().report.AfterPanic(l.trouble)})
	l.answerCalls(bug)

	for over := time.After(duration); ; {
		select {
		case c := <-l.calls:
			// An edit or a pause may be the way round the bug, so requests are recorded without planning.
			c.request.Observe = false
			c.err = contain(func() (err error) {
				c.reply, err = Record(ctx, l.options.Cluster, l.options.Log, nil, c.request)
				return err
			})
			again := c.err == nil && c.request.Op != ""
			if again {
				l.forgetPanic()
			}
			if close(c.done); again {
				return
			}
		case <-over:
			return
		case <-ctx.Done():
			return
		}
	}
}

// forgetPanic keeps whoever has made a request from taking the old block for its outcome.
func (l *Loop) forgetPanic() {
	l.trouble = ""
	l.view.Store(blankView(l.options.Cluster))
}
