package fsm

import "slices"

// The conditions of the member machine. Each returns the reason that its event gets in the log.

func memberDropped(s *State, h *Host) string {
	if h.MustClean {
		return "the cluster is being destroyed"
	}
	return because(h.MemberDeparting() && (!s.InCluster(h) || s.beingRemoved(h)), "it is no longer a member in the file")
}

func memberAdopted(_ *State, h *Host) string {
	if h.Unclaimed == nil || h.Member.ID == 0 {
		return ""
	}
	return "it was adopted as " + h.Member.ID.String()
}

func memberCertified(s *State, h *Host) string {
	seen := h.Observation
	return because(s.memberMayGrow(h) && seen.HasCertificates() && seen.ClaimsMember() && !s.waitsForTwin(h), "its certificates are in place")
}

func memberFound(s *State, h *Host) string {
	return because(s.memberMayGrow(h) && s.Serving(h), "it was found in the member list")
}

func memberJoined(s *State, h *Host) string {
	if h.Member.ID != 0 {
		return "it is in the member list as " + h.Member.ID.String()
	}
	return because(s.memberMayGrow(h) && h.Member.Touched && s.InCluster(h) && s.DataOn(h) == OwnData, "it has started as a founder")
}

func memberWiped(s *State, h *Host) string {
	return because(s.memberMayGrow(h) && !h.Member.Touched, "its host was reinstalled")
}

func memberInstalled(s *State, h *Host) string {
	return because(s.memberMayGrow(h) && h.Observation.HasSetup(), "its binaries and unit are in place")
}

func memberUnlisted(s *State, h *Host) string {
	return because(!s.InCluster(h), "it is no longer in the member list")
}

func memberServes(s *State, h *Host) string {
	return because(s.memberHealthKnown(h) && s.MemberHealthy(h), "it answers a linearizable read")
}

func memberFails(s *State, h *Host) string {
	if !s.memberHealthKnown(h) || s.MemberHealthy(h) {
		return ""
	}
	return s.UnhealthyReason(h)
}

func memberStays(s *State, h *Host) string {
	return because(h.Busy == 0 && s.InCluster(h) && !h.MemberDeparting() && !s.Etcd.Stale, "it is back in the file")
}

func memberLeft(s *State, h *Host) string {
	switch {
	case h.Busy > 0 || s.InCluster(h):
		return ""
	case !h.Member.Touched:
		return "its host is clean"
	case !h.MemberDeparting():
		return "it was removed, and is back in the file"
	case s.cannotClean(h):
		return "it is no member; the clean-up of its host is owed"
	}
	return because(!h.Wanted && s.successor(h) != nil, "its host goes on under another name or address")
}

// memberMayGrow reports whether what was seen on the host counts towards its member.
func (s *State) memberMayGrow(h *Host) bool {
	return h.Known() && (!h.MemberDeparting() || s.InCluster(h)) && !s.ClaimedByOther(h)
}

// memberHealthKnown is false while an observation is due, or while the member's dissent awaits the others' answers.
func (s *State) memberHealthKnown(h *Host) bool {
	return !h.NeedsObservation() && (h.Member.Dissent == nil || s.AllHeard())
}

// waitsForTwin reports whether what lies on the host belongs to another of its names.
func (s *State) waitsForTwin(h *Host) bool {
	return !s.InCluster(h) && slices.ContainsFunc(s.Twins(h), s.InCluster)
}

func (s *State) beingRemoved(h *Host) bool {
	return slices.ContainsFunc(s.Open, func(open OpenAction) bool { return open.Verb == Remove && open.Host == h.ID })
}

// cannotClean reports whether the host was found out of reach, or to be no longer ours.
func (s *State) cannotClean(h *Host) bool {
	return !h.NeedsObservation() && (!h.Identified() || s.ClaimedByOther(h))
}
