package reconciler

import "context"

// leased is a context that checks the loop's lease whenever it is asked whether
// it has ended. A process that was frozen wakes with all of its goroutines
// about to go on, and any of them could be quicker than a timer.
//
// So a command is sent only if the lease held after its expiry was set, which
// is what lets a successor wait out an open action.
type leased struct {
	context.Context
	check func()
}

func (l leased) Done() <-chan struct{} {
	l.check()
	return l.Context.Done()
}

func (l leased) Err() error {
	l.check()
	return l.Context.Err()
}

// underLease binds a context from within [Loop.Run] to the lease, if there is one.
func (l *Loop) underLease(ctx context.Context) context.Context {
	if l.options.Leads == nil {
		return ctx
	}
	return leased{ctx, l.stopUnlessLeading}
}

func (l *Loop) stopUnlessLeading() {
	if !l.options.Leads() {
		l.stop()
	}
}
