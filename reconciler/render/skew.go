package render

import (
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// A new minor version cannot be taken back, and a window or a canary may hold it up for days. Meanwhile
// nodes must be able to join and be repaired, and no kubelet may be newer than an API server.

// holdBack notes the hosts that are to be set up with a version which runs already, and not with the file's.
func (f *Fleet) holdBack(s *fsm.State) {
	scheduled := len(f.Spec.Policy.Windows) > 0 || f.Spec.Policy.Canary != nil
	if !scheduled && len(f.Spec.Tasks) == 0 {
		return
	}
	behind := fsm.Where(s.Hosts, func(h *fsm.Host) bool {
		version := h.Node.APIVersion
		return version != (config.Version{}) && version.Minor < f.Spec.Kubernetes.Version.Minor && (h.WantsControlPlane() || h.ServesAPI())
	})
	if len(behind) == 0 {
		return
	}
	oldest := slices.MinFunc(behind, func(a, b *fsm.Host) int { return a.Node.APIVersion.Compare(b.Node.APIVersion) }).Node.APIVersion
	versions, fleets := map[fsm.HostID]config.Version{}, map[config.Version]*Fleet{}
	for _, h := range s.Hosts {
		switch {
		case !scheduled && (!h.IsWorker() || !h.Node.Listed):
			// That leaves the workers that may count as down. A task that must come before the upgrade may be waiting for them.
			continue
		case lacksWorkingVersion(h):
			versions[h.ID] = oldest
		case scheduled && slices.Contains(behind, h) && hasUnprovenManifest(h) && !s.Overridden && !s.Rolls[fsm.ControlPlaneRoll].Begun[h.ID]:
			versions[h.ID] = h.Node.APIVersion
		default:
			continue
		}
		if version := versions[h.ID]; fleets[version] == nil {
			fleets[version] = f.at(version)
		}
	}
	f.heldAt, f.fleetsAt = versions, fleets
}

// lacksWorkingVersion reports whether a node is joining, or is a worker that has lost its kubelet.
func lacksWorkingVersion(h *fsm.Host) bool {
	if h.WantsControlPlane() {
		return h.Node.APIVersion == config.Version{}
	}
	seen, proven := h.NodeSeen(), h.Node.Proven[fsm.FileKubelet]
	return !h.Node.Started || proven == "" || !seen.Runs(fsm.Kubelet) && seen.Files[fsm.FileKubelet] != proven
}

// hasUnprovenManifest reports whether a control plane has lost one, or has one that it has yet to be ready with.
func hasUnprovenManifest(h *fsm.Host) bool {
	return slices.ContainsFunc(fsm.ControlPlane, func(service fsm.Service) bool {
		file := service.Files()[0]
		return h.NodeSeen().Files[file] != h.Node.Proven[file]
	})
}

// at returns the same fleet with another version of Kubernetes.
func (f Fleet) at(version config.Version) *Fleet {
	spec, kubernetes := *f.Spec, *f.Spec.Kubernetes
	kubernetes.Version, spec.Kubernetes, f.Spec = version, &kubernetes, &spec
	return &f
}

// For returns the fleet as it is for one host.
func (f *Fleet) For(h *fsm.Host) *Fleet {
	if version, held := f.heldAt[h.ID]; held {
		return f.fleetsAt[version]
	}
	return f
}

// For is [Fleet.For], with a memory of its own.
func (w *Wants) For(h *fsm.Host) *Wants {
	fleet := w.Fleet.For(h)
	if fleet == w.Fleet {
		return w
	}
	if w.heldBack[fleet] == nil {
		w.heldBack[fleet] = fleet.Wants()
	}
	return w.heldBack[fleet]
}
