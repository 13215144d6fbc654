package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

const (
	firstBackoff = 500 * time.Millisecond
	// A failing action backs off this far.
	maxBackoff = 5 * time.Minute
	// An action that succeeds and is needed again, over and over, backs off this far.
	maxRepeatBackoff = 10 * time.Second
	// After so many failures in a row an action is reported as a block. It is still retried.
	failuresToBlock = 4
)

// reserve notes what an action keeps others from doing meanwhile.
func (d *decision) reserve(action fsm.Action) {
	v := d.view
	// A task before a drain is the first step of that, whatever it does itself.
	disturbs := action.Task != nil && (action.Task.Gated || action.Task.At == config.BeforeDrain || action.Gate != nil || len(action.Standbys) > 0)
	if action.Verb.TakesTurn() || disturbs && v.HasVote(v.Host(action.Host)) {
		d.etcd.turn = strings.TrimSpace(string(action.Verb) + " " + action.Host.Name)
	}
	if disturbs || action.Verb.TakesNodeDown() {
		d.nodes.disrupt(v.Host(action.Host))
	}
}

// start plans an action, unless it must back off, the cluster is paused or every slot is in use.
func (d *decision) start(action fsm.Action) {
	v := d.view
	if action = d.step.mark(v, action); d.backsOff(action) {
		return
	}
	d.reserve(action)
	switch {
	case v.Paused && !action.Verb.RunsWhilePaused() && v.Adopter == nil:
		d.block(cluster, reasonPaused, "there is work to do, and the cluster is paused", "reckon resume")
		d.waitBehind(action.Host, "the pause to end, before "+string(action.Verb))
	case !action.Verb.HoldsSlot():
		d.plan.Actions = append(d.plan.Actions, action)
	case d.slots >= v.spec.Policy.Concurrency:
		d.wait(action.Host, "a free slot for "+string(action.Verb))
		if d.plan.More = d.plan.More || !v.isLocalToWorker(action); !d.plan.More {
			d.plan.Queue = append(d.plan.Queue, action)
		}
	default:
		d.plan.Actions = append(d.plan.Actions, action)
		d.slots++
	}
	// A host that waits for a slot is not given to a rule of lower priority.
	d.taken[action.Host], d.taken[action.Runner()], d.explained[action.Host] = true, true, true
}

// isLocalToWorker reports whether an action takes nothing out of service, and needs no fresh observation of another worker.
// Routes may then be one round old, which the next round repairs.
func (v *view) isLocalToWorker(action fsm.Action) bool {
	if action.Task != nil {
		task := v.taskMemo.tasks[slices.IndexFunc(v.taskMemo.tasks, func(task *render.Task) bool { return task.Name == action.Task.Name })]
		if action.Task.Gated || task.RunOnce || len(task.Serial) > 0 || action.Task.At == config.BeforeDrain {
			return false
		}
	}
	return action.Verb.Queueable() && v.PlainWorker(v.Host(action.Host))
}

// backsOff records the wait or the block of an action that has been tried lately, and reports whether its next try is still to come.
func (d *decision) backsOff(action fsm.Action) bool {
	v := d.view
	// A task has its own count of tries, which those that the live gate has refused do not use up.
	attempt, ownCount := v.AttemptAt(action), action.Verb == fsm.RunTask
	if refusals := v.Refusals(action); refusals.Last != nil {
		attempt, ownCount = refusals, false
	}
	var delay time.Duration
	switch {
	case attempt.Last != nil && action.Verb == fsm.Evict:
		// A node is out of service meanwhile, and an admission webhook may be back at any moment.
		delay = exponentialDelay(firstBackoff, attempt.Failures-1, gracePeriod)
	case attempt.Last != nil:
		delay = exponentialDelay(firstBackoff, attempt.Failures-1, maxBackoff)
	case attempt.Tries > 2 && !action.Verb.Recurs():
		delay = exponentialDelay(firstBackoff, attempt.Tries-3, maxRepeatBackoff)
	}
	retry := attempt.Ended.Add(delay)
	d.wakeAt(retry)
	switch {
	case isFailing(attempt) && !ownCount:
		d.record(actionFailing(action, attempt.Last, d.upkeep.upgradeWaits))
	case v.before(retry):
		d.wait(action.Host, "another try at "+string(action.Verb))
		d.reserve(action)
	}
	return v.before(retry)
}

func actionFailing(action fsm.Action, failure *fsm.ActionFailed, upgradeWaits bool) *obstacle {
	fix := failure.Fix
	if fix == "" {
		fix = "reckon events --type action.failed has the whole error; it is tried again by itself"
	}
	if failure.Fix == "" && action.Verb.StartsEtcd() {
		fix = "if an edit caused it, revert that; on " + action.Host.Name + ", journalctl -u etcd -n 100 says more"
	}
	if action.Verb == fsm.InstallPackages {
		fix = "give " + action.Host.Name + " a package source that it can reach, and see that this works there: " + installCommand(action.Packages)
	}
	why := reasonActionFailing
	if action.Verb == fsm.Backup {
		why, fix = reasonBackupFailing, "make room in the destination, or correct etcd.backup in the file"
		if upgradeWaits {
			fix += "; the upgrade of Kubernetes waits for a backup, unless etcd.backup is false"
		}
	}
	what := string(action.Verb)
	if action.Addon != nil {
		what, fix = what+" "+action.Addon.Name, "correct the addon in the file, or if the error names a hand edit, undo that with kubectl edit"
	}
	return blocked(action.Host, why, fmt.Sprintf("%s fails: %s", what, failure.Error), fix+"; to try again at once: reckon retry")
}

func exponentialDelay(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 20), limit)
}
