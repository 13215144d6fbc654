package fsm

import (
	"fmt"
	"slices"

	"github.com/reckon/reckon/events"
)

// Advance records all that follows from what is known: it walks each
// machine as far as the facts carry it, forgets the hosts that have left, and
// notes the loss and return of quorum.
func (d *Draft) Advance() {
	for len(d.news) > 0 && d.err == nil {
		d.Record(d.news[0])
	}
	d.cancelVoidRestore()
	for _, h := range slices.Clone(d.Hosts) {
		if to := d.movedTo(h); to != nil {
			d.Record(&hostMoved{to.ID, h.ID.Address})
		}
	}
	for _, h := range slices.Clone(d.Hosts) {
		d.walk(h, events.KindNode, d.nextNodeState)
		d.walk(h, events.KindMember, d.nextState)
		if h.backFromReboot() {
			d.Record(&hostRebooted{h.ID})
		}
		if reason := d.reasonToForget(h); reason != "" {
			d.Record(&hostForgotten{h.ID, reason})
		}
	}
	d.noteQuorum()
	if d.Phase == Destroying && d.Settled() && !slices.ContainsFunc(d.Hosts, (*Host).Identified) {
		d.Record(&destroyed{})
	}
}

func (d *Draft) walk(h *Host, machine events.Kind, next func(*Host) (MachineState, string)) {
	for d.err == nil {
		to, reason := next(h)
		if to == "" {
			return
		}
		d.Record(&Transition{machine, h.ID, events.Transition{From: string(h.standing(machine).State), To: string(to), Reason: reason}})
	}
}

// nextState returns the state that the host's member enters now, or none.
func (s *State) nextState(h *Host) (MachineState, string) {
	switch state := h.Member.State; {
	case state == Leaving:
		return s.afterLeaving(h)
	case state != Absent && h.Condemned:
		return Leaving, "the cluster is being destroyed"
	case state != Absent && h.MemberDeparting() && (!s.InCluster(h) || s.beingRemoved(h)):
		return Leaving, "it is no longer a member in the file"
	case state == Absent || state == Certs || state == Installed:
		return s.beforeJoining(h)
	case !s.InCluster(h):
		return Absent, "it is no longer in the member list"
	case h.NeedsObservation(), h.Member.Dissent != nil && !s.AllHeard():
		return "", ""
	case state != Healthy && s.MemberHealthy(h):
		return Healthy, "it answers a linearizable read"
	case state == Healthy && !s.MemberHealthy(h):
		return Degraded, s.UnhealthyReason(h)
	}
	return "", ""
}

func (s *State) beforeJoining(h *Host) (MachineState, string) {
	state := h.Member.State
	if state == Absent && h.Unclaimed != nil && h.Member.ID != 0 {
		return Member, "it was adopted as " + h.Member.ID.String()
	}
	if state == Installed && h.Member.ID != 0 {
		return Member, "it is in the member list as " + h.Member.ID.String()
	}
	if !h.Known() || h.MemberDeparting() && !s.InCluster(h) || s.ClaimedByOther(h) {
		return "", ""
	}
	switch seen := h.Observation; {
	case state == Absent && seen.HasCertificates() && seen.ClaimsMember() && !s.waitsForTwin(h):
		return Certs, "its certificates are in place"
	case state == Absent && s.Serving(h):
		return Member, "it was found in the member list"
	case state != Absent && !h.Member.Touched:
		return Absent, "its host was reinstalled"
	case state == Certs && seen.HasSetup():
		return Installed, "its binaries and unit are in place"
	case state == Installed && s.InCluster(h) && s.DataOn(h) == OwnData:
		return Member, "it has started as a founder"
	}
	return "", ""
}

// waitsForTwin reports whether what lies on the host belongs to another of its names.
func (s *State) waitsForTwin(h *Host) bool {
	return !s.InCluster(h) && slices.ContainsFunc(s.Twins(h), s.InCluster)
}

func (s *State) afterLeaving(h *Host) (MachineState, string) {
	switch {
	case h.Busy > 0:
		return "", ""
	case s.InCluster(h):
		if !h.MemberDeparting() && !s.Etcd.Stale {
			return Member, "it is back in the file"
		}
		return "", ""
	case !h.Member.Touched:
		return Absent, "its host is clean"
	case !h.MemberDeparting():
		return Absent, "it was removed, and is back in the file"
	case !h.NeedsObservation() && (!h.Identified() || s.ClaimedByOther(h)):
		return Absent, "it is no member; the clean-up of its host is owed"
	case !h.Wanted && s.successor(h) != nil:
		return Absent, "its host goes on under another name or address"
	}
	return "", ""
}

func (s *State) beingRemoved(h *Host) bool {
	return slices.ContainsFunc(s.Open, func(open OpenAction) bool { return open.Verb == Remove && open.Host == h.ID })
}

// successor returns the host that has taken over a departing host's machine or address.
func (s *State) successor(h *Host) *Host {
	for _, twin := range s.Twins(h) {
		if twin.Known() && (twin.Wanted || s.InCluster(twin) || twin.Node.Listed) {
			return twin
		}
	}
	return nil
}

func (s *State) reasonToForget(h *Host) string {
	if h.Node.State != Absent || h.Node.Listed {
		return ""
	}
	// An add whose outcome is not yet known may still make it a member.
	if h.Wanted || h.Busy > 0 || h.Member.State != Absent || s.InCluster(h) || s.Etcd.Formed() && s.Etcd.Stale {
		return ""
	}
	switch successor := s.successor(h); {
	case !h.Touched():
		return "nothing of ours is on it"
	case successor != nil:
		return fmt.Sprintf("%s at %s has taken its place", successor.ID.Name, successor.ID.Address)
	case h.NeedsObservation() || h.Failure != nil:
		return ""
	case h.Impostor():
		return "another machine has its address"
	case s.ClaimedByOther(h):
		return "another cluster has claimed it"
	}
	return ""
}

// noteQuorum declares quorum lost only on evidence. Hosts that cannot be
// reached are no evidence: their members may be serving.
func (d *Draft) noteQuorum() {
	if !d.Etcd.Formed() || d.Disputed() {
		return
	}
	serving, cutOff, stopped, pending := 0, 0, 0, 0
	for _, h := range d.Hosts {
		switch {
		case !h.Member.Voter:
		case h.NeedsObservation() || h.Busy > 0:
			pending++
		case d.Serving(h):
			serving++
		case !h.Identified():
		case h.Running():
			cutOff++
		default:
			stopped++
		}
	}
	voters := d.Etcd.Voters()
	switch {
	case d.Etcd.QuorumLost && serving > 0:
		d.Record(&quorumRestored{})
	case !d.Etcd.QuorumLost && serving == 0 && pending == 0 && (cutOff > 0 || voters-stopped < Quorum(voters)):
		d.Record(&quorumLost{fmt.Sprintf("none of the %d voters steadily answers a linearizable read", voters)})
	}
}
