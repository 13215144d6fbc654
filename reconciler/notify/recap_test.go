package notify

import (
	"fmt"
	"testing"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
)

// pad adds enough events for a checkpoint, which no receiver gets.
func (s *site) pad() {
	batch := make([]events.Event, store.CheckpointInterval)
	for i := range batch {
		s.last++
		batch[i] = eventOf(events.ClusterConverged, struct{}{})
		batch[i].ID, batch[i].Sequence = fmt.Sprintf("%s-%d", s.logID, s.last), s.last
	}
	s.must(s.log.Append(s.Context(), batch))
}

func (s *site) wantStart(name string, checkpoint, after events.Sequence) {
	s.Helper()
	from, err := findStart(s.Context(), s.log, name)
	if s.must(err); from.known.checkpoint.Sequence != checkpoint || from.after != after {
		s.Fatalf("%s reads from %d and goes on after %d, want %d and %d", name, from.known.checkpoint.Sequence, from.after, checkpoint, after)
	}
}

func TestQuietReceiverGoesOnFromACheckpointAndKnowsTheOpenProblems(t *testing.T) {
	s := newSite(t)
	h := s.newHook("ops", nil)
	s.revise(h.Receiver)
	block := fsm.Block{Host: fsm.HostID{Name: "a"}, Block: events.Block{Reason: "DiskFull"}}
	blocked := s.add(events.HostBlocked, block)
	s.pad()
	s.pad()
	stop := s.run()
	const checkpoint = 2 * store.CheckpointInterval
	s.eventually("the position to move on", func() bool {
		positions, err := s.log.Positions(s.Context())
		s.must(err)
		return positions[h.Name].ID == fmt.Sprint("first-", checkpoint)
	})
	stop()
	s.wantStart(h.Name, checkpoint, checkpoint)

	// A block that is only reworded is not sent.
	s.add(events.HostBlocked, block)
	alarm := s.alarm()
	s.run()
	s.wantTaken(h, blocked, alarm)
}

func TestReceiverWithoutAPositionMissesNothingBeforeACheckpoint(t *testing.T) {
	s := newSite(t)
	first, behind, added := s.newHook("first", nil), s.newHook("behind", nil), s.newHook("added", nil)
	named := s.revise(first.Receiver, behind.Receiver)
	early := s.alarm()
	s.pad()
	late := s.alarm()
	stop := s.notifier.startCourier(s.Context(), s.log, first.Receiver).stop
	s.wantTaken(first, early, late)
	stop()

	s.wantStart(behind.Name, 0, named-1)
	named = s.revise(first.Receiver, behind.Receiver, added.Receiver)
	s.wantStart(added.Name, store.CheckpointInterval, named-1)
	s.run()
	s.wantTaken(behind, early, late)
}
