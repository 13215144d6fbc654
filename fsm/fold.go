package fsm

import (
	"fmt"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// Format is the version of the log that this package writes, and the newest that it reads.
const Format = 1

// Fact is the content of an event.
type Fact interface {
	// about returns the event's type and its host, which is zero for the whole cluster.
	about() (events.Type, HostID)
	apply(s *State, now time.Time) error
}

// SpecSource returns the stored spec with a digest.
type SpecSource func(Digest) (*config.Cluster, error)

// Fold applies the next event of the log. After an error the state is of no use.
func (s *State) Fold(event events.Event, specs SpecSource) error {
	if event.Sequence != s.Sequence+1 {
		return fmt.Errorf("event %d follows event %d", event.Sequence, s.Sequence)
	}
	fact, err := Decode(event)
	if err != nil {
		return err
	}
	if revision, ok := fact.(interface{ record() *RevisionRecord }); ok {
		record := revision.record()
		if record.Spec, err = specs(record.Digest); err != nil {
			return fmt.Errorf("revision %d: %w", record.Number, err)
		}
	}
	return s.apply(fact, event.Time)
}

func (s *State) apply(fact Fact, now time.Time) error {
	s.Sequence++
	kind, host := fact.about()
	if len(s.news) > 0 {
		if owed, _ := s.news[0].about(); owed == kind {
			s.news = s.news[1:]
		}
	}
	var err error
	switch {
	case s.Sequence == 1 && kind != events.ClusterCreated:
		err = fmt.Errorf("a log begins with %s", events.ClusterCreated)
	case host != HostID{} && s.Host(host) == nil:
		err = noSuchHost(host)
	default:
		err = fact.apply(s, now)
	}
	if err != nil {
		return fmt.Errorf("event %d (%s): %w", s.Sequence, kind, err)
	}
	return nil
}
