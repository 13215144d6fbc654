package forecast

import (
	"maps"
	"slices"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// taskOutcome takes a task to print nothing.
func (step) taskOutcome() fsm.Yield {
	return fsm.Yield{Task: &events.Task{Outcome: events.OutcomeSucceeded}}
}

func (s step) leaveReceipt(seen *fsm.Observation) {
	order := s.action.Task
	receipt := fsm.Receipt{TaskResult: fsm.TaskResult{Outcome: events.OutcomeSucceeded}}
	if order.Skip != nil {
		receipt = *order.Skip
	} else if order.Repairs {
		receipt = seen.Receipts[order.Name]
	}
	receipt.Content, receipt.Log, receipt.Sequence = order.Content, s.LogID, s.Sequence
	if seen.Claim == nil {
		s.claim(seen, order.Claims == events.KindMember, order.Claims == events.KindNode)
	}
	receipts := map[string]fsm.Receipt{}
	maps.Copy(receipts, seen.Receipts)
	receipts[order.Name] = receipt
	seen.Receipts, seen.FailedChecks = receipts, slices.DeleteFunc(slices.Clone(seen.FailedChecks), func(name string) bool { return name == order.Name })
}

// changeAddon takes an addon's gates to open.
func (s step) changeAddon() {
	system, order := *s.Kubernetes.System, s.action.Addon
	system.Addons = map[string]fsm.AddonObservation{}
	maps.Copy(system.Addons, s.Kubernetes.System.Addons)
	seen := system.Addons[order.Name]
	seen.Protected = slices.DeleteFunc(slices.Clone(seen.Protected), func(object string) bool { return slices.Contains(order.Approved, object) })
	if s.action.Verb == fsm.ApplyAddon {
		s.appliedAddon = true
		seen = fsm.AddonObservation{Recorded: true, Installed: true, Content: order.Content, Compared: true, Leftovers: seen.Leftovers, Protected: seen.Protected}
	} else if seen.Leftovers = false; order.Remove {
		seen = fsm.AddonObservation{Recorded: len(seen.Protected) > 0, Protected: seen.Protected}
	}
	system.Addons[order.Name] = seen
	s.ObserveSystem(s.Host(s.action.Through[0]), s.Sequence, system)
}

// openNetwork lets the nodes that lack only a pod network be Ready, once an addon has been applied.
func (f forecast) openNetwork() {
	for _, h := range f.Hosts {
		if object := h.NodeSeen().Object; object != nil && object.NoNetwork && f.appliedAddon {
			f.changeNode(h, func(seen *fsm.Observation) { seen.Node.Object.Ready, seen.Node.Object.NoNetwork = true, false })
		}
	}
}
