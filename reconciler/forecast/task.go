package forecast

import (
	"maps"
	"slices"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// succeedAtTask takes a task to print nothing.
func (f forecast) succeedAtTask(h *fsm.Host, action fsm.Action) {
	order := action.Task
	receipt := fsm.Receipt{TaskResult: fsm.TaskResult{Outcome: events.OutcomeSucceeded}}
	if order.Skip != nil {
		receipt = *order.Skip
	} else if order.Repairs {
		receipt = h.Observation.Receipts[order.Name]
	}
	receipt.Content, receipt.Log, receipt.Sequence = order.Content, f.LogID, f.Sequence
	f.change(h, func(seen *fsm.Observation) {
		if seen.Claim == nil {
			f.claim(seen, order.Claims == events.KindMember, order.Claims == events.KindNode)
		}
		receipts := map[string]fsm.Receipt{}
		maps.Copy(receipts, seen.Receipts)
		receipts[order.Name] = receipt
		seen.Receipts, seen.FailedChecks = receipts, slices.DeleteFunc(slices.Clone(seen.FailedChecks), func(name string) bool { return name == order.Name })
	})
}

// succeedAtAddon takes an addon's gates to open.
func (f forecast) succeedAtAddon(action fsm.Action) {
	system, order := *f.Kubernetes.System, action.Addon
	system.Addons = map[string]fsm.AddonObservation{}
	maps.Copy(system.Addons, f.Kubernetes.System.Addons)
	seen := system.Addons[order.Name]
	seen.Precious = slices.DeleteFunc(slices.Clone(seen.Precious), func(object string) bool { return slices.Contains(order.Approved, object) })
	if action.Verb == fsm.ApplyAddon {
		f.appliedAddon = true
		seen = fsm.AddonObservation{Recorded: true, Installed: true, Content: order.Content, Compared: true, Leftovers: seen.Leftovers, Precious: seen.Precious}
	} else if seen.Leftovers = false; order.Remove {
		seen = fsm.AddonObservation{Recorded: len(seen.Precious) > 0, Precious: seen.Precious}
	}
	system.Addons[order.Name] = seen
	f.ObserveSystem(f.Host(action.Through[0]), f.Sequence, system)
}

// openNetwork lets the nodes that lack only a pod network be Ready, once an addon has been applied.
func (f forecast) openNetwork() {
	for _, h := range f.Hosts {
		if object := h.NodeSeen().Object; object != nil && object.NoNetwork && f.appliedAddon {
			f.changeNode(h, func(seen *fsm.Observation) { seen.Node.Object.Ready, seen.Node.Object.NoNetwork = true, false })
		}
	}
}
