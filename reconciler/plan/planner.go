package plan

import (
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

	// cleared and nodeCleared hold the hosts against whose last observation nothing speaks, as members and as nodes.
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
	nodeRoll    *nodeRoll
	// sparedByEtcd holds the hosts that are to be drained and would pass etcd's gate.
	sparedByEtcd map[*fsm.Host]bool
	// controlPlanes are the nodes that have one or are to have one.
	controlPlanes []*fsm.Host
	// backupTimer is what that part should hold, once a rule has asked.
	backupTimer *fsm.Digest
	// upgradeWaits says that a control plane is held back until there is a backup.
	upgradeWaits bool
	// tasks and agendas are made when a rule first asks.
	tasks   []*render.Task
	agendas map[config.Point]*agenda
	// taskable holds the hosts that tasks may run on, and heldForTasks those on which nothing is installed before some have.
	taskable, heldForTasks map[*fsm.Host]bool
	// tasked holds those whose next task has been planned, or explained.
	tasked map[*fsm.Host]bool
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
		tasked:       map[*fsm.Host]bool{},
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

// ready reports whether an action may be planned on the host's observation.
func (p *planner) ready(h *fsm.Host) bool { return p.cleared[h] && h.Known() && p.idle(h) }

// where returns the members that meet the condition.
func (p *planner) where(condition func(*fsm.Host) bool) []*fsm.Host {
	return filter(p.members, condition)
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
	staying := p.where(func(other *fsm.Host) bool { return other.Member.Wanted && p.Live(other) })
	return p.InCluster(h) && len(staying) < fsm.Quorum(p.Voters())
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
