package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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

// stateOf also says what a pending addon lacks.
func stateOf(s *fsm.State, addon config.Addon) (state AddonState, content fsm.Digest, lack string) {
	content = render.AddonContent(s.Spec(), addon)
	if s.Kubernetes.System == nil {
		return AddonPending, content, "there is no API yet"
	}
	switch seen := s.Kubernetes.System.Addons[addon.Name]; {
	case content != "" && !seen.Recorded:
		return AddonPending, content, "it is not installed"
	case content != "" && seen.Content != content:
		return AddonPending, content, "it differs from the file's"
	case content != "" && seen.Missing != "":
		return AddonPending, content, seen.Missing + " is gone"
	case seen.Shut != 0 && len(addon.Ready) > 0:
		return AddonApplied, content, ""
	}
	return AddonReady, content, ""
}

// keepAddons needs an API server and no Ready node, since an addon may be the pod network.
func keepAddons(p *planner) {
	system, through := p.Kubernetes.System, p.apiServers(nil)
	switch {
	case p.Phase != fsm.Kept || len(p.spec.Addons) == 0 && (system == nil || len(system.Addons) == 0):
		return
	case len(through) == 0 || system == nil || len(system.Parts) == 0:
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
		switch need := slices.IndexFunc(addon.Needs, func(name string) bool { return states[name] != AddonReady || p.addonIsOpen(name) }); {
		case states[addon.Name] == AddonReady || p.addonIsOpen(addon.Name):
		case need >= 0:
			p.queue(cluster, "the addon "+addon.Needs[need]+", which "+addon.Name+" needs")
		case states[addon.Name] == AddonApplied:
			late = append(late, p.awaitGate(addon, through)...)
		case !p.tentativeEdit():
			p.start(fsm.Action{
				Verb: fsm.ApplyAddon, Addon: &fsm.AddonOrder{Name: addon.Name, Content: contents[addon.Name]}, Through: through, Why: addon.Name + ": " + lacks[addon.Name],
			})
		}
	}
	if len(late) > 0 {
		p.block(cluster, reasonAddonNotReady, strings.Join(late, "\n"), "kubectl describe says more; or edit the addon")
	}
	// An object may be on its way from one addon to another.
	if !slices.Contains(slices.Collect(maps.Values(states)), AddonPending) && !p.isOpen(fsm.ApplyAddon) {
		p.pruneAddons(contents, through)
	}
}

func (p *planner) tentativeEdit() bool { return p.tentative(&fsm.Host{}) }

func (p *planner) addonIsOpen(name string) bool {
	return slices.ContainsFunc(p.Open, func(open fsm.OpenAction) bool { return open.Addon != nil && open.Addon.Name == name })
}

func (p *planner) watchAddons(through []fsm.HostID, why string) {
	p.wait(cluster, why)
	p.plan.Watch = append(p.plan.Watch, through[0])
}

// awaitGate waits for an addon's first gate that is shut, or returns why that has run out of time.
func (p *planner) awaitGate(addon config.Addon, through []fsm.HostID) []string {
	seen := p.Kubernetes.System.Addons[addon.Name]
	gate := addon.Ready[min(seen.Shut, len(addon.Ready))-1]
	// Time spent on what it needs, or on waiting for a node to run on, is not held against it.
	since := p.Kubernetes.Addons.Since[addon.Name]
	if applied := p.Kubernetes.Addons.Applied; len(addon.Needs) > 0 && applied.After(since) {
		since = applied
	}
	arriving := slices.ContainsFunc(p.nodes, func(h *fsm.Host) bool {
		return !h.NodeDeparting() && !joined(h) && len(p.blocked[h.ID]) == 0 && (h.Busy > 0 || h.NeedsLook() || p.taken[h.ID] && !p.Paused)
	})
	if arriving || p.before(since.Add(gate.Timeout.Duration)) {
		p.watchAddons(through, fmt.Sprintf("the addon %s to have %s", addon.Name, gate))
		return nil
	}
	return []string{fmt.Sprintf("after %s, the addon %s does not have %s: %s", gate.Timeout, addon.Name, gate, seen.Trouble)}
}

// pruneAddons deletes what the file no longer holds, what needs another before that other.
func (p *planner) pruneAddons(contents map[string]fsm.Digest, through []fsm.HostID) {
	addons := p.Kubernetes.System.Addons
	dropped := func(name string) bool { return contents[name] == "" && addons[name].Installed }
	for _, name := range slices.Sorted(maps.Keys(addons)) {
		seen := addons[name]
		order := &fsm.AddonOrder{Name: name, Remove: contents[name] == ""}
		for _, object := range seen.Precious {
			if slices.Contains(p.Kubernetes.Addons.Approved, object) {
				order.Approved = append(order.Approved, object)
			}
		}
		var why string
		switch {
		case !seen.Recorded || p.addonIsOpen(name):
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
		case !p.tentativeEdit():
			p.start(fsm.Action{Verb: fsm.PruneAddon, Addon: order, Through: through, Why: name + ": " + why})
		}
	}
	if held := unapproved(p.State); len(held) > 0 {
		p.block(cluster, reasonPruneHeld, "no addon has these any more, and deleting them deletes all that is in them: "+strings.Join(held, ", "),
			fmt.Sprintf("to delete them: reckon approve %d; to keep one: kubectl label KIND NAME reckon/addon-", p.Revision.Number))
	}
}

// unapproved returns the precious objects that addons have left behind, and that no operator has given up.
func unapproved(s *fsm.State) (objects []string) {
	if system := s.Kubernetes.System; system != nil {
		for _, seen := range system.Addons {
			objects = append(objects, seen.Precious...)
		}
	}
	slices.Sort(objects)
	return slices.DeleteFunc(objects, func(object string) bool { return slices.Contains(s.Kubernetes.Addons.Approved, object) })
}

// networkMayCome reports whether an addon may yet turn out to be the pod network.
func (p *planner) networkMayCome(h *fsm.Host) bool {
	return len(p.spec.Addons) > 0 && (p.isOpen(fsm.ApplyAddon) || p.before(p.nodeDeadline(h)) ||
		p.before(p.Kubernetes.Addons.Applied.Add(p.spec.Policy.ReadyTimeout.Duration)))
}
