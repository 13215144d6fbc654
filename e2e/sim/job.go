package sim

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// job is the daemon's side of an action: the live gate, and the commands that it sends.
type job struct {
	*sim
	reconciler.Order
	// from is the daemon that drives it.
	from *daemon
	task *task
	ctx  context.Context
	// subject is the machine that the action is about, and runner the one that its commands run on.
	subject, runner *machine
	// gated is when the job last began to check its gate.
	gated time.Time
	// reportedSize is the size of the data, as a member last told the gate.
	reportedSize int64
	// observations and served are copies of sim.observed and ledger.served, taken as the action began.
	observations map[fsm.HostID]observedHost
	served       map[fsm.HostID]bool
	// yield is what the action produces, if it succeeds.
	yield fsm.Yield
	// answer ends the daemon's call. Only the first answer counts, and a command may outlive it.
	answer   func(fsm.Yield, error)
	answered bool
}

func (j *job) finish(err error) {
	if !j.answered {
		j.answered = true
		j.answer(j.yield, err)
	}
}

// hangUp ends the call without knowing what becomes of the command.
func (j *job) hangUp() {
	j.finish(&reconciler.Fault{Err: errors.New("the connection was lost"), Unsettled: true})
}

// orphaned reports whether the daemon has stopped driving the job.
func (j *job) orphaned() bool { return j.answered || j.from.frozen() || j.ctx.Err() != nil }

func (j *job) do() {
	j.gated = time.Now()
	j.after(j.Timeout()-time.Millisecond, j.hangUp)
	if j.Host != (fsm.HostID{}) {
		j.subject, j.runner = j.machineAt(j.Host.Address), j.machineAt(j.Runner().Address)
		j.observations, j.served = maps.Clone(j.observed), maps.Clone(j.ledger.served)
	} else if j.task.sleep(j.latency()); j.Verb != fsm.CommitRestore && j.Verb != fsm.FinishRun && j.chance(j.faultRates.failedCommand) {
		j.finish(errors.New("it failed by chance"))
		return
	}
	j.finish(models[j.Verb](j))
}
