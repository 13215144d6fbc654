package fsm

import "slices"

// The conditions of the node machine. Each returns the reason that its event gets in the log.

func nodeDropped(_ *State, h *Host) string {
	if h.MustClean {
		return "the cluster is being destroyed"
	}
	node := &h.Node
	leaves := node.Listed && node.Eviction != nil || !node.Listed && node.Touched
	return because(!node.Wanted && leaves, "it is no longer a node in the file")
}

func nodeAdopted(_ *State, h *Host) string {
	return because(h.Unclaimed != nil && h.Node.Listed && h.Node.Touched, "it was adopted")
}

func nodeCertified(s *State, h *Host) string {
	if !s.nodeMayGrow(h) {
		return ""
	}
	_, certified := h.NodeSeen().Certificates[FileKubeletCert]
	return because(certified && h.NodeSeen().Files[FileKubeCA] != "", "its certificates are in place")
}

func nodeJoined(s *State, h *Host) string {
	object := h.NodeSeen().Object
	return because(s.nodeMayGrow(h) && h.Node.Listed && h.Node.Started && object != nil && object.Exists, "its Node object exists")
}

func nodeWiped(_ *State, h *Host) string {
	switch {
	case h.Node.Touched:
		return ""
	case h.Node.Wanted:
		return "its host was reinstalled"
	}
	return because(!h.Node.Listed, "it goes on at another address")
}

func nodeInstalled(s *State, h *Host) string {
	seen := h.NodeSeen()
	return because(s.nodeMayGrow(h) && seen.Runs(Containerd) && seen.Files[FileKubelet] != "" && seen.Files[FileImages] != "",
		"its host is prepared, and its programs and images are in place")
}

func nodeServes(s *State, h *Host) string {
	return because(h.nodeHealthKnown() && s.NodeUnhealthyReason(h) == "", "it is Ready")
}

func nodeFails(s *State, h *Host) string {
	if !h.nodeHealthKnown() {
		return ""
	}
	return s.NodeUnhealthyReason(h)
}

func nodeStays(_ *State, h *Host) string {
	return because(h.Busy == 0 && h.Node.Listed && !h.NodeDeparting(), "it is back in the file")
}

func nodeLeft(s *State, h *Host) string {
	switch {
	case h.Busy > 0 || h.Node.Listed:
		return ""
	case !h.Node.Touched:
		return "its host is clean"
	case !h.NodeDeparting():
		return "it was deleted, and is back in the file"
	case s.cannotClean(h):
		return "its Node is deleted; the clean-up of its host is owed"
	}
	return because(!h.Wanted && s.successor(h) != nil, "its host goes on under another name or address")
}

// nodeMayGrow reports whether what was seen on the host counts towards its node.
func (s *State) nodeMayGrow(h *Host) bool {
	return h.Known() && !h.NodeDeparting() && h.Node.Touched && !s.ClaimedByOther(h) && !s.WaitsForNodeTwin(h)
}

func (h *Host) nodeHealthKnown() bool { return h.Node.Wanted && !h.NeedsObservation() }

// WaitsForNodeTwin reports whether what lies on the host belongs to another of its names.
func (s *State) WaitsForNodeTwin(h *Host) bool {
	return !h.Node.Listed && slices.ContainsFunc(s.Twins(h), func(twin *Host) bool { return twin.Node.Listed })
}
