package reconciler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

// announce records where a decision differs from the last in what it blocks,
// and in whether the cluster has converged. Until every host has been
// observed, a decision says too little to take anything back.
func announce(d *fsm.Draft, decision plan.Plan, recent relapses, told retellings) {
	confirmed, converged := d.Confirmed(), decision.Converged(d.State)
	work := slices.DeleteFunc(slices.Clone(decision.Actions), func(action fsm.Action) bool { return action.Verb.Routine() && !d.Alarmed(fsm.NoSpace) })
	if d.Converged != 0 {
		switch {
		case d.Converged != d.Revision.Number:
			d.Record(&fsm.Diverged{Reason: fmt.Sprintf("revision %d is new", d.Revision.Number)})
		case len(work) > 0:
			action := work[0]
			d.Record(&fsm.Diverged{Reason: cmp.Or(action.Host.Name, d.Cluster) + ": " + action.Why})
		case len(decision.Blocks) > 0:
			block := decision.Blocks[0]
			d.Record(&fsm.Diverged{Reason: cmp.Or(block.Host.Name, d.Cluster) + ": " + block.Message})
		case len(decision.Waits) > 0 && d.Settled() && (d.Etcd.Known() || !slices.ContainsFunc(d.Hosts, d.Serving)):
			wait := decision.Waits[0]
			d.Record(&fsm.Diverged{Reason: cmp.Or(wait.Host.Name, d.Cluster) + ": waiting for " + wait.Why})
		}
	}
	if recent.forget(d.Now); converged {
		clear(recent)
	}
	for _, block := range slices.Clone(d.Blocks) {
		if confirmed && decision.Lifts(d.State, block) && !recent.holds(block, d.Now) {
			block.Message, block.Fix = "", ""
			maps.DeleteFunc(told, func(earlier fsm.Block, _ bool) bool { return block.Same(earlier) })
			d.Record(&fsm.Unblocked{Block: block})
		}
	}
	for _, block := range decision.Blocks {
		if recent.present(block); decision.Raises(d.State, block) && !told.repeats(d.State, block) {
			d.Record(&fsm.Blocked{Block: block})
		}
	}
	if converged && d.Converged == 0 {
		d.Record(&fsm.Converged{})
	}
}

// relapseTime is how soon a block must come back to count as a relapse, and how long its cause must then stay away.
const relapseTime = time.Minute

// relapses makes one steady block of a fault that comes and goes. It holds the blocks that have lately been lifted, or have come back.
type relapses map[blockKey]relapse

type blockKey struct {
	host   fsm.HostID
	reason string
}

type relapse struct {
	// gone is since when the cause has been, or zero. back says that the block stands again.
	gone time.Time
	back bool
}

// present notes that the cause of a block is there.
func (r relapses) present(block fsm.Block) {
	key := blockKey{block.Host, block.Reason}
	if _, known := r[key]; known {
		r[key] = relapse{back: true}
	}
}

// holds notes that the cause of a block is gone, and reports whether the block stands for a while yet.
func (r relapses) holds(block fsm.Block, now time.Time) bool {
	key := blockKey{block.Host, block.Reason}
	was := r[key]
	switch {
	case !was.back && plan.MayRelapse(block):
		r[key] = relapse{gone: now}
	case was.back && was.gone.IsZero():
		r[key] = relapse{gone: now, back: true}
	case was.back && now.Sub(was.gone) >= relapseTime:
		r[key] = relapse{gone: now}
	}
	return r[key].back
}

// forget drops the blocks that have stayed lifted.
func (r relapses) forget(now time.Time) {
	maps.DeleteFunc(r, func(_ blockKey, was relapse) bool { return !was.back && now.Sub(was.gone) >= relapseTime })
}

// due returns when the next of the blocks that are held is to be lifted, or zero.
func (r relapses) due(now time.Time) (first time.Time) {
	for _, was := range r {
		if was.back && now.Sub(was.gone) < relapseTime {
			first = plan.Earliest(first, was.gone.Add(relapseTime))
		}
	}
	return first
}

// retellings holds the messages that the blocks which stand have had.
type retellings map[fsm.Block]bool

// repeats notes a message, and reports whether it only takes turns with the one that stands.
func (r retellings) repeats(s *fsm.State, block fsm.Block) bool {
	if !plan.OneOfSeveral(block) {
		return false
	}
	known := r[block]
	r[block] = true
	return known && slices.ContainsFunc(s.Blocks, block.Same)
}
