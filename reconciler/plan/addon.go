package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// addonStatus is what the rules for addons know of one that the file names.
type addonStatus struct {
	state fsm.AddonState
	// content is empty for one that installs nothing.
	content fsm.Digest
	// lack says why it is not ready.
	lack string
}

// applyAddons needs an API server and no Ready node, since an addon may be the pod network.
func applyAddons(v *view, d *decision) {
	system, through := v.Kubernetes.System, v.apiServers(nil)
	reportFailedHooks(v, d)
	switch {
	case v.Phase != fsm.Kept || len(v.spec.Addons) == 0 && (system == nil || len(system.Addons) == 0):
		return
	case len(through) == 0 || system == nil || len(system.Files) == 0:
		d.waitBehind(cluster, "the API, for the addons")
		return
	case v.Kubernetes.Stale:
		d.record(waiting(cluster, "the state of the addons to be read").shownBy(through[0]))
		return
	}
	addons := map[string]addonStatus{}
	for _, addon := range v.spec.Addons {
		var status addonStatus
		status.content = render.AddonContent(v.spec, addon)
		status.state, status.lack = v.AddonState(addon, status.content)
		addons[addon.Name] = status
	}
	d.wakeAt(v.networkDeadline())
	var late []string
	for _, addon := range v.spec.Addons {
		status, seen := addons[addon.Name], system.Addons[addon.Name]
		order := &fsm.AddonOrder{Name: addon.Name, Content: status.content, Timeout: config.Duration{Duration: addon.TimeLimit()}}
		switch need := slices.IndexFunc(addon.Needs, func(name string) bool { return v.holdsUpDependents(name, addons[name].state) }); {
		case v.AddonIsOpen(addon.Name):
		case d.stoppedBy(v.checkNotContested(addon.Name)):
		case status.state != fsm.AddonPending && putBackEdits(v, d, order, through):
		case status.state == fsm.AddonReady:
		case d.stoppedBy(v.checkMayTakeOver(seen.Foreign)):
		case need >= 0:
			d.waitBehind(cluster, "the addon "+addon.Needs[need]+", which "+addon.Name+" needs")
		case status.state == fsm.AddonApplied:
			if wait, failure := v.awaitAddon(addon, through[0]); !d.stoppedBy(wait) {
				late = append(late, failure)
			}
		case !v.hookHasFailed(order.Name) && !d.stoppedBy(v.checkFileSettled(cluster)):
			if seen.Foreign != "" {
				order.Approved = []string{seen.Foreign}
			}
			order.TakeBack = cmp.Or(seen.Overridden, seen.Missing)
			d.start(fsm.Action{Verb: fsm.ApplyAddon, Addon: order, Through: through, Why: addon.Name + ": " + status.lack})
		}
	}
	if len(late) > 0 {
		d.block(cluster, reasonAddonNotReady, strings.Join(late, "\n"), "kubectl describe says more; correct the addon in the file, or if it only needs longer, raise its timeout")
	}
	// An object may be on its way from one addon to another.
	pending := slices.ContainsFunc(v.spec.Addons, func(addon config.Addon) bool { return addons[addon.Name].state == fsm.AddonPending })
	if !pending && !v.isUnderWay(fsm.ApplyAddon) {
		pruneAddons(v, d, addons, through)
	}
}

// holdsUpDependents reports whether an addon keeps those that need it waiting. Once it has been seen rolled out, only its gates do:
// its pods may since have failed for lack of one that needs it, such as the pod network.
func (v *view) holdsUpDependents(name string, state fsm.AddonState) bool {
	if state != fsm.AddonApplied {
		return state == fsm.AddonPending || v.AddonIsOpen(name)
	}
	return v.AddonIsOpen(name) || v.Kubernetes.System.Addons[name].Shut != 0 || slices.Contains(v.Kubernetes.Addons.Unproven, name) && !v.networkIsHeldUp()
}

// networkIsHeldUp reports whether no node has a pod network, and none of the addons that are applied is about to bring one.
// Then the network may be an addon that needs one whose pods cannot start without it.
func (v *view) networkIsHeldUp() bool {
	lacksNetwork := func(h *fsm.Host) bool { return h.NodeSeen().Object != nil && h.NodeSeen().Object.NoNetwork }
	isReady := func(h *fsm.Host) bool { return h.NodeSeen().Object != nil && h.NodeSeen().Object.Ready }
	return slices.ContainsFunc(v.nodes, lacksNetwork) && !slices.ContainsFunc(v.nodes, isReady) && !v.isUnderWay(fsm.ApplyAddon) &&
		!slices.ContainsFunc(slices.Collect(maps.Values(v.Kubernetes.System.Addons)), func(seen fsm.AddonObservation) bool { return seen.OnHosts }) &&
		!v.before(v.networkDeadline())
}

// networkDeadline is when a node should have reported the network, if the addon that was applied last has brought one.
func (v *view) networkDeadline() time.Time { return v.Kubernetes.Addons.Applied.Add(30 * time.Second) }

// checkMayTakeOver holds an addon back whose release someone else has installed, since its values would be lost.
func (v *view) checkMayTakeOver(foreign string) *obstacle {
	if foreign == "" || slices.Contains(v.Kubernetes.Addons.Approved, foreign) {
		return nil
	}
	return blocked(cluster, reasonForeignRelease,
		"someone else has installed these with helm, and an addon of the same name would replace their chart and all their values: "+strings.Join(v.ForeignReleases(), ", "),
		fmt.Sprintf("copy what helm get values NAME -n NAMESPACE shows into the addon; then, to take them over: reckon approve %d; or give the addon another name", v.Revision.Number))
}

// failedHooks returns the addons that a hook holds up, and that have not been edited since.
// A hook may be a migration, which is not to be repeated on a guess.
func failedHooks(s *fsm.State) []string {
	return fsm.Where(slices.Sorted(maps.Keys(s.Kubernetes.Addons.FailedHooks)), func(name string) bool {
		failed := s.Kubernetes.Addons.FailedHooks[name]
		for _, addon := range s.Spec().Addons {
			if content := render.AddonContent(s.Spec(), addon); addon.Name == name && content != "" {
				return failed.Content == content && failed.Timeout.Duration == addon.TimeLimit()
			}
		}
		return failed.Remove
	})
}

func reportFailedHooks(v *view, d *decision) {
	var failures []string
	fix := "kubectl logs says more; correct the addon in the file, or if the hook only needs longer, raise its timeout; to run it again as it is: reckon retry"
	for _, name := range failedHooks(v.State) {
		failed := v.Kubernetes.Addons.FailedHooks[name]
		if failures = append(failures, "the addon "+name+": "+failed.Error); failed.Remove {
			fix = "kubectl logs says more; to run it again: reckon retry; to do without it, first run helm uninstall --no-hooks " + name + " in its namespace"
		}
	}
	if len(failures) > 0 {
		d.block(cluster, reasonAddonHookFailed, strings.Join(failures, "\n"), fix)
	}
}

func (v *view) hookHasFailed(name string) bool { return slices.Contains(failedHooks(v.State), name) }

// awaitAddon returns the wait for an addon's first readiness check that fails, or else for its rollout, and what to say once that has run out of time.
func (v *view) awaitAddon(addon config.Addon, through fsm.HostID) (wait *obstacle, late string) {
	seen := v.Kubernetes.System.Addons[addon.Name]
	limit, goal, failure := addon.TimeLimit(), "be rolled out", "is not rolled out: "+seen.Rolling
	if seen.Shut != 0 && len(addon.Ready) > 0 {
		gate := addon.Ready[min(seen.Shut, len(addon.Ready))-1]
		limit, goal, failure = gate.Timeout.Duration, "have "+gate.String(), fmt.Sprintf("does not have %s: %s", gate, seen.Trouble)
	}
	// Time spent on what it needs, or on waiting for a node to run on, is not held against it.
	since := v.Kubernetes.Addons.Since[addon.Name]
	if applied := v.Kubernetes.Addons.Applied; len(addon.Needs) > 0 && applied.After(since) {
		since = applied
	}
	wait = v.untilRolledOut(since.Add(limit), "the addon "+addon.Name+" to "+goal, through)
	return wait, fmt.Sprintf("after %s, the addon %s %s", limit, addon.Name, failure)
}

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
