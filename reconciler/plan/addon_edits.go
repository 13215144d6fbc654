package plan

import (
	"fmt"
	"strings"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// revertsToBlock is how often an edit is undone that keeps coming back.
const revertsToBlock = 3

func contestedEdits(s *fsm.State, name string) []string {
	if s.Kubernetes.System == nil {
		return nil
	}
	return fsm.Where(s.Kubernetes.System.Addons[name].Undoable(), func(edit string) bool { return s.Kubernetes.Addons.PutBack[edit].Times >= revertsToBlock })
}

// checkNotContested ends a fight over an addon's fields, objects or release, each round of which may restart pods and run hooks.
func (v *view) checkNotContested(name string) *obstacle {
	contested := contestedEdits(v.State, name)
	if len(contested) == 0 {
		return nil
	}
	fix := "kubectl get --show-managed-fields says by what; stop that and run reckon retry, or make the addon agree with it"
	if seen := v.Kubernetes.System.Addons[name]; seen.Overridden != "" {
		fix = "another tool keeps upgrading the release, as helm history shows; stop that, and run reckon retry"
	} else if contested[0] == seen.Missing {
		fix = "something keeps deleting " + seen.Missing + "; stop that and run reckon retry, or take it out of the addon"
	}
	return blocked(cluster, reasonAddonContested,
		fmt.Sprintf("in the addon %s, these were put back %d times, and have been changed or deleted again: %s", name, revertsToBlock, strings.Join(contested, ", ")), fix)
}

// putBackEdits undoes hand edits to an addon's fields. It reports whether that is all there is to do for the addon now.
func putBackEdits(v *view, d *decision, order *fsm.AddonOrder, through []fsm.HostID) bool {
	seen := v.Kubernetes.System.Addons[order.Name]
	switch {
	case order.Content == "" || !v.Defaults[fsm.DefaultAddonFields]:
		return false
	case len(seen.Edits) > 0:
		order.PutBack = seen.Edits
		d.start(fsm.Action{Verb: fsm.ApplyAddon, Addon: order, Through: through, Why: order.Name + ": someone has changed " + strings.Join(seen.Edits, ", ")})
	case !seen.Compared:
		d.record(waiting(cluster, "the addon "+order.Name+" to be compared with the file").shownBy(through[0]))
	}
	return len(seen.Edits) > 0
}

// addonFieldsEffect is what [fsm.DefaultAddonFields] would disturb.
func addonFieldsEffect(v *view) (what string, known bool) {
	system := v.Kubernetes.System
	var edits []string
	known = true
	for _, addon := range v.spec.Addons {
		if content := render.AddonContent(v.spec, addon); content == "" {
			continue
		} else if system == nil || system.Addons[addon.Name].Content != content {
			known = false
			continue
		}
		seen := system.Addons[addon.Name]
		if edits, known = append(edits, seen.Edits...), known && seen.Compared && !v.Kubernetes.Stale; seen.Outdated != "" {
			edits = append(edits, "the release "+addon.Name+", with its hooks, since "+seen.Outdated)
		}
	}
	return strings.Join(edits, ", "), known
}
