package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	leaseStream = "reckon_leases"
	leasePrefix = "reckon-lease."

	// NATS forgets a lease so long after it took the last renewal. Its holder
	// counts from when it sent that, and gives up earlier by leaseMargin.
	leaseTime     = 7 * time.Second
	leaseMargin   = time.Second
	renewInterval = time.Second
)

// LeaseID names a lease. None is used twice.
type LeaseID string

func (id LeaseID) ofDaemon() bool { return strings.HasPrefix(string(id), string(RoleDaemon)+"-") }

// Lease shows that a process on an outside NATS is alive. It leads the clusters
// for which the [Roster] names it, so one renewal serves them all.
type Lease struct {
	ID    LeaseID
	store *Store

	ctx      context.Context
	end      context.CancelCauseFunc
	renewing sync.WaitGroup

	mu      sync.Mutex
	expires time.Time
}

// TakeLease returns a new lease, and renews it until it is lost or released.
func (s *Store) TakeLease(ctx context.Context, role Role) (*Lease, error) {
	if err := s.createSharedStreams(ctx); err != nil {
		return nil, err
	}
	l := &Lease{ID: LeaseID(string(role) + "-" + rand.Text()), store: s}
	if _, err := ask(ctx, s, l.renew); err != nil {
		return nil, fmt.Errorf("take a lease: %w", err)
	}
	l.ctx, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
	l.renewing.Go(l.keepAlive)
	return l, nil
}

func (l *Lease) subject() string { return leasePrefix + string(l.ID) }

func (l *Lease) renew(ctx context.Context) (*jetstream.PubAck, error) {
	expires := time.Now().Add(leaseTime - leaseMargin)
	ack, err := l.store.js[accountEvents].Publish(ctx, l.subject(), nil, jetstream.WithRetryAttempts(0))
	l.mu.Lock()
	defer l.mu.Unlock()
	// An answer that comes after the lease has run out does not bring it back.
	if err == nil && expires.After(l.expires) && (l.ctx == nil || !l.overdue()) {
		l.expires = expires
	}
	return ack, err
}

// keepAlive does not let a renewal that is slow, or lost, hold up the next.
func (l *Lease) keepAlive() {
	ticker := time.NewTicker(renewInterval)
	defer ticker.Stop()
	for l.Holds() {
		select {
		case <-l.ctx.Done():
		case <-ticker.C:
			l.renewing.Go(func() {
				ctx, cancel := context.WithTimeout(l.ctx, leaseTime)
				defer cancel()
				if l.Holds() {
					_, _ = l.renew(ctx) // The lease runs out unless one succeeds.
				}
			})
		}
	}
}

// overdue asks the wall clock too, since the monotonic one stands still while a machine is suspended.
func (l *Lease) overdue() bool {
	now := time.Now()
	return !now.Before(l.expires) || !now.Round(0).Before(l.expires)
}

// Holds reports whether the lease is in force at this very moment. A process
// that was frozen learns it here before any timer has fired.
func (l *Lease) Holds() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.overdue() {
		l.end(ErrLeaseLost)
	}
	return l.ctx.Err() == nil
}

// Context ends with the lease. Its cause is [ErrLeaseLost] unless that was released.
func (l *Lease) Context() context.Context { return l.ctx }

// Release ends the lease, so that its clusters pass on at once. The caller must have stopped acting on them.
func (l *Lease) Release() {
	l.end(nil)
	l.renewing.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.ctx), tryTimeout)
	defer cancel()
	found, err := l.store.handle(ctx, leaseStream)
	if err == nil {
		err = found.Purge(ctx, jetstream.WithPurgeSubject(l.subject()))
	}
	if err != nil {
		l.store.logger.Debug().Err(err).Msg("the lease is left to run out")
	}
	l.store.tellOfChange()
}

// leases returns those that are in force.
func (s *Store) leases(ctx context.Context) (map[LeaseID]bool, error) {
	var subjects map[string]uint64
	found, err := s.handle(ctx, leaseStream)
	if err == nil {
		subjects, err = s.subjectsOf(ctx, found, leasePrefix+"*")
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = nil
	}
	alive := map[LeaseID]bool{}
	for subject := range subjects {
		alive[LeaseID(strings.TrimPrefix(subject, leasePrefix))] = true
	}
	return alive, err
}
