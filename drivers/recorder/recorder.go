// Package recorder turns etcd's writes into the segments of a chain, as they happen.
//
// A [Recorder] follows one member at a time. Whenever it connects, it shows that the member continues what has
// been recorded, and ends the chain if not. So the segments of a chain have no hole and no repeat, and are of one history.
//
// Each change gets the time of its arrival. Once a second a linearizable read shows how far behind that is, and a
// segment offers only the moments at which it was less than five seconds.
//
// Receiving and storing run apart, with a bounded queue between them. If that fills up, the recorder
// hangs up until it has drained, and then catches up from etcd's history.
package recorder

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"filippo.io/age"
	"github.com/sourcegraph/conc"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/reckon/reckon/drivers/backup"
)

const (
	// Interval is the time between segments.
	Interval = 10 * time.Second
	// retryDelay is the wait after a member has failed. It doubles while none works, up to Interval.
	retryDelay = 100 * time.Millisecond
	// flushTime is how long the last segments may take once the recorder is to stop.
	flushTime = 5 * time.Second
)

// Member is one connection to one process of etcd. Once that is lost, every call fails.
type Member interface {
	// Revision makes a linearizable read.
	Revision(ctx context.Context) (int64, error)
	Watch(ctx context.Context, after int64, take func([]*mvccpb.Event) error) error
	ReadAt(ctx context.Context, key []byte, revision int64) (*mvccpb.KeyValue, error)
	KeyChangedAt(ctx context.Context, revision int64) ([]byte, error)
	TTL(ctx context.Context, lease int64) (int64, error)
	Auth(ctx context.Context) (revision uint64, enabled bool, _ error)
}

// Connector runs use with a member that is known to be of the cluster, and with another the next time.
type Connector func(ctx context.Context, use func(context.Context, Member) error) error

// Options are what a recorder works with.
type Options struct {
	Connect Connector
	// Store is called for one segment at a time, in order, and again after it has failed.
	Store      func(context.Context, backup.Sealed) error
	Recipients []age.Recipient
}

// BrokenError says why a chain cannot be continued.
type BrokenError struct{ Reason string }

func (e *BrokenError) Error() string { return e.Reason }

func broken(format string, values ...any) error { return &BrokenError{fmt.Sprintf(format, values...)} }

// Recorder continues one chain.
type Recorder struct {
	Options
	leases *leases

	mu       sync.Mutex
	segments *segmenter
	// queue holds what is sealed, and not stored yet.
	queue []backup.Sealed
	// unheard and unstored are why the last try at following and at storing failed, if it did.
	unheard, unstored error
}

// New returns a recorder that continues after the last segment of a chain.
func New(tail backup.Content, options Options) *Recorder {
	return &Recorder{Options: options, leases: newLeases(), segments: newSegmenter(tail, now())}
}

// now rounds up, so that a change never seems to have arrived before it did.
func now() time.Time { return time.Now().UTC().Add(time.Millisecond - 1).Truncate(time.Millisecond) }

// Run records until the context ends or the chain breaks, and then stores what it has. It returns nil or a *[BrokenError].
func (r *Recorder) Run(ctx context.Context) (err error) {
	storing, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	defer stopStoring()
	followed := make(chan struct{})
	var work conc.WaitGroup
	defer work.Wait()
	work.Go(func() { r.keepStoring(storing, followed) })
	defer func() {
		close(followed)
		time.AfterFunc(flushTime, stopStoring)
	}()
	return r.keepFollowing(ctx)
}

// Trouble says what keeps writes from being recorded, if anything is known to.
func (r *Recorder) Trouble() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unstored != nil {
		return r.unstored
	}
	return r.unheard
}

// Auth returns what was last seen of etcd's users and roles.
func (r *Recorder) Auth() backup.Auth {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.segments.open.Auth
}

func (r *Recorder) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *Recorder) keepFollowing(ctx context.Context) error {
	for failures := 0; ; failures++ {
		err := errQueueFull
		if r.held() < maxHeld/2 {
			err = r.Connect(ctx, func(ctx context.Context, member Member) error {
				return r.follow(ctx, member, func() {
					failures = 0
					r.locked(func() { r.unheard = nil })
				})
			})
		}
		if end, ok := errors.AsType[*BrokenError](err); ok {
			return end
		}
		r.locked(func() { r.unheard = err })
		if !Sleep(ctx, min(retryDelay<<min(failures/2, 10), Interval)) {
			return nil
		}
	}
}

// Sleep reports false if the context ends first.
func Sleep(ctx context.Context, duration time.Duration) (slept bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return ctx.Err() == nil
	}
}

// keepStoring ends after one more round once nothing is followed any more.
func (r *Recorder) keepStoring(ctx context.Context, followed <-chan struct{}) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var failed time.Time
	for last := false; !last; {
		select {
		case <-ticker.C:
		case <-followed:
			last = true
		}
		var closed []closedSegment
		r.locked(func() { closed = r.segments.take(now(), last) })
		err := r.seal(ctx, closed)
		// A destination that is down is asked once an interval.
		if err == nil && !last && time.Since(failed) < Interval {
			continue
		}
		if err == nil {
			err = r.storeQueue(ctx)
		}
		if r.locked(func() { r.unstored = err }); err != nil {
			failed = time.Now()
		}
	}
}

func (r *Recorder) seal(ctx context.Context, closed []closedSegment) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, segment := range closed {
		segment.Leases = r.leases.awaitTTLs(ctx, segment)
		sealed, err := backup.Seal(segment.Content, r.Recipients...)
		if err != nil {
			return err
		}
		r.locked(func() { r.queue = append(r.queue, sealed) })
	}
	return nil
}

func (r *Recorder) storeQueue(ctx context.Context) error {
	var queue []backup.Sealed
	r.locked(func() { queue = r.queue })
	for i, sealed := range queue {
		if err := r.Store(ctx, sealed); err != nil {
			return err
		}
		r.locked(func() { queue[i], r.queue = backup.Sealed{}, r.queue[1:] })
	}
	return nil
}

// maxHeld is how many bytes may wait to be stored.
const maxHeld = 24 << 20

var errQueueFull = errors.New("writes arrive faster than they can be stored")

func (r *Recorder) held() (bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sealed := range r.queue {
		bytes += sealed.Size
	}
	return bytes + r.segments.held()
}
