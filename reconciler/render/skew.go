package render

import (
	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// runningVersion returns that of the oldest API server, if the file has a later minor
// version and a window or a canary may hold that back. Otherwise it returns none.
func runningVersion(s *fsm.State) (oldest config.Version) {
	spec := s.Spec()
	if len(spec.Policy.Windows) == 0 && spec.Policy.Canary == nil {
		return oldest
	}
	for _, h := range s.Hosts {
		version := h.Node.APIVersion
		older := version != (config.Version{}) && version.Minor < spec.Kubernetes.Version.Minor
		if older && (h.WantsControlPlane() || h.ServesAPI()) && (oldest == config.Version{} || version.Compare(oldest) < 0) {
			oldest = version
		}
	}
	return oldest
}

// For returns the fleet as it is for one host. A kubelet may not be newer than an API server, and an upgrade may
// wait for days. So a node that joins meanwhile, or a worker that has lost its kubelet, is set up with the version that runs.
func (f *Fleet) For(h *fsm.Host) *Fleet {
	if f.running == nil {
		return f
	}
	seen, proven := h.NodeSeen(), h.Node.Proven[fsm.FileKubelet]
	isNew := !h.Node.Started || proven == ""
	if h.WantsControlPlane() {
		isNew = h.Node.APIVersion == config.Version{}
	} else if !seen.Runs(fsm.Kubelet) && seen.Files[fsm.FileKubelet] != proven {
		isNew = true
	}
	if isNew {
		return f.running
	}
	return f
}

// at returns the same fleet with another version of Kubernetes.
func (f Fleet) at(version config.Version) *Fleet {
	spec, kubernetes := *f.Spec, *f.Spec.Kubernetes
	kubernetes.Version, spec.Kubernetes, f.Spec = version, &kubernetes, &spec
	return &f
}

// For is [Fleet.For], with a memory of its own.
func (w *Wants) For(h *fsm.Host) *Wants {
	fleet := w.Fleet.For(h)
	if fleet == w.Fleet {
		return w
	}
	if w.ofRunning == nil {
		w.ofRunning = fleet.Wants()
	}
	return w.ofRunning
}
