package main

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// historyFleet is the size of the cluster whose log is grown.
const historyFleet = 100

// withLog opens the fleet's log in a state folder.
func withLog(ctx context.Context, stateDir string, use func(*store.Store, *store.Log) error) (err error) {
	s, err := store.Open(ctx, store.Options{Dir: stateDir, Logger: zerolog.Nop()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	log, err := s.Log(ctx, fleetName)
	if err != nil {
		return err
	}
	return use(s, log)
}

// moment is an event of the grown log.
type moment struct {
	sequence uint64
	time     time.Time
}

// moments are those that a benchmark asks about. spread lie all over the log, and recent among its last recentEvents.
type moments struct{ spread, recent []moment }

const momentsAsked, recentEvents = 31, 4000

// growLog has the kubelets of a converged fleet stop, one after another, until the log has that length.
func growLog(ctx context.Context, log *store.Log, length events.Sequence) (past moments, _ error) {
	state, err := reconciler.Replay(ctx, fleetName, log)
	if err != nil {
		return past, err
	}
	var all []moment
	draft := &fsm.Draft{State: state}
	for state.Sequence < length {
		for _, h := range state.Hosts {
			draft.Now = time.Now()
			repairKubelet(draft, h)
			all = append(all, moment{uint64(state.Sequence), draft.Now})
		}
		batch, err := draft.Take()
		if err != nil {
			return past, err
		}
		if err := log.Append(ctx, batch); err != nil {
			return past, err
		}
	}
	for i := range momentsAsked {
		past.spread = append(past.spread, all[i*len(all)/momentsAsked])
		past.recent = append(past.recent, all[len(all)-1-i*recentEvents/eventsPerRepair/momentsAsked])
	}
	return past, nil
}

const eventsPerRepair = 9

// repairKubelet records the nine events of a kubelet that stops and is started again. Two are whole observations.
func repairKubelet(d *fsm.Draft, h *fsm.Host) {
	well, stopped := h.Observation, *h.Observation
	stopped.Node = new(*well.Node)
	stopped.Node.Services = maps.Clone(well.Node.Services)
	delete(stopped.Node.Services, fsm.Kubelet)

	action := fsm.Action{Verb: fsm.StartNode, Host: h.ID, Services: []fsm.Service{fsm.Kubelet}, Why: "not running: kubelet"}
	d.Observe(h, &stopped)
	d.Advance()
	d.Record(&fsm.Diverged{Reason: h.ID.Name + ": " + action.Why})
	d.Record(&fsm.ActionStarted{Action: action})
	d.Record(&fsm.ActionSucceeded{Outcome: d.Open[0].Outcome(d.Now)})
	d.Observe(h, well)
	d.Advance()
	d.Record(&fsm.Converged{})
}
