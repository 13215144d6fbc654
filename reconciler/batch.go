package reconciler

import (
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
)

// DefaultPace keeps rounds to about a tenth of a core, however many hosts there are.
const DefaultPace = 200 * time.Microsecond

// batchWindow is the time between two rounds. What is done in it costs the same in a fleet of any size.
type batchWindow struct {
	ends time.Time
	// core holds the hosts that were no plain workers at its start.
	core []*fsm.Host
	// changed holds the plain workers of which the decision does not know the latest.
	changed map[*fsm.Host]bool
	// acted holds those of them on which an action has begun or ended since the last turn.
	acted []*fsm.Host
}

func (t *epoch) beginBatchWindow() {
	t.batchWindow = batchWindow{
		ends:    time.Now().Add(time.Duration(len(t.Hosts)) * t.options.Pace),
		core:    slices.DeleteFunc(slices.Clone(t.Hosts), t.PlainWorker),
		changed: map[*fsm.Host]bool{},
	}
}

func (t *epoch) roundDue() bool { return t.outdated || !t.Now.Before(t.batchWindow.ends) }

// noteNews is told that something has been recorded about a host, or about the cluster for nil.
func (t *epoch) noteNews(h *fsm.Host) {
	if t.outdated = t.outdated || h == nil || !t.PlainWorker(h) || slices.Contains(t.batchWindow.core, h); !t.outdated {
		t.batchWindow.changed[h] = true
	}
}

// noteAction is told that an action has begun or ended.
func (t *epoch) noteAction(action fsm.Action) {
	h := t.Host(action.Runner())
	if t.noteNews(h); !t.outdated {
		t.batchWindow.acted = append(t.batchWindow.acted, h)
	}
}

// startQueued gives the free slots to what the last round has queued, and returns the actions that it opened.
func (t *epoch) startQueued() []fsm.OpenAction {
	if len(t.decision.Queue) == 0 && !t.decision.More {
		return nil
	}
	open, free := len(t.Open), t.Spec().Policy.Concurrency-t.SlotsInUse()
	// The slots may have been held by an earlier run's actions, and the takeover is still to come.
	for free > 0 && t.tookOver && len(t.decision.Queue) > 0 {
		action := t.decision.Queue[0]
		if t.decision.Queue = t.decision.Queue[1:]; !t.batchWindow.changed[t.Host(action.Host)] {
			t.Record(&fsm.ActionStarted{Action: action})
			t.noteAction(action)
			free--
		}
	}
	t.outdated = t.outdated || free > 0 && t.decision.More
	return slices.Clone(t.Open[open:])
}

// startUrgentObservations starts those that do not wait for a round: at the core, and after an action.
func (t *epoch) startUrgentObservations() time.Time {
	hosts := slices.Concat(t.batchWindow.core, t.batchWindow.acted)
	t.batchWindow.acted = nil
	return t.startObservations(hosts)
}
