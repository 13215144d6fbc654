package plan

import (
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// decision is the plan while the rules write it. Only a rule, and what it hands the decision to, can do so.
type decision struct {
	view *view
	plan Plan
	// slots counts the actions that hold one.
	slots int
	// fetching holds the downloads that are under way or planned.
	fetching []fsm.ReleaseID
	// taken holds the hosts that a rule has chosen an action about or on.
	taken map[fsm.HostID]bool
	// explained holds the hosts that have an action, a wait or a block.
	explained map[fsm.HostID]bool
	// blocked holds the reasons of each host's blocks.
	blocked map[fsm.HostID][]reason

	// step is the roll that a rule is planning a host's next step of, if any.
	step rollStep

	etcd   etcdWork
	nodes  nodeWork
	tasks  taskWork
	upkeep upkeepWork
}

func newDecision(s *fsm.State, fleet *render.Wants, now time.Time) *decision {
	d := &decision{
		slots:     s.SlotsInUse(),
		taken:     map[fsm.HostID]bool{},
		explained: map[fsm.HostID]bool{},
		blocked:   map[fsm.HostID][]reason{},
		etcd:      etcdWork{canSpare: map[*fsm.Host]bool{}},
		nodes:     nodeWork{disrupting: map[*fsm.Host]bool{}, trials: map[fsm.Service][]*fsm.Host{}},
		tasks:     taskWork{handled: map[*fsm.Host]bool{}, runners: map[taskKey]*fsm.Host{}, firsts: map[taskKey]*fsm.Host{}},
	}
	d.view = newView(s, fleet, now, d)
	for _, open := range s.Open {
		d.reserve(open.Action)
		if open.Verb == fsm.Fetch {
			d.fetching = append(d.fetching, open.Release)
		}
	}
	return d
}

func (d *decision) follow(rules []rule) {
	for _, rule := range rules {
		rule(d.view, d)
	}
}

// record adds an obstacle, if there is one, to the plan. A host has at most one block for each reason.
func (d *decision) record(o *obstacle) {
	if o == nil {
		return
	}
	for _, wait := range o.waits {
		d.plan.Waits, d.explained[wait.Host] = append(d.plan.Waits, wait), true
	}
	for _, block := range o.blocks {
		if why := reason(block.Reason); !slices.Contains(d.blocked[block.Host], why) {
			d.plan.Blocks, d.blocked[block.Host] = append(d.plan.Blocks, block), append(d.blocked[block.Host], why)
		}
		d.explained[block.Host] = true
	}
	d.plan.Watch = append(d.plan.Watch, o.watch...)
	d.wakeAt(o.deadline)
}

// stoppedBy records the answer of a check, and reports whether that is an obstacle.
func (d *decision) stoppedBy(o *obstacle) bool {
	d.record(o)
	return o != nil
}

func (d *decision) wait(host fsm.HostID, why string) { d.record(waiting(host, why)) }

func (d *decision) waitBehind(host fsm.HostID, why string) { d.record(waitingBehind(host, why)) }

func (d *decision) watch(h *fsm.Host, why string) { d.record(watching(h, why)) }

func (d *decision) block(host fsm.HostID, why reason, message, fix string) {
	d.record(blocked(host, why, message, fix))
}

// wakeAt asks for a new decision at a moment, unless that has passed.
func (d *decision) wakeAt(moment time.Time) {
	if d.view.before(moment) {
		d.plan.Wake = Earliest(d.plan.Wake, moment)
	}
}

func (d *decision) hasPlanned(match func(fsm.Action) bool) bool {
	return slices.ContainsFunc(d.plan.Actions, match)
}

func (d *decision) hasBoundedWait() bool { return d.plan.HasBoundedWait() }

func (d *decision) isTaken(host fsm.HostID) bool { return d.taken[host] }

func (d *decision) isBlocked(host fsm.HostID) bool { return len(d.blocked[host]) > 0 }
