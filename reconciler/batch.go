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

func (e *epoch) beginBatchWindow() {
	e.batchWindow = batchWindow{
		ends:    time.Now().Add(time.Duration(len(e.Hosts)) * e.options.Pace),
		core:    slices.DeleteFunc(slices.Clone(e.Hosts), e.PlainWorker),
		changed: map[*fsm.Host]bool{},
	}
}

func (e *epoch) roundDue() bool { return e.outdated || !e.Now.Before(e.batchWindow.ends) }

// noteNews is told that something has been recorded about a host, or about the cluster for nil.
func (e *epoch) noteNews(h *fsm.Host) {
	if e.outdated = e.outdated || h == nil || !e.PlainWorker(h) || slices.Contains(e.batchWindow.core, h); !e.outdated {
		e.batchWindow.changed[h] = true
	}
}

// noteAction is told that an action has begun or ended.
func (e *epoch) noteAction(action fsm.Action) {
	h := e.Host(action.Runner())
	if e.noteNews(h); !e.outdated {
		e.batchWindow.acted = append(e.batchWindow.acted, h)
	}
}

// startQueued gives the free slots to what the last round has queued, and returns the actions that it opened.
func (e *epoch) startQueued() []fsm.OpenAction {
	if len(e.decision.Queue) == 0 && !e.decision.More {
		return nil
	}
	open, free := len(e.Open), e.Spec().Policy.Concurrency-e.SlotsInUse()
	// The slots may have been held by an earlier run's actions, and the takeover is still to come.
	for free > 0 && e.tookOver && len(e.decision.Queue) > 0 {
		action := e.decision.Queue[0]
		if e.decision.Queue = e.decision.Queue[1:]; !e.batchWindow.changed[e.Host(action.Host)] {
			e.Record(&fsm.ActionStarted{Action: action})
			e.noteAction(action)
			free--
		}
	}
	e.outdated = e.outdated || free > 0 && e.decision.More
	return slices.Clone(e.Open[open:])
}

// startUrgentObservations starts those that do not wait for a round: at the core, and after an action.
func (e *epoch) startUrgentObservations() time.Time {
	hosts := slices.Concat(e.batchWindow.core, e.batchWindow.acted)
	e.batchWindow.acted = nil
	return e.startObservations(hosts)
}
