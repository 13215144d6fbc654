package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

const (
	// An addon is applied only after what it needs has been, and has been seen ready. It is removed before that is.
	needsFirst rule = "needs-first"
	// Nothing is pruned that the file holds, and nothing protected without an approval under the revision in force.
	prunedRightly rule = "pruned-rightly"
	// A hook that has failed is not run again until someone asks, or edits its addon.
	hookOnce rule = "hook-once"
	// A release that someone else has installed is not touched without approval.
	releaseKept rule = "release-kept"
)

// enterOfAddons reads an event before the rest of the ledger does.
func (s *sim) enterOfAddons(event events.Event) {
	switch event.Type {
	case events.RevisionAccepted:
		s.ledger.givenUpObjects = nil
	case events.AddonApproved:
		s.ledger.givenUpObjects = decode[fsm.PruneApproved](event.Data).Objects
	case events.ClusterRetried, events.ClusterDestroying:
		s.ledger.failedHook = ""
	case events.ActionFailed:
		if decode[fsm.ActionFailed](event.Data).Error == hookFailure {
			s.ledger.failedHook = s.ledger.baseContent
		}
	case events.ActionStarted:
		if action, k := decode[fsm.Action](event.Data), s.currentKube(); action.Addon != nil && k != nil {
			if action.Addon.Name == "base" {
				if action.Addon.Content != "" && action.Addon.Content == s.ledger.failedHook {
					s.violate(hookOnce, "the hook of the addon base is to run again, and nobody has asked for that")
				}
				s.ledger.baseContent, s.ledger.failedHook = action.Addon.Content, ""
			}
			s.checkAddonIntent(*action, k)
		}
	}
}

func (s *sim) checkAddonIntent(action fsm.Action, k *kube) {
	spec, order := s.ledger.spec, action.Addon
	for _, object := range order.Approved {
		if approved := slices.Contains(s.ledger.givenUpObjects, object); !approved && action.Verb == fsm.ApplyAddon {
			s.violate(releaseKept, "the %s is to be taken over, and nobody has approved that", object)
		} else if !approved {
			s.violate(prunedRightly, "%s is to be pruned, and nobody has approved that", object)
		}
	}
	addon, wanted := addonNamed(spec, order.Name)
	for _, name := range addon.Needs {
		need, _ := addonNamed(spec, name)
		// Without a pod network of reckon's, the addon may be what brings one.
		r := k.addons.records[name]
		r.unproven = r.unproven && spec.Kubernetes.Network.Plugin != config.NetworkNone
		if action.Verb == fsm.ApplyAddon && order.PutBack == nil && (!r.opened || r.unproven || !slices.Equal(r.objects, objectsOf(spec, need))) {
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

func (k *kube) lacksObjectOf(spec *config.Cluster, addon config.Addon) bool {
	return slices.ContainsFunc(objectsOf(spec, addon), func(object string) bool { return k.addons.owners[object] == "" })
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
	if k.addons.proxyBroken {
		return errors.New("it claims to have converged, and kube-proxy is half rolled out")
	}
	for _, addon := range spec.Addons {
		if edits := k.addons.edits(addon.Name); len(edits) > 0 {
			return fmt.Errorf("it claims to have converged, and %v differ from the file", edits)
		}
		if !k.gateOpen(addon) || !k.rolledOut(addon.Name) || k.lacksObjectOf(spec, addon) {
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
func (s *sim) confirmsOfAddons(block status.Block) bool {
	spec, k := s.ledger.spec, s.currentKube()
	switch {
	case block.Reason == "AddonHookFailed":
		return s.ledger.failedHook != ""
	case k == nil:
		return false
	case block.Reason == "AddonNotReady":
		return slices.ContainsFunc(spec.Addons, func(addon config.Addon) bool { return !k.gateOpen(addon) || !k.rolledOut(addon.Name) })
	case slices.Contains([]string{"PruneHeld", "ForeignRelease"}, block.Reason) &&
		!slices.ContainsFunc(s.machines, func(m *machine) bool { return s.servesFor(m, k) && s.visible(m) }):
		// Reckon cannot learn that the object is gone.
		return true
	case block.Reason == "ForeignRelease":
		return k.addons.foreign != ""
	case block.Reason == "AddonContested":
		return slices.ContainsFunc(spec.Addons, func(addon config.Addon) bool {
			return len(k.addons.edits(addon.Name)) > 0 || k.lacksObjectOf(spec, addon)
		})
	case block.Reason == "ProxyNotReady":
		return k.addons.proxyBroken
	}
	return block.Reason == "PruneHeld" &&
		slices.ContainsFunc(slices.Collect(maps.Keys(k.addons.owners)), func(object string) bool { return protected(object) && !holdsObject(spec, object) })
}
