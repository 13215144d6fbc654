package fsm

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Link is a connection from a member to another's peer port that is not known to work.
type Link struct {
	To HostID `json:"to"`
	// Error says why it failed. It is empty if the other member was down, and so was not tried.
	Error string `json:"error,omitempty"`
	// Source is the address that the other member saw it come from, if it refused it for that.
	Source string `json:"source,omitempty"`
}

// Failed reports whether the link was tried.
func (l Link) Failed() bool { return l.Error != "" }

// Describe says what is wrong with a link that has failed, and how to fix it.
func (l Link) Describe(from HostID) (message, fix string) {
	if l.Source != "" {
		return fmt.Sprintf("the connections of %s reach %s from the address %s, not from %s, and etcd refuses them: %s", from.Name, l.To.Name, l.Source, from.Address, l.Error),
			fmt.Sprintf("on %s, make %s the source of the route that \"ip route get %s\" shows, as by giving %s a host-only prefix, or exempt port %s from NAT",
				from.Name, from.Address, l.To.Address, l.Source, PeerPort)
	}
	message = fmt.Sprintf("%s cannot reach the peer port of %s, %s: %s", from.Name, l.To.Name, l.To.PeerAddress(), l.Error)
	if strings.Contains(l.Error, "remote error: tls:") {
		// The other end has answered, so no firewall is in the way.
		return message, "the port is open, but etcd ends the TLS handshake; reckon replaces a missing or damaged certificate by itself, " +
			"and if this lasts, journalctl -u etcd on " + l.To.Name + " says why"
	}
	fix = fmt.Sprintf("open TCP port %s between the members, both ways, as with plain iptables on %s: iptables -I INPUT -s %s -p tcp --dport %[1]s -j ACCEPT; "+
		"if it is open, ping -M do -s 1472 %[3]s there shows whether large packets are lost", PeerPort, l.To.Name, from.Address)
	if _, err := netip.ParseAddr(l.To.Address); err != nil {
		fix = "check that " + l.To.Address + " resolves on " + from.Name + ", and " + fix
	}
	return message, fix
}

// LinkTo returns the member's link to another, unless that was last seen to work.
func (h *Host) LinkTo(other *Host) (Link, bool) {
	if h.Observation != nil {
		if i := slices.IndexFunc(h.Observation.Links, func(link Link) bool { return link.To == other.ID }); i >= 0 {
			return h.Observation.Links[i], true
		}
	}
	return Link{}, false
}

// CrashLooping reports whether the host's etcd was last seen to end again and again.
func (h *Host) CrashLooping() bool {
	return h.Observation != nil && h.Observation.Stability == Unstable
}

// Serving reports whether the host was last seen as a voter of this cluster that answers a linearizable read.
// That one which comes and goes did so at some moment does not count.
func (s *State) Serving(h *Host) bool {
	if !h.Identified() || !h.Member.Voter || h.Member.GivenUp || h.Observation.unstable() {
		return false
	}
	answer := h.Observation.Answer
	return answer != nil && answer.Serving && answer.Cluster == s.Etcd.Cluster && answer.Member == h.Member.ID
}

// Live reports whether the host's member is serving, and may be expected to go on: its host is not in maintenance.
func (s *State) Live(h *Host) bool { return s.Serving(h) && h.Maintenance != Drained }

// MemberHealthy reports whether the host's member serves, stays up, agrees with the log, and has its links both ways.
func (s *State) MemberHealthy(h *Host) bool { return s.HealthyWithout(h, nil) }

// HealthyWithout is [State.MemberHealthy] in a cluster that another member has left.
func (s *State) HealthyWithout(h, gone *Host) bool {
	return s.Serving(h) && h.Observation.Stability == Steady && h.Observation.Contact == Steady && h.Member.Dissent == nil &&
		s.PartedFrom(h, gone) == nil && s.StrayURL(h) == ""
}

// StrayURL returns the peer URL that the member list has for the host's member, if someone has changed that to another than the host's.
// The connections that the member opens itself keep it serving meanwhile.
func (s *State) StrayURL(h *Host) string {
	if i := slices.IndexFunc(s.Etcd.Peers, func(peer Peer) bool { return peer.ID == h.Member.ID && peer.URL != h.ID.PeerURL() }); i >= 0 {
		return s.Etcd.Peers[i].URL
	}
	return ""
}

// PartedFrom returns a member with which the host's has no link one way or the other, if the fault may lie with the host.
// It lies with whichever end has more broken links, so that one host's firewall does not count every member out.
func (s *State) PartedFrom(h, gone *Host) *Host {
	parted := s.parted(h, gone)
	return First(parted, func(other *Host) bool { return len(s.parted(other, gone)) <= len(parted) })
}

func (s *State) parted(h, gone *Host) []*Host {
	fails := func(from, to *Host) bool {
		link, _ := from.LinkTo(to)
		return link.Failed()
	}
	return Where(s.Hosts, func(other *Host) bool {
		return other.Member.Voter && other != gone && s.Serving(other) && s.Serving(h) && (fails(h, other) || fails(other, h))
	})
}

// noteLinks asks for another observation wherever a link to a member that serves has gone untried.
func (s *State) noteLinks(h *Host) {
	if !s.Serving(h) {
		return
	}
	untried := func(from, to *Host) bool {
		link, doubtful := from.LinkTo(to)
		return doubtful && !link.Failed()
	}
	for _, other := range s.Hosts {
		if !other.Member.Voter || !s.Serving(other) {
			continue
		}
		if untried(other, h) {
			s.outdate(other)
		}
		if untried(h, other) {
			s.outdate(h)
		}
	}
}

// UnhealthyReason says why a host's member is not healthy.
func (s *State) UnhealthyReason(h *Host) string {
	switch seen := h.Observation; {
	case h.Failure != nil || seen == nil:
		return "its host cannot be reached"
	case h.Impostor():
		return "another machine has its address"
	case h.Member.Dissent != nil:
		return "it contradicts the other members, or the log"
	case h.Member.GivenUp:
		return "an operator has given its data up"
	case seen.Stability == Unstable:
		return "etcd ends again and again"
	case seen.Contact != Steady:
		return "etcd keeps losing touch with its leader"
	case seen.Process == nil && s.DataOn(h) != OwnData:
		return "etcd is not running, and its data is not there"
	case seen.Process == nil:
		return "etcd is not running"
	case seen.Answer == nil:
		return "etcd is running but does not answer"
	case s.Restore != nil && s.Restore.Committed:
		return "it is being restored"
	case seen.Answer.Member != h.Member.ID:
		return "etcd answers as another member"
	case seen.Answer.Serving && seen.Stability == Interrupted:
		return "etcd ended by itself a moment ago"
	case s.StrayURL(h) != "":
		return "the member list has it at " + s.StrayURL(h) + ", not at " + h.ID.PeerURL()
	}
	if other := s.PartedFrom(h, nil); other != nil {
		return fmt.Sprintf("its peer connections with %s do not work both ways", other.ID.Name)
	}
	return "etcd cannot reach a quorum"
}
