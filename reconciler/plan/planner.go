package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

const (
	firstBackoff = 500 * time.Millisecond
	// A failing action backs off this far.
	lastBackoff = 5 * time.Minute
	// An action that succeeds and is needed again, over and over, backs off this far.
	lastRepeatBackoff = 10 * time.Second
	// After so many failures in a row an action is reported as a block. It is still retried.
	failuresToBlock = 4
	// grace is how long a member may ail before it is reported as a block.
	grace = 30 * time.Second
	// tentativeDelay lets a half-written file be overtaken by the whole.
	tentativeDelay = 5 * time.Second
	// A message names at most so many hosts.
	mostNames = 12
)

// cluster is the host id of what concerns the whole cluster.
var cluster fsm.HostID

// planner holds one decision while the rules make it.
type planner struct {
	*fsm.State
	spec *config.Cluster
	now  time.Time
	plan Plan

	// members and nodes are the hosts whose machine of that kind is of any concern.
	members, nodes []*fsm.Host
	// fleet is nil for a cluster without Kubernetes.
	fleet *render.Wants
	// fetching holds the downloads that are under way or planned.
	fetching []fsm.ReleaseID
	// slots counts the actions that hold one.
	slots int

	// cleared and nodeCleared hold the hosts against whose last sighting nothing speaks, as members and as nodes.
	cleared, nodeCleared map[*fsm.Host]bool
	// blocked holds the hosts that this decision blocks.
	blocked map[fsm.HostID][]reason
	// taken holds the hosts that this decision starts an action about or on.
	taken map[fsm.HostID]bool
	// explained holds the hosts for which it has an action, a wait or a block.
	explained map[fsm.HostID]bool
	// turn describes what has the turn to bear on quorum, if anything does.
	turn                 string
	desired, nodeDesired map[*fsm.Host]fsm.Digests
	// certificateFaults holds what is wrong with each node's, once a rule has asked.
	certificateFaults map[*fsm.Host]string
	// disrupting holds the nodes that an action, open or planned, may take out of service.
	disrupting map[*fsm.Host]bool
	// disrupted lists the same hosts.
	disrupted   []*fsm.Host
	workerCount *workerCount
	// sparedByEtcd holds the hosts that are to be drained and would pass etcd's gate.
	sparedByEtcd map[*fsm.Host]bool
	// controlPlanes are the nodes that have one or are to have one.
	controlPlanes []*fsm.Host
	// backupTimer is what that part should hold, once a rule has asked.
	backupTimer *fsm.Digest
	// tasks and agendas are made when a rule first asks.
	tasks   []*render.Task
	agendas map[config.Point]*agenda
	// taskable holds the hosts that tasks may run on, and heldForTasks those on which nothing is installed before some have.
	taskable, heldForTasks map[*fsm.Host]bool
}

func newPlanner(s *fsm.State, fleet *render.Wants, now time.Time) *planner {
	p := &planner{
		State: s, spec: s.Spec(), now: now, fleet: fleet, slots: s.SlotsInUse(),
		cleared:   map[*fsm.Host]bool{},
		taken:     map[fsm.HostID]bool{},
		explained: map[fsm.HostID]bool{},
		desired:   map[*fsm.Host]fsm.Digests{},
		blocked:   map[fsm.HostID][]reason{},

		nodeCleared:       make(map[*fsm.Host]bool, len(s.Hosts)),
		nodeDesired:       make(map[*fsm.Host]fsm.Digests, len(s.Hosts)),
		certificateFaults: make(map[*fsm.Host]string, len(s.Hosts)),
		sparedByEtcd:      map[*fsm.Host]bool{},
		disrupting:        map[*fsm.Host]bool{},

		agendas:      map[config.Point]*agenda{},
		taskable:     map[*fsm.Host]bool{},
		heldForTasks: map[*fsm.Host]bool{},
	}
	p.members, p.nodes = filter(s.Hosts, s.HasMember), filter(s.Hosts, (*fsm.Host).HasNode)
	p.controlPlanes = filter(p.nodes, func(h *fsm.Host) bool { return h.WantsControlPlane() || h.HasControlPlane() })
	for _, open := range s.Open {
		p.claimTurn(open.Action)
		if open.Verb == fsm.Fetch {
			p.fetching = append(p.fetching, open.Release)
		}
	}
	return p
}

// claimTurn notes what an action keeps others from doing meanwhile.
func (p *planner) claimTurn(action fsm.Action) {
	// Such a task is the first step of a drain, which the gate has admitted.
	drains := action.Task != nil && action.Task.At == config.BeforeDrain
	if action.Verb.TakesTurn() || drains && p.voter(p.Host(action.Host)) {
		p.turn = describe(action)
	}
	if drains || slices.Contains([]fsm.Verb{fsm.RestartNode, fsm.Evict, fsm.Demote, fsm.DeleteNode, fsm.Drain, fsm.Reboot}, action.Verb) {
		if h := p.Host(action.Host); !p.disrupting[h] {
			p.disrupting[h], p.disrupted = true, append(p.disrupted, h)
		}
	}
}

// isOpen reports whether an action of the kind is open or planned.
func (p *planner) isOpen(verb fsm.Verb) bool {
	return slices.ContainsFunc(p.Open, func(open fsm.OpenAction) bool { return open.Verb == verb }) ||
		slices.ContainsFunc(p.plan.Actions, func(action fsm.Action) bool { return action.Verb == verb })
}

func describe(action fsm.Action) string {
	return strings.TrimSpace(string(action.Verb) + " " + action.Host.Name)
}

// idle reports whether the host has no action, open or planned.
func (p *planner) idle(h *fsm.Host) bool { return h.Busy == 0 && !p.taken[h.ID] }

// ready reports whether an action may be planned on the host's sighting.
func (p *planner) ready(h *fsm.Host) bool { return p.cleared[h] && h.Known() && p.idle(h) }

// where returns the members that meet the condition.
func (p *planner) where(condition func(*fsm.Host) bool) []*fsm.Host {
	return filter(p.members, condition)
}

func filter[T any](among []T, condition func(T) bool) []T {
	var chosen []T
	for _, one := range among {
		if condition(one) {
			chosen = append(chosen, one)
		}
	}
	return chosen
}

func (p *planner) wanted() []*fsm.Host {
	return p.where(func(h *fsm.Host) bool { return h.Member.Wanted })
}

// kept reports whether the host is to be kept in working order. One that the
// file has dropped still is while the wanted hosts are no quorum without it.
func (p *planner) kept(h *fsm.Host) bool {
	if !h.MemberDeparting() {
		return true
	}
	staying := p.where(func(other *fsm.Host) bool { return other.Member.Wanted && p.live(other) })
	return p.InCluster(h) && len(staying) < fsm.Quorum(p.voters())
}

// start plans an action, unless it must back off, the cluster is paused or every slot is in use.
func (p *planner) start(action fsm.Action) {
	if p.backsOff(action) {
		return
	}
	p.claimTurn(action)
	switch {
	case p.Paused && action.Verb != fsm.Backup && p.Adopter == nil:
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

// ownAffair reports whether an action takes nothing out of service, and rests on no other worker.
func (p *planner) ownAffair(action fsm.Action) bool {
	switch action.Verb {
	case fsm.Alias, fsm.CertifyNode, fsm.InstallNode, fsm.Pull, fsm.JoinNode, fsm.StartNode, fsm.Label, fsm.Route:
	case fsm.RunTask, fsm.SkipTask:
		task := p.tasks[slices.IndexFunc(p.tasks, func(task *render.Task) bool { return task.Name == action.Task.Name })]
		if task.RunOnce || len(task.Serial) > 0 || action.Task.At == config.BeforeDrain {
			return false
		}
	default:
		return false
	}
	return p.PlainWorker(p.Host(action.Host))
}

func (p *planner) backsOff(action fsm.Action) bool {
	attempt := p.AttemptAt(action)
	var delay time.Duration
	switch {
	case attempt.Last != nil:
		delay = doubled(firstBackoff, attempt.Failures-1, lastBackoff)
	case attempt.Tries > 2 && action.Verb != fsm.Backup:
		delay = doubled(firstBackoff, attempt.Tries-3, lastRepeatBackoff)
	}
	// A task has its own count of tries.
	if isFailing(attempt) && action.Verb != fsm.RunTask {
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
		fix = "mend the cause (reckon events --type action.failed has the host's output)"
	}
	why := reasonActionFailing
	if action.Verb == fsm.Backup {
		why, fix = reasonBackupFailing, "mend that"
	}
	what := string(action.Verb)
	if action.Addon != nil {
		what, fix = what+" "+action.Addon.Name, "edit the addon, or mend the cause"
	}
	p.block(action.Host, why, fmt.Sprintf("%s fails: %s", what, failure.Error), fix+"; then: reckon retry")
}

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 20), limit)
}

// before reports whether the moment is still to come, and if so asks to be woken then.
func (p *planner) before(moment time.Time) bool {
	if !p.now.Before(moment) {
		return false
	}
	if p.plan.Wake.IsZero() || moment.Before(p.plan.Wake) {
		p.plan.Wake = moment
	}
	return true
}

// tentative reports whether the revision is too fresh to take anything away on its word.
func (p *planner) tentative(h *fsm.Host) bool {
	if p.Revision.Tentative && p.Phase == fsm.Kept && p.before(p.Revision.Since.Add(tentativeDelay)) {
		p.wait(h.ID, "the file to stay as it is for a moment")
		return true
	}
	return false
}

// wait records a wait that ends in bounded time.
func (p *planner) wait(host fsm.HostID, why string) {
	p.plan.Waits = append(p.plan.Waits, Wait{host, why, true})
	p.explained[host] = true
}

// queue records a wait for something that has its own action, wait or block.
func (p *planner) queue(host fsm.HostID, why string) {
	p.plan.Waits = append(p.plan.Waits, Wait{host, why, false})
	p.explained[host] = true
}

func (p *planner) block(host fsm.HostID, why reason, message, fix string) {
	if !slices.Contains(p.blocked[host], why) {
		p.blocked[host] = append(p.blocked[host], why)
		p.plan.Blocks = append(p.plan.Blocks, fsm.Block{Host: host, Block: events.Block{Reason: string(why), Message: message, Fix: fix}})
	}
	p.explained[host] = true
}

// watch records a wait for the host to change by itself.
func (p *planner) watch(h *fsm.Host, why string) {
	p.wait(h.ID, why)
	p.plan.Watch = append(p.plan.Watch, h.ID)
}

func names(hosts []*fsm.Host) string {
	var list []string
	for _, h := range hosts[:min(len(hosts), mostNames)] {
		list = append(list, h.ID.Name)
	}
	if len(hosts) > mostNames {
		list = append(list, fmt.Sprintf("and %d more", len(hosts)-mostNames))
	}
	return strings.Join(list, ", ")
}

func ids(hosts []*fsm.Host) []fsm.HostID {
	var list []fsm.HostID
	for _, h := range hosts {
		list = append(list, h.ID)
	}
	return list
}

func join[T ~string](words []T) string {
	var list []string
	for _, word := range words {
		list = append(list, string(word))
	}
	return strings.Join(list, ", ")
}

// firstIf orders what meets a condition before what does not.
func firstIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
