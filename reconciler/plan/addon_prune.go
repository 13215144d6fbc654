package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// pruneAddons deletes what the file no longer holds, what needs another before that other.
func pruneAddons(v *view, d *decision, wanted map[string]addonStatus, through []fsm.HostID) {
	addons := v.Kubernetes.System.Addons
	dropped := func(name string) bool { return wanted[name].content == "" && addons[name].Installed }
	for _, name := range slices.Sorted(maps.Keys(addons)) {
		seen := addons[name]
		order := &fsm.AddonOrder{Name: name, Remove: wanted[name].content == "", Timeout: cmp.Or(seen.Timeout, config.Duration{Duration: config.Addon{}.TimeLimit()})}
		order.Approved = fsm.Where(seen.Held(), func(object string) bool { return slices.Contains(v.Kubernetes.Addons.Approved, object) })
		var why string
		switch {
		case !seen.Recorded || v.AddonIsOpen(name):
		case seen.Hooks != "" && !slices.Contains(order.Approved, seen.Hooks):
		case dropped(name) || order.Remove && len(seen.Protected) == 0:
			why = "it is no longer in the file"
		case len(order.Approved) > 0:
			why = "an operator has approved deleting " + strings.Join(order.Approved, ", ")
		case seen.Leftovers:
			why = "it has objects that the file no longer holds"
		}
		needed := slices.ContainsFunc(slices.Collect(maps.Keys(addons)), func(other string) bool {
			return order.Remove && dropped(other) && slices.Contains(addons[other].Needs, name) && !slices.Contains(seen.Needs, other)
		})
		switch {
		case why == "":
		case needed:
			d.waitBehind(cluster, "the addons that need "+name+" to be removed")
		case v.isUnderWay(fsm.PruneAddon):
			// Two at once would each leave to the other what both have.
			d.waitBehind(cluster, "its turn to prune the addon "+name)
		case !v.hookHasFailed(order.Name) && !d.stoppedBy(v.checkFileSettled(cluster)):
			d.start(fsm.Action{Verb: fsm.PruneAddon, Addon: order, Through: through, Why: name + ": " + why})
		}
	}
	if held := v.HeldFromPruning(); len(held) > 0 {
		d.block(cluster, reasonPruneHeld, "no addon has these any more, and data or volumes may go with them: "+strings.Join(held, ", "),
			fmt.Sprintf("to delete them: reckon approve %d; to keep one, put it back in the file, or: kubectl label KIND NAME reckon/addon-", v.Revision.Number))
	}
}
