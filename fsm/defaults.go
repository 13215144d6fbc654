package fsm

import (
	"slices"
	"time"

	"github.com/reckon/reckon/events"
)

// Default names something that reckon does unasked, and that an earlier release or another tool did not.
// A new cluster has them all. Any other takes one up once that disturbs nothing, or an operator approves.
type Default string

// DefaultCompaction drops etcd's older history before the database is full.
const DefaultCompaction Default = "compaction"

// DefaultAddonFields has hand edits to an addon's fields put back, and its secrets applied when they change.
const DefaultAddonFields Default = "addon-fields"

// DefaultContainerd23 gives nodes containerd 2.3 and not 2.2, where the file states no version.
const DefaultContainerd23 Default = "containerd-2.3"

// DefaultNetworkPolicy has NetworkPolicy enforced on the built-in network, unless the file says otherwise.
const DefaultNetworkPolicy Default = "network-policy"

// DefaultOpenFiles raises the limit of open files that containers start with.
const DefaultOpenFiles Default = "open-files"

// DefaultClosedPodNetwork keeps other machines from sending or routing into the built-in network, and pods from sending its VXLAN packets.
const DefaultClosedPodNetwork Default = "closed-pod-network"

// DefaultHardening sets what the CIS benchmark asks of the control plane and the kubelets.
const DefaultHardening Default = "hardening"

// DefaultTokenExpiry has service-account tokens expire when they say that they do.
const DefaultTokenExpiry Default = "token-expiry"

// DefaultClusterInfo has the ConfigMap cluster-info name each node's own balancer, where there is no endpoint or virtual address.
const DefaultClusterInfo Default = "cluster-info"

// DefaultFirewall has reckon add its rules to the firewalls that are active, unless the file says otherwise.
const DefaultFirewall Default = "firewall"

// DefaultHostDownloads has hosts download from a mirror that is a URL, unless the file says otherwise.
const DefaultHostDownloads Default = "host-downloads"

// AllDefaults are those of this release.
var AllDefaults = []Default{
	DefaultCompaction,
	DefaultAddonFields,
	DefaultHardening,
	DefaultTokenExpiry,
	DefaultContainerd23,
	DefaultNetworkPolicy,
	DefaultOpenFiles,
	DefaultClosedPodNetwork,
	DefaultClusterInfo,
	DefaultFirewall,
	DefaultHostDownloads,
}

// EveryDefault returns the defaults of a new cluster.
func EveryDefault() map[Default]bool {
	every := map[Default]bool{}
	for _, name := range AllDefaults {
		every[name] = true
	}
	return every
}

func (s *State) takeUp(defaults []Default) {
	for _, name := range defaults {
		if !s.Defaults[name] {
			// It may begin a roll, which comes with no revision.
			s.forgetProofs()
		}
		s.Defaults[name] = true
	}
}

// Approved gives an operator's consent to what the blocks DefaultHeld, TaskHeld or CanaryHeld have named, or to work outside the windows.
type Approved struct {
	Request
	// Window lets the revision's work start at any time, and Requests the reboots and the run that are waiting.
	Window   bool        `json:"window,omitempty"`
	Requests bool        `json:"requests,omitempty"`
	Rolls    []Roll      `json:"rolls,omitempty"`
	Defaults []Default   `json:"defaults,omitempty"`
	Tasks    []HeldTasks `json:"heldTasks,omitempty"`
}

// HeldTasks are before-install tasks that a serving host has yet to do.
type HeldTasks struct {
	Host  HostID   `json:"host"`
	Names []string `json:"names"`
}

func (*Approved) about() (events.Type, HostID) { return events.ClusterApproved, HostID{} }

func (f *Approved) apply(s *State, _ time.Time) error {
	s.takeUp(f.Defaults)
	s.release(f.Rolls)
	if s.Overridden = s.Overridden || f.Window; f.Requests {
		s.overrideRequests()
	}
	for _, held := range f.Tasks {
		h := s.Host(held.Host)
		if h == nil {
			return noSuchHost(held.Host)
		}
		h.TaskHistory.Approved = slices.Concat(h.TaskHistory.Approved, held.Names)
	}
	return nil
}

// HostsDownload reports whether hosts are to download programs and images for themselves.
func (s *State) HostsDownload() bool {
	artifacts := s.Spec().Artifacts
	return artifacts.DownloadedByHosts() && (artifacts.HostsDownload != nil || s.Defaults[DefaultHostDownloads])
}
