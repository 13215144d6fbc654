package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// claimTurn notes what an action keeps others from doing meanwhile.
func (p *planner) claimTurn(action fsm.Action) {
	// A task before a drain is the first step of that, whatever it does itself.
	disturbs := action.Task != nil && (action.Task.Gated || action.Task.At == config.BeforeDrain || action.Gate != nil || len(action.Standbys) > 0)
	if action.Verb.TakesTurn() || disturbs && p.HasVote(p.Host(action.Host)) {
		p.turn = describe(action)
	}
	if disturbs || action.Verb.TakesNodeDown() {
		if h := p.Host(action.Host); !p.disrupting[h] {
			p.disrupting[h], p.disrupted = true, append(p.disrupted, h)
		}
	}
}

// start plans an action, unless it must back off, the cluster is paused or every slot is in use.
func (p *planner) start(action fsm.Action) {
	if p.backsOff(action) {
		return
	}
	p.claimTurn(action)
	switch {
	case p.Paused && !action.Verb.RunsWhilePaused() && p.Adopter == nil:
		p.block(cluster, reasonPaused, "there is work to do, and the cluster is paused", "reckon resume")
		p.queue(action.Host, "the pause to end, before "+string(action.Verb))
	case !action.Verb.HoldsSlot():
		p.plan.Actions = append(p.plan.Actions, action)
	case p.slots >= p.spec.Policy.Concurrency:
		p.wait(action.Host, "a free slot for "+string(action.Verb))
		if p.plan.More = p.plan.More || !p.ownAffair(action); !p.plan.More {
			p.plan.Queue = append(p.plan.Queue, action)
		}
	default:
		p.plan.Actions = append(p.plan.Actions, action)
		p.slots++
	}
	// A host that waits for a slot is not given to a rule of lower priority.
	p.taken[action.Host], p.taken[action.Runner()], p.explained[action.Host] = true, true, true
}

// ownAffair reports whether an action takes nothing out of service, and needs no fresh news of another worker.
// Routes may then be one round old, which the next round repairs.
func (p *planner) ownAffair(action fsm.Action) bool {
	if action.Task != nil {
		task := p.tasks[slices.IndexFunc(p.tasks, func(task *render.Task) bool { return task.Name == action.Task.Name })]
		if action.Task.Gated || task.RunOnce || len(task.Serial) > 0 || action.Task.At == config.BeforeDrain {
			return false
		}
	}
	return action.Verb.Queueable() && p.PlainWorker(p.Host(action.Host))
}

func (p *planner) backsOff(action fsm.Action) bool {
	// A task has its own count of tries, which those that the live gate has refused do not use up.
	attempt, ownCount := p.AttemptAt(action), action.Verb == fsm.RunTask
	if refusals := p.Refusals(action); refusals.Last != nil {
		attempt, ownCount = refusals, false
	}
	var delay time.Duration
	switch {
	case attempt.Last != nil && action.Verb == fsm.Evict:
		// A node is out of service meanwhile, and an admission webhook may be back at any moment.
		delay = doubled(firstBackoff, attempt.Failures-1, grace)
	case attempt.Last != nil:
		delay = doubled(firstBackoff, attempt.Failures-1, lastBackoff)
	case attempt.Tries > 2 && !action.Verb.Recurs():
		delay = doubled(firstBackoff, attempt.Tries-3, lastRepeatBackoff)
	}
	if isFailing(attempt) && !ownCount {
		p.blockOnFailure(action, attempt.Last)
		return p.before(attempt.Ended.Add(delay))
	}
	if !p.before(attempt.Ended.Add(delay)) {
		return false
	}
	p.wait(action.Host, "another try at "+string(action.Verb))
	p.claimTurn(action)
	return true
}

// failing reports whether an action has failed so often or so plainly that a person must look.
func (p *planner) failing(host fsm.HostID, verb fsm.Verb) bool {
	return isFailing(p.Attempt(host, verb))
}

func isFailing(attempt fsm.Attempt) bool {
	return attempt.Last != nil && (attempt.Failures >= failuresToBlock || attempt.Last.Fix != "")
}

func (p *planner) blockOnFailure(action fsm.Action, failure *fsm.ActionFailed) {
	fix := failure.Fix
	if fix == "" {
		fix = "reckon events --type action.failed has the host's whole output; it is tried again by itself"
	}
	if failure.Fix == "" && action.Verb.StartsEtcd() {
		fix = "if an edit caused it, revert that; on " + action.Host.Name + ", journalctl -u etcd -n 100 says more"
	}
	why := reasonActionFailing
	if action.Verb == fsm.Backup {
		why, fix = reasonBackupFailing, "make room in the destination, or correct etcd.backup in the file"
		if p.upgradeWaits {
			fix += "; the upgrade of Kubernetes waits for a backup, unless etcd.backup is false"
		}
	}
	what := string(action.Verb)
	if action.Addon != nil {
		what, fix = what+" "+action.Addon.Name, "correct the addon in the file, or if the error names a hand edit, undo that with kubectl edit"
	}
	p.block(action.Host, why, fmt.Sprintf("%s fails: %s", what, failure.Error), fix+"; to try again at once: reckon retry")
}

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 20), limit)
}
