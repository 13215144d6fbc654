package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/fsm"
)

// newDefault is a default that could disturb a cluster which has run without it.
type newDefault struct {
	name   fsm.Default
	needed bool
	// does says what reckon does with it, and why, as in "puts back what ..., so that ...".
	does string
	// disturbs says what it would change in the cluster as that was last seen, or "" for nothing.
	// Until it is known, the default is neither taken up nor asked for.
	disturbs func(*view) (what string, known bool)
}

// newDefaults has a row for each of [fsm.AllDefaults].
var newDefaults = []newDefault{
	{fsm.DefaultCompaction, needed, "compacts etcd's older history as the database fills, so that no write is refused", compactionEffect},
	{fsm.DefaultAddonFields, needed, "puts back hand edits to the fields that an addon sets, and applies a secret value that has changed, so that the cluster matches the file", addonFieldsEffect},
	{fsm.DefaultHardening, optional, hardeningDoes, onceNodesRun(hardeningEffect)},
	{fsm.DefaultTokenExpiry, optional, tokenExpiryDoes, tokenExpiryEffect},
	{fsm.DefaultContainerd23, optional, "installs containerd 2.3, since 2.2 no longer gets security fixes", containerdEffect(fsm.DefaultContainerd23)},
	{fsm.DefaultNetworkPolicy, optional, "enforces NetworkPolicy on the built-in network, so that no policy is accepted and ignored", networkPolicyEffect},
	{
		fsm.DefaultOpenFiles, optional, "lets a container open 65,536 files and not 1,024, which is too few for databases and proxies",
		onceNodesRun("containerd, which restarts while its pods keep running; new pods get the limit, and a program that uses select() may fail on its 1,025th file"),
	},
	{fsm.DefaultClosedPodNetwork, optional, "drops what other machines send or route into the pod network, and VXLAN packets that pods forge, since these bypass Services and NetworkPolicies", closedPodNetworkEffect},
	{fsm.DefaultClusterInfo, optional, "has the ConfigMap cluster-info name an address that outlasts every control plane", clusterInfoEffect},
	{fsm.DefaultFirewall, optional, "adds rules for the cluster's own traffic to each active firewall, so that nodes can come and go without an edit there", firewallEffect},
	{fsm.DefaultHostDownloads, optional, "has hosts download programs and images from the mirror, so that this machine need not send them", hostDownloadsEffect},
}

// A cluster does not match its file without a needed default, or is heading for an outage. It converges without an optional one.
const needed, optional = true, false

// initialDefaults goes with the making of a cluster's keys. There is nothing to disturb before that.
func (v *view) initialDefaults() []fsm.Default {
	if !v.Unbuilt() {
		return nil
	}
	return fsm.AllDefaults
}

// Offer is a new default that waits for an operator's approval.
type Offer struct {
	Name    fsm.Default `json:"name"`
	Message string      `json:"message"`
	needed  bool
}

func (o Offer) blocks() bool { return o.needed }

// lackingDefaults sorts those that the cluster has not taken up. One whose effect is not known yet is in neither list.
func (v *view) lackingDefaults() (harmless []fsm.Default, offers []Offer) {
	if v.Phase != fsm.Kept || v.Unbuilt() {
		return nil, nil
	}
	for _, row := range newDefaults {
		if v.Defaults[row.name] {
			continue
		}
		switch what, known := row.disturbs(v); {
		case what != "":
			offers = append(offers, Offer{row.name, fmt.Sprintf("reckon now %s. In this cluster, that would change %s", row.does, what), row.needed})
		case known:
			harmless = append(harmless, row.name)
		}
	}
	return harmless, offers
}

// takeUpDefaults sees to it that upgrading reckon, or adopting a cluster, disturbs nothing unasked.
func takeUpDefaults(v *view, d *decision) {
	if v.isUnderWay(fsm.TakeDefaults) {
		return
	}
	harmless, offers := v.lackingDefaults()
	if len(harmless) > 0 && !v.Paused {
		d.start(fsm.Action{Verb: fsm.TakeDefaults, Defaults: harmless, Why: "new defaults that disturb nothing: " + join(harmless)})
	}
	var held []string
	for _, offer := range fsm.Where(offers, Offer.blocks) {
		held = append(held, offer.Message)
	}
	if len(held) > 0 {
		d.block(cluster, reasonDefaultHeld, strings.Join(held, "\n"), fmt.Sprintf("to allow that: reckon approve %d", v.Revision.Number))
	}
}

// Offers returns the defaults that wait for approval, and that the cluster converges without.
func Offers(s *fsm.State) []Offer {
	if s.Revision == nil || len(s.Defaults) == len(newDefaults) {
		return nil
	}
	_, offers := viewOf(s).lackingDefaults()
	return slices.DeleteFunc(offers, Offer.blocks)
}

// HeldDefaults returns those that the block DefaultHeld is about.
func HeldDefaults(s *fsm.State) (held []fsm.Default) {
	if !isBlockedFor(s, reasonDefaultHeld) {
		return nil
	}
	_, offers := viewOf(s).lackingDefaults()
	for _, offer := range fsm.Where(offers, Offer.blocks) {
		held = append(held, offer.Name)
	}
	return held
}

// onceNodesRun is the effect of a default that disturbs nothing while there can be no workload.
func onceNodesRun(what string) func(*view) (string, bool) {
	return func(v *view) (string, bool) {
		if !v.MayHaveWorkloads() {
			return "", true
		}
		return what, true
	}
}

func hostDownloadsEffect(v *view) (string, bool) {
	if artifacts := v.spec.Artifacts; artifacts.HostsDownload != nil || !artifacts.DownloadedByHosts() {
		return "", true
	}
	return "who contacts the mirror, with no restart; its URL, without a login or a query, would show in the hosts' lists of processes", true
}
