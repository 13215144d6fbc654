package notify

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
)

const recapSeries = "notifications"

// recap is all that any receiver needs to know of a log up to an event.
type recap struct {
	checkpoint store.Checkpoint
	open       problems
	failures   runFailures
	// revision is the last revision.accepted, and last the last event, without its data.
	revision, last events.Event
	// saved is where it was last stored or read.
	saved events.Sequence
}

// storedRecap is the content of its checkpoint.
type storedRecap struct {
	Open           []storedProblem
	Failures       runFailures
	Revision, Last events.Event
}

type storedProblem struct {
	Kind   events.Kind
	Host   fsm.HostID
	Reason string
}

func newRecap() *recap { return &recap{open: problems{}} }

// findRecap returns the last that is not after a position, or the last of all for a receiver that has none.
func findRecap(ctx context.Context, log *store.Log, position store.Position) *recap {
	var place events.Sequence
	unplaced := place.UnmarshalText([]byte(position.ID[strings.LastIndex(position.ID, "-")+1:])) != nil
	found := log.Checkpoints(recapSeries).Find(ctx, func(c store.Checkpoint) bool { return unplaced || c.Sequence <= place })
	var stored storedRecap
	if json.Unmarshal(found.Content, &stored) != nil {
		return newRecap()
	}
	r := &recap{checkpoint: found, open: problems{}, failures: stored.Failures, revision: stored.Revision, last: stored.Last, saved: found.Sequence}
	for _, p := range stored.Open {
		r.open[problem{p.Kind, p.Host, p.Reason}] = true
	}
	return r
}

// note is [problems.note].
func (r *recap) note(event events.Event) (urgent bool) {
	if event.Type == events.RevisionAccepted {
		r.revision = event
	}
	r.checkpoint.Pass(event)
	r.failures.note(event)
	r.last = event
	r.last.Data = nil
	return r.open.note(event)
}

// saveIfDue reports whether a checkpoint was due.
func (r *recap) saveIfDue(ctx context.Context, log *store.Log) bool {
	if r.checkpoint.Sequence-r.saved < store.CheckpointInterval {
		return false
	}
	stored := storedRecap{Failures: r.failures, Revision: r.revision, Last: r.last}
	for p := range r.open {
		stored.Open = append(stored.Open, storedProblem{p.kind, p.host, p.reason})
	}
	r.checkpoint.Content, _ = json.Marshal(stored) // What is left of a failure is not read.
	log.Checkpoints(recapSeries).Save(ctx, r.checkpoint, r.last)
	r.saved = r.checkpoint.Sequence
	return true
}
