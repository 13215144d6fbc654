package recorder

import (
	"context"
	"maps"
	"time"
)

const (
	// leaseAskers is how many questions may be under way, and maxUnasked how many may wait.
	leaseAskers, maxUnasked = 16, 1 << 14
	// leaseMemory is how long an answer is used. A client may choose a lease's id, and so use one again.
	leaseMemory = time.Minute
)

// lease has its TTL once known is closed. That is 0 if the lease was gone by then.
type lease struct {
	id, ttl int64
	known   chan struct{}
}

// leases learns the TTLs, which are in no watch event.
type leases struct {
	unasked chan *lease
	// recent is for one goroutine at a time.
	recent  map[int64]*lease
	cleared time.Time
	// owed holds those that a segment has named without their TTLs. It is for the goroutine that seals.
	owed map[int64]*lease
}

func newLeases() *leases {
	return &leases{unasked: make(chan *lease, maxUnasked), recent: map[int64]*lease{}, owed: map[int64]*lease{}}
}

// named returns the lease that a key has named, and sees to it that its TTL is asked for.
func (l *leases) named(id int64) *lease {
	if time.Since(l.cleared) > leaseMemory {
		l.recent, l.cleared = map[int64]*lease{}, time.Now()
	}
	if l.recent[id] == nil {
		l.recent[id] = &lease{id: id, known: make(chan struct{})}
		l.enqueue(l.recent[id])
	}
	return l.recent[id]
}

func (l *leases) enqueue(one *lease) {
	select {
	case l.unasked <- one:
	default:
		close(one.known)
	}
}

func (l *leases) keepAsking(ctx context.Context, member Member) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case one := <-l.unasked:
			ttl, err := ask(ctx, func(ctx context.Context) (int64, error) { return member.TTL(ctx, one.id) })
			if err != nil {
				l.enqueue(one)
				return err
			}
			one.ttl = ttl
			close(one.known)
		}
	}
}

// awaitTTLs returns those of a segment. What is still unknown when the context ends is owed to the next.
// An empty segment is soon replaced, and so settles nothing.
func (l *leases) awaitTTLs(ctx context.Context, segment closedSegment) map[int64]int64 {
	ttls := map[int64]int64{}
	maps.Copy(l.owed, segment.leases)
	for id, one := range l.owed {
		select {
		case <-one.known:
		case <-ctx.Done():
		}
		select {
		case <-one.known:
			if one.ttl > 0 {
				ttls[id] = one.ttl
			}
			if !segment.Empty() {
				delete(l.owed, id)
			}
		default:
		}
	}
	return ttls
}
