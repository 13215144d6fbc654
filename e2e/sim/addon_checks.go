package sim

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

const (
	// An addon is applied only after what it needs has been, and has been seen ready. It is removed before that is.
	needsFirst rule = "needs-first"
	// Nothing is pruned that the file holds, and nothing precious without an approval under the revision in force.
	prunedRightly rule = "pruned-rightly"
)

// enterOfAddons reads an event before the rest of the ledger does.
func (s *sim) enterOfAddons(event events.Event) {
	switch event.Type {
	case events.RevisionAccepted:
		s.ledger.givenUpObjects = nil
	case events.AddonApproved:
		s.ledger.givenUpObjects = decode[fsm.PruneApproved](event.Data).Objects
	case events.ActionStarted:
		if action, k := decode[fsm.Action](event.Data), s.currentKube(); action.Addon != nil && k != nil {
			s.checkAddonIntent(*action, k)
		}
	}
}

func (s *sim) checkAddonIntent(action fsm.Action, k *kube) {
	spec, order := s.ledger.spec, action.Addon
	for _, object := range order.Approved {
		if !slices.Contains(s.ledger.givenUpObjects, object) {
			s.violate(prunedRightly, "%s is to be pruned, and nobody has approved that", object)
		}
	}
	addon, wanted := addonNamed(spec, order.Name)
	for _, name := range addon.Needs {
		need, _ := addonNamed(spec, name)
		if r := k.addons.records[name]; action.Verb == fsm.ApplyAddon && (!r.opened || !slices.Equal(r.objects, objectsOf(spec, need))) {
			s.violate(needsFirst, "the addon %s is to be applied before %s is ready", order.Name, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(k.addons.records)) {
		if r := k.addons.records[name]; !wanted && len(k.addons.records[order.Name].objects) > 0 && len(r.objects) > 0 && slices.Contains(r.needs, order.Name) {
			s.violate(needsFirst, "the addon %s is to be removed before %s, which needs it", order.Name, name)
		}
	}
}

func holdsObject(spec *config.Cluster, object string) bool {
	return slices.ContainsFunc(spec.Addons, func(addon config.Addon) bool { return slices.Contains(objectsOf(spec, addon), object) })
}

func (j *job) checkPruning(object string) {
	if holdsObject(j.Spec, object) {
		j.violate(prunedRightly, "%s is pruned, though the file holds it", object)
	}
}

// judgeAddons confirms convergence: the objects are those of the file, and every gate is open.
func (s *sim) judgeAddons() error {
	spec, k := s.ledger.spec, s.currentKube()
	if k == nil {
		return nil
	}
	for _, addon := range spec.Addons {
		if !k.gateOpen(addon) || slices.ContainsFunc(objectsOf(spec, addon), func(object string) bool { return k.addons.owners[object] == "" }) {
			return fmt.Errorf("it claims to have converged, and the addon %s is not whole and ready", addon.Name)
		}
	}
	for _, object := range slices.Sorted(maps.Keys(k.addons.owners)) {
		if !holdsObject(spec, object) {
			return fmt.Errorf("it claims to have converged, and %s is left", object)
		}
	}
	return nil
}

// confirmsOfAddons reports whether a block is true of the model's addons.
func (s *sim) confirmsOfAddons(block plan.BlockReport) bool {
	spec, k := s.ledger.spec, s.currentKube()
	switch {
	case k == nil:
		return false
	case block.Reason == "AddonNotReady":
		return slices.ContainsFunc(spec.Addons, func(addon config.Addon) bool { return !k.gateOpen(addon) })
	case block.Reason == "PruneHeld" && !slices.ContainsFunc(s.machines, func(m *machine) bool { return s.servesFor(m, k) && s.visible(m) }):
		// Reckon cannot learn that the object is gone.
		return true
	}
	return block.Reason == "PruneHeld" &&
		slices.ContainsFunc(slices.Collect(maps.Keys(k.addons.owners)), func(object string) bool { return precious(object) && !holdsObject(spec, object) })
}
