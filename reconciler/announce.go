package reconciler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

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
