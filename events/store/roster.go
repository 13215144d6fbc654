package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go"
)

// changeSubject is told of each change to the roster, so that nobody waits for the next poll.
const changeSubject = "reckon-changed"

// Roster says which clusters an outside NATS holds, and who leads each. It is
// one record, so that every decision is made on all of it.
type Roster struct {
	stored
	// daemons are those whose lease is in force, sorted.
	daemons []LeaseID
}

type stored struct {
	Format int `json:"format"`
	// Key is the public half of the key file that all must have.
	Key         string                `json:"key,omitempty"`
	Assignments map[string]assignment `json:"clusters"`
}

type assignment struct {
	Leader LeaseID `json:"leader,omitempty"`
	// Transferee is to lead as soon as Leader has stopped.
	Transferee LeaseID `json:"heir,omitempty"`
	// Pending says that the log is being made, by Leader, and does not count yet.
	Pending bool `json:"pending,omitempty"`
}

// Clusters returns the sorted names of those that have a log.
func (r Roster) Clusters() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Assignments)), func(name string) bool { return !r.Has(name) })
}

// Has reports whether the cluster has a log.
func (r Roster) Has(cluster string) bool {
	found, ok := r.Assignments[cluster]
	return ok && !found.Pending
}

// Leader returns the lease that leads a cluster, or "" if none does.
func (r Roster) Leader(cluster string) LeaseID {
	if !r.Has(cluster) {
		return ""
	}
	return r.Assignments[cluster].Leader
}

// Wanted reports whether another process has asked to lead a cluster.
func (r Roster) Wanted(cluster string) bool { return r.Assignments[cluster].Transferee != "" }

// HasDaemon reports whether any daemon is running.
func (r Roster) HasDaemon() bool { return len(r.daemons) > 0 }

// Overloads reports whether the clusters would be spread better if a daemon gave one up.
func (r Roster) Overloads(daemon LeaseID) bool {
	return r.HasDaemon() && r.load(daemon) > r.load(r.idlest())+1
}

func (r Roster) load(daemon LeaseID) (clusters int) {
	for _, assignment := range r.Assignments {
		if assignment.Leader == daemon {
			clusters++
		}
	}
	return clusters
}

func (r Roster) idlest() LeaseID {
	return slices.MinFunc(r.daemons, func(a, b LeaseID) int { return cmp.Compare(r.load(a), r.load(b)) })
}

// spread gives each cluster that has no leader to the daemon that leads the fewest.
func (r Roster) spread() {
	for _, name := range r.Clusters() {
		if r.Leader(name) == "" && r.HasDaemon() {
			r.Assignments[name] = assignment{Leader: r.idlest()}
		}
	}
}

// Roster returns the roster of an outside NATS, without the leases that have ended.
func (s *Store) Roster(ctx context.Context) (Roster, error) {
	content, _, err := s.rosterRecord().read(ctx)
	if err != nil {
		return Roster{}, err
	}
	return s.completeRoster(ctx, content)
}

func (s *Store) rosterRecord() record { return record{s, "clusters"} }

func decodeRoster(content []byte) (Roster, error) {
	r := Roster{stored: stored{Format: format, Assignments: map[string]assignment{}}}
	if content == nil {
		return r, nil
	}
	if err := json.Unmarshal(content, &r.stored); err != nil || r.Assignments == nil {
		return r, fmt.Errorf("the list of clusters in the stream %s is damaged; restore that stream from a copy", rosterStream)
	}
	if r.Format > format {
		return r, fmt.Errorf("the stream %s has format %d, and this reckon reads only up to %d; use a newer reckon", rosterStream, r.Format, format)
	}
	return r, nil
}

// completeRoster reads the leases after the record. One that the record names was taken before, so if it is missing it has ended.
func (s *Store) completeRoster(ctx context.Context, content []byte) (Roster, error) {
	r, err := decodeRoster(content)
	if err != nil {
		return r, err
	}
	alive, err := s.leases(ctx)
	if err != nil {
		return r, err
	}
	for name, assignment := range r.Assignments {
		if !alive[assignment.Transferee] {
			assignment.Transferee = ""
		}
		if !alive[assignment.Leader] {
			assignment.Leader, assignment.Transferee = assignment.Transferee, ""
		}
		r.Assignments[name] = assignment
	}
	r.daemons = slices.DeleteFunc(slices.Sorted(maps.Keys(alive)), func(id LeaseID) bool { return !id.ofDaemon() })
	return r, nil
}

// editRoster stores what edit makes of the roster, and returns that. It may call edit more than once.
func (s *Store) editRoster(ctx context.Context, edit func(*Roster) error) (r Roster, err error) {
	changed := false
	err = s.rosterRecord().update(ctx, func(before []byte) (after []byte, err error) {
		if r, err = s.completeRoster(ctx, before); err == nil {
			err = edit(&r)
		}
		if err == nil {
			after, err = json.Marshal(r.stored)
		}
		if err != nil || bytes.Equal(before, after) {
			return nil, err
		}
		changed = true
		return after, nil
	})
	if changed {
		s.tellOfChange()
	}
	return r, err
}

func (s *Store) tellOfChange() { _ = s.Conn().Publish(changeSubject, nil) } // Those who miss it poll.

// Changes signals, until ctx ends, that the roster may have changed. It says nothing of a lease that runs out.
func (s *Store) Changes(ctx context.Context) (<-chan struct{}, error) {
	changes := make(chan struct{}, 1)
	subscription, err := s.Conn().Subscribe(changeSubject, func(*nats.Msg) {
		select {
		case changes <- struct{}{}:
		default:
		}
	})
	if err == nil {
		context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() })
	}
	return changes, err
}

// edit changes the roster for as long as the lease is in force.
func (l *Lease) edit(ctx context.Context, edit func(*Roster) error) (Roster, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	r, err := l.store.editRoster(ctx, edit)
	if !l.Holds() {
		return Roster{}, ErrLeaseLost
	}
	return r, err
}

// Spread gives the clusters that have no leader to the daemons, and returns the
// roster. It gives [ErrWrongKey] if another daemon has started with another key
// file at the same moment as this one.
func (l *Lease) Spread(ctx context.Context) (Roster, error) {
	return l.edit(ctx, func(r *Roster) error {
		r.spread()
		return l.store.matchKey(r)
	})
}

// Claim takes the lead of a cluster that has none, and returns the roster. With insist, it asks any leader to hand over.
func (l *Lease) Claim(ctx context.Context, cluster string, insist bool) (Roster, error) {
	return l.edit(ctx, func(r *Roster) error {
		switch found := r.Assignments[cluster]; {
		case !r.Has(cluster), found.Leader == l.ID:
		case found.Leader == "":
			r.Assignments[cluster] = assignment{Leader: l.ID}
		case insist && found.Transferee == "":
			r.Assignments[cluster] = assignment{Leader: found.Leader, Transferee: l.ID}
		}
		return nil
	})
}

// HandOver passes a cluster on to the process that has asked for it, or else to
// the daemon that leads the fewest. The caller must have stopped acting on it.
func (l *Lease) HandOver(ctx context.Context, cluster string) error {
	_, err := l.edit(ctx, func(r *Roster) error {
		if found := r.Assignments[cluster]; found.Leader == l.ID {
			r.Assignments[cluster] = assignment{Leader: found.Transferee}
			r.spread()
		}
		return nil
	})
	return err
}

// Forget takes a cluster that this lease leads off the roster, once its streams have been deleted.
func (l *Lease) Forget(ctx context.Context, cluster string) error {
	_, err := l.edit(ctx, func(r *Roster) error {
		clusters, err := l.store.Clusters(ctx)
		if r.Leader(cluster) == l.ID && !slices.Contains(clusters, cluster) {
			delete(r.Assignments, cluster)
		}
		return err
	})
	return err
}

// Enroll puts on the roster each log that is not, as one whose streams were restored from a copy, and returns the roster.
func (s *Store) Enroll(ctx context.Context) (Roster, error) {
	return s.editRoster(ctx, func(r *Roster) error {
		clusters, err := s.Clusters(ctx)
		for _, name := range clusters {
			if _, listed := r.Assignments[name]; !listed {
				r.Assignments[name] = assignment{}
			}
		}
		return err
	})
}

// createShared is [Store.Create] on an outside NATS. The cluster exists only once its assignment is no longer pending.
func (s *Store) createShared(ctx context.Context, cluster string, fill func(*Log) error) error {
	lease, err := s.TakeLease(ctx, RoleVisitor)
	if err != nil {
		return err
	}
	defer lease.Release()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(lease.ctx, cancel)()

	ours := assignment{Leader: lease.ID, Pending: true}
	err = await(ctx, func() (bool, error) {
		r, err := lease.edit(ctx, func(r *Roster) error {
			clusters, err := s.Clusters(ctx)
			if slices.Contains(clusters, cluster) {
				return fmt.Errorf("%w: %s has a log of %s", ErrClusterExists, s.Place(), cluster)
			}
			if found := r.Assignments[cluster]; !found.Pending || found.Leader == "" {
				r.Assignments[cluster] = ours
			}
			return err
		})
		return r.Assignments[cluster] == ours, err
	})
	if err != nil {
		return err
	}
	settle := func(ctx context.Context, change func(*Roster)) error {
		_, err := lease.edit(ctx, func(r *Roster) error {
			if r.Assignments[cluster] == ours {
				change(r)
			} else if !r.Has(cluster) {
				return ErrLeaseLost
			}
			return nil
		})
		return err
	}

	log := s.newLog(pendingDir, cluster)
	if err = log.deleteStreams(ctx, lease.Holds); err == nil {
		err = log.build(ctx, fill)
	}
	if err == nil {
		return settle(ctx, func(r *Roster) {
			r.Assignments[cluster] = assignment{}
			r.spread()
		})
	}
	if !lease.Holds() {
		return errors.Join(ErrLeaseLost, err)
	}
	// What cannot be discarded now stays pending, and goes at the next try.
	if log.deleteStreams(lease.ctx, lease.Holds) == nil {
		_ = settle(lease.ctx, func(r *Roster) { delete(r.Assignments, cluster) })
	}
	return err
}
