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

// AddonState is how far an addon has come.
type AddonState string

// The states.
const (
	AddonPending AddonState = "pending"
	AddonApplied AddonState = "applied"
	AddonReady   AddonState = "ready"
)

// stateOf also says what an addon lacks that is not ready.
func stateOf(s *fsm.State, addon config.Addon) (state AddonState, content fsm.Digest, lack string) {
	content = render.AddonContent(s.Spec(), addon)
	if s.Kubernetes.System == nil {
		return AddonPending, content, "there is no API yet"
	}
	switch seen := s.Kubernetes.System.Addons[addon.Name]; {
	case content != "" && seen.Foreign != "":
		return AddonPending, content, "someone else has installed its " + seen.Foreign
	case content != "" && !seen.Recorded:
		return AddonPending, content, "it is not installed"
	case content != "" && seen.Content != content:
		return AddonPending, content, "it differs from the file's"
	case content != "" && seen.Missing != "":
		return AddonPending, content, seen.Missing + " is gone"
	case content != "" && seen.Outdated != "" && s.Defaults[fsm.DefaultAddonFields]:
		return AddonPending, content, seen.Outdated
	case seen.Shut != 0 && len(addon.Ready) > 0:
		return AddonApplied, content, seen.Trouble
	case content != "" && seen.Rolling != "":
		return AddonApplied, content, seen.Rolling
	}
	return AddonReady, content, ""
}

// keepAddons needs an API server and no Ready node, since an addon may be the pod network.
func keepAddons(p *planner) {
	system, through := p.Kubernetes.System, p.apiServers(nil)
	p.reportFailedHooks()
	switch {
	case p.Phase != fsm.Kept || len(p.spec.Addons) == 0 && (system == nil || len(system.Addons) == 0):
		return
	case len(through) == 0 || system == nil || len(system.Files) == 0:
		p.queue(cluster, "the API, for the addons")
		return
	case p.Kubernetes.Stale:
		p.watchAddons(through, "a look at the addons")
		return
	}
	states, contents, lacks := map[string]AddonState{}, map[string]fsm.Digest{}, map[string]string{}
	for _, addon := range p.spec.Addons {
		states[addon.Name], contents[addon.Name], lacks[addon.Name] = stateOf(p.State, addon)
	}
	var late []string
	for _, addon := range p.spec.Addons {
		order := &fsm.AddonOrder{Name: addon.Name, Content: contents[addon.Name], Timeout: config.Duration{Duration: addon.TimeLimit()}}
		switch need := slices.IndexFunc(addon.Needs, func(name string) bool { return p.holdsUp(name, states[name]) }); {
		case p.AddonIsOpen(addon.Name):
		case p.isContested(addon.Name):
		case states[addon.Name] != AddonPending && p.putBackEdits(order, through):
		case states[addon.Name] == AddonReady:
		case !p.mayTakeOver(order):
		case need >= 0:
			p.queue(cluster, "the addon "+addon.Needs[need]+", which "+addon.Name+" needs")
		case states[addon.Name] == AddonApplied:
			late = append(late, p.awaitAddon(addon, through)...)
		case !p.hookHasFailed(order.Name) && !p.tentativeEdit():
			order.TakeBack = cmp.Or(system.Addons[addon.Name].Overridden, system.Addons[addon.Name].Missing)
			p.start(fsm.Action{Verb: fsm.ApplyAddon, Addon: order, Through: through, Why: addon.Name + ": " + lacks[addon.Name]})
		}
	}
	if len(late) > 0 {
		p.block(cluster, reasonAddonNotReady, strings.Join(late, "\n"), "kubectl describe says more; correct the addon in the file, or if it only needs longer, raise its timeout")
	}
	// An object may be on its way from one addon to another.
	if !slices.Contains(slices.Collect(maps.Values(states)), AddonPending) && !p.isOpen(fsm.ApplyAddon) {
		p.pruneAddons(contents, through)
	}
}

// holdsUp reports whether an addon keeps those that need it waiting. Once it has been seen rolled out, only its gates do:
// its pods may since have failed for the very want of one that needs it, such as the pod network.
func (p *planner) holdsUp(name string, state AddonState) bool {
	if state != AddonApplied {
		return state == AddonPending || p.AddonIsOpen(name)
	}
	return p.AddonIsOpen(name) || p.Kubernetes.System.Addons[name].Shut != 0 || slices.Contains(p.Kubernetes.Addons.Unproven, name) && !p.networkIsHeldUp()
}

// networkIsHeldUp reports whether no node has a pod network, and none of the addons that are applied is about to bring one.
// Then the network may be an addon that needs one whose pods cannot start without it.
func (p *planner) networkIsHeldUp() bool {
	lacksNetwork := func(h *fsm.Host) bool { return h.NodeSeen().Object != nil && h.NodeSeen().Object.NoNetwork }
	isReady := func(h *fsm.Host) bool { return h.NodeSeen().Object != nil && h.NodeSeen().Object.Ready }
	return slices.ContainsFunc(p.nodes, lacksNetwork) && !slices.ContainsFunc(p.nodes, isReady) && !p.isOpen(fsm.ApplyAddon) &&
		!slices.ContainsFunc(slices.Collect(maps.Values(p.Kubernetes.System.Addons)), func(seen fsm.AddonObservation) bool { return seen.OnHosts }) &&
		!p.before(p.Kubernetes.Addons.Applied.Add(networkGrace))
}

// networkGrace is how long after an addon was applied a node may take to report the network that it has brought.
const networkGrace = 30 * time.Second

// mayTakeOver holds an addon back whose release someone else has installed, since its values would be lost.
func (p *planner) mayTakeOver(order *fsm.AddonOrder) bool {
	switch foreign := p.Kubernetes.System.Addons[order.Name].Foreign; {
	case foreign == "":
	case slices.Contains(p.Kubernetes.Addons.Approved, foreign):
		order.Approved = []string{foreign}
	default:
		p.block(cluster, reasonForeignRelease,
			"someone else has installed these with helm, and an addon of the same name would replace their chart and all their values: "+strings.Join(foreignReleases(p.State), ", "),
			fmt.Sprintf("copy what helm get values NAME -n NAMESPACE shows into the addon; then, to take them over: reckon approve %d; or give the addon another name", p.Revision.Number))
		return false
	}
	return true
}

func foreignReleases(s *fsm.State) []string {
	return unapprovedOf(s, func(seen fsm.AddonObservation) []string { return []string{seen.Foreign} })
}

// failedHooks returns the addons that a hook holds up, and that have not been edited since.
// A hook may be a migration, which is not to be repeated on a guess.
func failedHooks(s *fsm.State) []string {
	return filter(slices.Sorted(maps.Keys(s.Kubernetes.Addons.FailedHooks)), func(name string) bool {
		failed := s.Kubernetes.Addons.FailedHooks[name]
		for _, addon := range s.Spec().Addons {
			if content := render.AddonContent(s.Spec(), addon); addon.Name == name && content != "" {
				return failed.Content == content && failed.Timeout.Duration == addon.TimeLimit()
			}
		}
		return failed.Remove
	})
}

func (p *planner) reportFailedHooks() {
	var failures []string
	fix := "kubectl logs says more; correct the addon in the file, or if the hook only needs longer, raise its timeout; to run it again as it is: reckon retry"
	for _, name := range failedHooks(p.State) {
		failed := p.Kubernetes.Addons.FailedHooks[name]
		if failures = append(failures, "the addon "+name+": "+failed.Error); failed.Remove {
			fix = "kubectl logs says more; to run it again: reckon retry; to do without it, first run helm uninstall --no-hooks " + name + " in its namespace"
		}
	}
	if len(failures) > 0 {
		p.block(cluster, reasonAddonHookFailed, strings.Join(failures, "\n"), fix)
	}
}

func (p *planner) hookHasFailed(name string) bool { return slices.Contains(failedHooks(p.State), name) }

// undoingsToBlock is how often an edit is undone that keeps coming back.
const undoingsToBlock = 3

func contestedEdits(s *fsm.State, name string) []string {
	if s.Kubernetes.System == nil {
		return nil
	}
	return filter(s.Kubernetes.System.Addons[name].Undoable(), func(edit string) bool { return s.Kubernetes.Addons.PutBack[edit].Times >= undoingsToBlock })
}

// isContested ends a fight over an addon's fields, objects or release, each round of which may restart pods and run hooks.
func (p *planner) isContested(name string) bool {
	contested := contestedEdits(p.State, name)
	if len(contested) == 0 {
		return false
	}
	fix := "kubectl get --show-managed-fields says by what; stop that and run reckon retry, or make the addon agree with it"
	if seen := p.Kubernetes.System.Addons[name]; seen.Overridden != "" {
		fix = "another tool keeps upgrading the release, as helm history shows; stop that, and run reckon retry"
	} else if contested[0] == seen.Missing {
		fix = "something keeps deleting " + seen.Missing + "; stop that and run reckon retry, or take it out of the addon"
	}
	p.block(cluster, reasonAddonContested,
		fmt.Sprintf("in the addon %s, these were put back %d times, and have been changed or deleted again: %s", name, undoingsToBlock, strings.Join(contested, ", ")), fix)
	return true
}

// putBackEdits undoes hand edits to an addon's fields. It reports whether that is all there is to do for the addon now.
func (p *planner) putBackEdits(order *fsm.AddonOrder, through []fsm.HostID) bool {
	seen := p.Kubernetes.System.Addons[order.Name]
	switch {
	case order.Content == "" || !p.Defaults[fsm.DefaultAddonFields]:
		return false
	case len(seen.Edits) > 0:
		order.PutBack = seen.Edits
		p.start(fsm.Action{Verb: fsm.ApplyAddon, Addon: order, Through: through, Why: order.Name + ": someone has changed " + strings.Join(seen.Edits, ", ")})
	case !seen.Compared:
		p.watchAddons(through, "the addon "+order.Name+" to be compared with the file")
	}
	return len(seen.Edits) > 0
}

// addonEdits is what [fsm.DefaultAddonFields] would disturb.
func addonEdits(p *planner) (what string, known bool) {
	system := p.Kubernetes.System
	var edits []string
	known = true
	for _, addon := range p.spec.Addons {
		if content := render.AddonContent(p.spec, addon); content == "" {
			continue
		} else if system == nil || system.Addons[addon.Name].Content != content {
			known = false
			continue
		}
		seen := system.Addons[addon.Name]
		if edits, known = append(edits, seen.Edits...), known && seen.Compared && !p.Kubernetes.Stale; seen.Outdated != "" {
			edits = append(edits, "the release "+addon.Name+", with its hooks, since "+seen.Outdated)
		}
	}
	return strings.Join(edits, ", "), known
}

func (p *planner) tentativeEdit() bool { return p.tentative(&fsm.Host{}) }

func (p *planner) watchAddons(through []fsm.HostID, why string) {
	p.wait(cluster, why)
	p.plan.Watch = append(p.plan.Watch, through[0])
}

// awaitAddon waits for an addon's first gate that is shut, or else for its rollout. It returns why that has run out of time.
func (p *planner) awaitAddon(addon config.Addon, through []fsm.HostID) []string {
	seen := p.Kubernetes.System.Addons[addon.Name]
	limit, goal, failure := addon.TimeLimit(), "be rolled out", "is not rolled out: "+seen.Rolling
	if seen.Shut != 0 && len(addon.Ready) > 0 {
		gate := addon.Ready[min(seen.Shut, len(addon.Ready))-1]
		limit, goal, failure = gate.Timeout.Duration, "have "+gate.String(), fmt.Sprintf("does not have %s: %s", gate, seen.Trouble)
	}
	// Time spent on what it needs, or on waiting for a node to run on, is not held against it.
	since := p.Kubernetes.Addons.Since[addon.Name]
	if applied := p.Kubernetes.Addons.Applied; len(addon.Needs) > 0 && applied.After(since) {
		since = applied
	}
	if p.nodeIsArriving() || p.before(since.Add(limit)) {
		p.watchAddons(through, "the addon "+addon.Name+" to "+goal)
		return nil
	}
	return []string{fmt.Sprintf("after %s, the addon %s %s", limit, addon.Name, failure)}
}

func (p *planner) nodeIsArriving() bool {
	return slices.ContainsFunc(p.nodes, func(h *fsm.Host) bool {
		return !h.NodeDeparting() && !joined(h) && len(p.blocked[h.ID]) == 0 && (h.Busy > 0 || h.NeedsObservation() || p.taken[h.ID] && !p.Paused)
	})
}

// pruneAddons deletes what the file no longer holds, what needs another before that other.
func (p *planner) pruneAddons(contents map[string]fsm.Digest, through []fsm.HostID) {
	addons := p.Kubernetes.System.Addons
	dropped := func(name string) bool { return contents[name] == "" && addons[name].Installed }
	for _, name := range slices.Sorted(maps.Keys(addons)) {
		seen := addons[name]
		order := &fsm.AddonOrder{Name: name, Remove: contents[name] == "", Timeout: cmp.Or(seen.Timeout, config.Duration{Duration: config.Addon{}.TimeLimit()})}
		for _, object := range seen.Held() {
			if slices.Contains(p.Kubernetes.Addons.Approved, object) {
				order.Approved = append(order.Approved, object)
			}
		}
		var why string
		switch {
		case !seen.Recorded || p.AddonIsOpen(name):
		case seen.Hooks != "" && !slices.Contains(order.Approved, seen.Hooks):
		case dropped(name) || order.Remove && len(seen.Precious) == 0:
			why = "it is no longer in the file"
		case len(order.Approved) > 0:
			why = "an operator has given up " + strings.Join(order.Approved, ", ")
		case seen.Leftovers:
			why = "it has objects that the file no longer holds"
		}
		needed := slices.ContainsFunc(slices.Collect(maps.Keys(addons)), func(other string) bool {
			return order.Remove && dropped(other) && slices.Contains(addons[other].Needs, name) && !slices.Contains(seen.Needs, other)
		})
		switch {
		case why == "":
		case needed:
			p.queue(cluster, "what needs the addon "+name+" to be removed")
		case p.isOpen(fsm.PruneAddon):
			// Two at once would each leave to the other what both have.
			p.queue(cluster, "its turn to prune the addon "+name)
		case !p.hookHasFailed(order.Name) && !p.tentativeEdit():
			p.start(fsm.Action{Verb: fsm.PruneAddon, Addon: order, Through: through, Why: name + ": " + why})
		}
	}
	if held := heldFromPruning(p.State); len(held) > 0 {
		p.block(cluster, reasonPruneHeld, "no addon has these any more, and data or volumes may go with them: "+strings.Join(held, ", "),
			fmt.Sprintf("to delete them: reckon approve %d; to keep one, put it back in the file, or: kubectl label KIND NAME reckon/addon-", p.Revision.Number))
	}
}

// unapproved returns what an approval of addons is for. While a release waits for one, nothing is pruned, so no block names that.
func unapproved(s *fsm.State) []string {
	if releases := foreignReleases(s); len(releases) > 0 {
		return releases
	}
	return heldFromPruning(s)
}

func heldFromPruning(s *fsm.State) []string {
	return unapprovedOf(s, func(seen fsm.AddonObservation) []string { return append([]string{seen.Hooks}, seen.Precious...) })
}

func unapprovedOf(s *fsm.State, held func(fsm.AddonObservation) []string) (objects []string) {
	if system := s.Kubernetes.System; system != nil {
		for _, seen := range system.Addons {
			objects = append(objects, held(seen)...)
		}
	}
	slices.Sort(objects)
	return slices.DeleteFunc(objects, func(object string) bool { return object == "" || slices.Contains(s.Kubernetes.Addons.Approved, object) })
}

// networkMayCome reports whether an addon may yet turn out to be the pod network.
func (p *planner) networkMayCome(h *fsm.Host) bool {
	return len(p.spec.Addons) > 0 && (p.isOpen(fsm.ApplyAddon) || p.before(p.nodeDeadline(h)) ||
		p.before(p.Kubernetes.Addons.Applied.Add(p.spec.Policy.ReadyTimeout.Duration)))
}
