package sim

import (
	"maps"
	"sync/atomic"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

const (
	// A daemon whose lease has run out sends no command.
	leaseHeld rule = "lease-held"
	// It gets no event into the log once its successor has turned to the hosts.
	oneWriter rule = "one-writer"
)

// leaseTime is how long a leader's silence lasts before the standby takes over.
const leaseTime = 7 * time.Second

// HasStandby reports whether a seed has two daemons that share the log, as the 700s of every thousand have.
func HasStandby(seed uint64) bool { return seed/100%10 == 7 }

var leaseFaults = []disturbance{(*sim).freeze, (*sim).freeze, (*sim).freeze, (*sim).handOver}

// lease is a daemon's hold on the cluster.
//
// No timer tells a daemon of the model that its lease has ended. It learns that only by asking.
type lease struct {
	// deposed is set when it freezes, and lapsed when it goes on.
	deposed, lapsed atomic.Bool
	// thaw is when a frozen daemon goes on, and zero for one that runs.
	thaw time.Time
	// deferred holds the calls that it makes meanwhile.
	deferred []func()
	// inFlight lands the append that it had sent, if there is one.
	inFlight func()
	// knew is what it had been told of the hosts when it froze.
	knew map[fsm.HostID]observedHost
	// hasObserved says that it has turned to the hosts.
	hasObserved bool
}

func (l *lease) holds() bool  { return !l.lapsed.Load() }
func (l *lease) frozen() bool { return !l.thaw.IsZero() }

// handOver is a clean stop, after which the standby begins at once.
func (s *sim) handOver(*task) {
	if s.daemon != nil {
		s.tell("fault", "the daemon hands over")
		s.daemon.kill()
		s.replaceDaemon(s.latency())
	}
}

// freeze stops the leader, or cuts it off from NATS, for longer than its lease.
func (s *sim) freeze(t *task) {
	// Half of the time it waits for an action, since a leader at rest has little to get wrong.
	if s.chance(0.5) {
		t.await(20*time.Second, func() bool { return len(s.ledger.open) > 0 })
	}
	if !s.faultsOver {
		s.freezeNow()
	}
}

func (s *sim) freezeNow() {
	d := s.daemon
	if d == nil {
		return
	}
	duration := leaseTime - time.Second + s.between(0, 4*time.Minute)>>s.IntN(8)
	s.tell("fault", "the daemon freezes for %s", duration)
	d.thaw, d.knew = time.Now().Add(duration), maps.Clone(s.observed)
	d.deposed.Store(true)
	s.deposed = append(s.deposed, d)
	s.replaceDaemon(leaseTime + s.upTo(time.Second))
	s.after(duration, func() {
		s.tell("model", "a frozen daemon goes on")
		d.lapsed.Store(true)
		d.thaw = time.Time{}
		d.land()
		for _, call := range d.deferred {
			s.after(0, call)
		}
		// It is in the end stopped by a timer, but all that it had begun may be quicker.
		s.after(time.Minute, d.kill)
	})
}

// land delivers the append that a deposed daemon had sent.
func (d *daemon) land() {
	if deliver := d.inFlight; deliver != nil {
		d.inFlight = nil
		deliver()
	}
}

// appendLate stores a deposed daemon's batch if its place is still free.
func (d *daemon) appendLate(batch []events.Event) error {
	s := d.sim
	if !s.log.isNext(batch) {
		s.tell("model", "a late append is fenced")
		return errFenced
	}
	if s.daemon != nil && s.daemon.hasObserved {
		s.violate(oneWriter, "event %d comes from a daemon whose successor is at work", batch[0].Sequence)
	}
	s.tell("model", "a late append lands")
	// Its intents are judged by what it knew.
	current := s.observed
	s.observed = d.knew
	s.log.store(batch)
	s.observed = current
	return nil
}

// overtake may land late appends between a successor's replay and its first append.
func (s *sim) overtake() {
	for _, d := range s.deposed {
		if d.inFlight != nil && s.chance(0.3) {
			d.land()
		}
	}
}

// awaitThaw holds a job up for as long as its daemon is frozen.
func (j *job) awaitThaw() {
	if j.from.frozen() {
		j.task.sleep(time.Until(j.from.thaw))
	}
}

func (j *job) checkLease() {
	if !j.from.holds() {
		j.violate(leaseHeld, "%s %s is sent after the lease has run out", j.Verb, j.Host.Name)
	}
}
