package fsm

import "slices"

// nextNodeState returns the state that the host's node enters now, or none.
func (s *State) nextNodeState(h *Host) (MachineState, string) {
	switch node := h.Node; {
	case node.State == Leaving:
		return s.afterNodeLeaving(h)
	case node.State == Absent && h.Unclaimed != nil && node.Listed && node.Touched:
		return Member, "it was adopted"
	case node.State == Absent:
		return s.beforeNodeJoins(h)
	case h.Condemned:
		return Leaving, "the cluster is being destroyed"
	case !node.Touched && node.Wanted:
		return Absent, "its host was reinstalled"
	case !node.Touched && !node.Listed:
		return Absent, "it goes on at another address"
	case !node.Wanted && (!node.Listed || node.Eviction != nil):
		return Leaving, "it is no longer a node in the file"
	case node.State == Certs || node.State == Installed:
		return s.beforeNodeJoins(h)
	case h.NeedsObservation() || !node.Wanted:
		return "", ""
	}
	switch unhealthyReason := s.NodeUnhealthyReason(h); {
	case h.Node.State != Healthy && unhealthyReason == "":
		return Healthy, "it is Ready"
	case h.Node.State == Healthy && unhealthyReason != "":
		return Degraded, unhealthyReason
	}
	return "", ""
}

func (s *State) beforeNodeJoins(h *Host) (MachineState, string) {
	if !h.Known() || h.NodeDeparting() || !h.Node.Touched || s.ClaimedByOther(h) || s.waitsForNodeTwin(h) {
		return "", ""
	}
	seen := h.NodeSeen()
	_, certified := seen.Certificates[FileKubeletCert]
	switch state := h.Node.State; {
	case state == Absent && certified && seen.Files[FileKubeCA] != "":
		return Certs, "its certificates are in place"
	case state == Certs && seen.Runs(Containerd) && seen.Files[FileKubelet] != "" && seen.Files[FileImages] != "":
		return Installed, "its host is prepared, and its programs and images are in place"
	case state == Installed && h.Node.Listed && h.Node.Started && seen.Object != nil && seen.Object.Exists:
		return Member, "its Node object exists"
	}
	return "", ""
}

// waitsForNodeTwin reports whether what lies on the host belongs to another of its names.
func (s *State) waitsForNodeTwin(h *Host) bool {
	return !h.Node.Listed && slices.ContainsFunc(s.Twins(h), func(twin *Host) bool { return twin.Node.Listed })
}

func (s *State) afterNodeLeaving(h *Host) (MachineState, string) {
	switch {
	case h.Busy > 0:
		return "", ""
	case h.Node.Listed && !h.NodeDeparting():
		return Member, "it is back in the file"
	case h.Node.Listed:
		return "", ""
	case !h.Node.Touched:
		return Absent, "its host is clean"
	case !h.NodeDeparting():
		return Absent, "it was deleted, and is back in the file"
	case !h.NeedsObservation() && (!h.Identified() || s.ClaimedByOther(h)):
		return Absent, "its Node is deleted; the clean-up of its host is owed"
	case !h.Wanted && s.successor(h) != nil:
		return Absent, "its host goes on under another name or address"
	}
	return "", ""
}

// movedTo returns the host that is the same node on the same machine, at the address that the file now gives.
func (s *State) movedTo(h *Host) *Host {
	if h.Wanted || !h.Node.Listed || h.Node.Eviction != nil || h.Busy > 0 {
		return nil
	}
	if to := s.Namesake(h); to != nil && !to.NodeDeparting() && to.Known() && to.MachineID == h.MachineID {
		return to
	}
	return nil
}
