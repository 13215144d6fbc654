package fsm

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// The ports that etcd listens on.
const (
	ClientPort = "2379"
	PeerPort   = "2380"
)

// HostID identifies a host in the log. A name that moves to another internal
// address is another host, since the address is part of a member's identity.
type HostID struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

// IDOf returns the id of a node.
func IDOf(node config.Node) HostID { return HostID{node.Name, node.InternalAddress} }

// PeerAddress is where other members reach the host.
func (id HostID) PeerAddress() string { return id.at(PeerPort) }

// PeerURL is the host's entry in the member list.
func (id HostID) PeerURL() string { return "https://" + id.PeerAddress() }

// ClientURL is where clients reach the host.
func (id HostID) ClientURL() string { return "https://" + id.at(ClientPort) }

func (id HostID) at(port string) string {
	if strings.Contains(id.Address, ":") {
		return "[" + id.Address + "]:" + port
	}
	return id.Address + ":" + port
}

// Compare orders ids by name, then address.
func (id HostID) Compare(other HostID) int {
	return cmp.Or(cmp.Compare(id.Name, other.Name), cmp.Compare(id.Address, other.Address))
}

// Host is what is known of one host.
type Host struct {
	ID HostID
	// Config is from the last revision that named the host.
	Config config.Node
	// Wanted says that the revision in force names it.
	Wanted bool
	// MustClean says that it holds a destroyed cluster, and must be cleaned even if wanted.
	MustClean bool

	// HostKey and MachineID are the identity that has been accepted for it.
	HostKey   string
	MachineID string
	// Observation is the latest, however old. Failure is set if a later observation failed.
	Observation *Observation
	Failure     *Failure
	// Stale says that something may have changed the host since the last observation.
	Stale bool
	// Ahead says that the host has seen actions that this log does not hold.
	Ahead bool
	// Busy counts the open actions that are about the host or run on it.
	Busy int
	// Acted is when the last action about it ended, those of its node aside, which give its member no reason to recover.
	Acted time.Time

	// Unclaimed is set from the host's adoption until it bears this log's claim.
	Unclaimed *HostAdopted

	Maintenance Maintenance
	// Reboot is set from the request for one until the host is back in health.
	Reboot      *RebootRecord
	TaskHistory TaskHistory
	Member      MemberRecord
	Node        NodeRecord

	dataDir     string
	trusting    bool // the next observation's machine id is to be accepted
	unconfirmed bool
	// changed is the last event after which an observation must have begun to count.
	changed events.Sequence
}

// Maintenance is how far a drain has come.
type Maintenance string

// The stages of a drain.
const (
	InService Maintenance = ""
	Draining  Maintenance = "draining"
	Drained   Maintenance = "drained"
)

// Standing is what both machines of a host have.
type Standing struct {
	State MachineState
	Since time.Time
	// Wanted says that the revision in force gives the host a role of this machine.
	Wanted bool
	// Touched says that something of this machine may be on the host.
	Touched bool
	// Trial is set from its restart as the first of a roll, until it has stayed healthy.
	Trial *Trial
}

func (s Standing) inUse() bool { return s.Wanted || s.Touched || s.State != Absent }

// MemberRecord is the member machine of a host, with what its rules remember.
type MemberRecord struct {
	Standing
	// Stalls counts the times in a row that it was removed as a learner.
	Stalls int
	// Rebuilt holds when its data was lately set aside for being damaged.
	Rebuilt []time.Time
	ListEntry
}

// ListEntry is a place in the member list. It is cleared when the member is removed.
type ListEntry struct {
	ID      ID
	Voter   bool
	Started bool
	// Listed is when it was first seen in the list.
	Listed time.Time
	// HadData says that it has, or may have, run. Without its data it can never run again.
	HadData bool
	// Filesystem is where its data was last seen, or was to be made.
	Filesystem string
	// Version is what it last said that it runs.
	Version config.Version
	// Proven is what it had loaded when it last served.
	Proven Digests
	// Disrupted says that reckon restarted it and has not seen it serve since.
	Disrupted bool
	// Unmoved says that it was adopted, and has yet to run in reckon's layout.
	Unmoved bool
	// Defragmented is when reckon last did that to it.
	Defragmented time.Time
	// LeastUsed is the least that it has been seen to use of its quota since reckon last compacted.
	LeastUsed Percent
	// Revision is the last that the log knows it to have had.
	Revision int64
	// Dissent is set while it contradicts the log. GivenUp says that an operator has chosen other members' data over its own.
	Dissent *Dissent
	GivenUp bool

	// removing says that reckon has asked for its removal, and has not read the list since.
	removing bool
	latest   lastReport
	links    outages
}

// NeedsObservation reports whether an observation must come before anything is planned for the host.
func (h *Host) NeedsObservation() bool { return h.Stale || h.unconfirmed }

// Impostor reports whether another machine than the accepted one last answered at the host's address.
func (h *Host) Impostor() bool { return h.Observation != nil && h.Observation.MachineID != h.MachineID }

// Identified reports whether the last observation succeeded and found the accepted machine.
func (h *Host) Identified() bool { return h.Observation != nil && h.Failure == nil && !h.Impostor() }

// Known reports whether the host's observation may be acted on.
func (h *Host) Known() bool { return h.Identified() && !h.NeedsObservation() }

// Departing reports whether all of ours is to be taken off the host.
func (h *Host) Departing() bool { return !h.Wanted || h.MustClean }

// MemberDeparting reports whether etcd is to be taken off the host.
func (h *Host) MemberDeparting() bool { return !h.Member.Wanted || h.MustClean }

// Touched reports whether something of ours may be on the host.
func (h *Host) Touched() bool { return h.Member.Touched || h.Node.Touched }

// Running reports whether etcd was running at the last observation that succeeded.
func (h *Host) Running() bool { return h.Observation != nil && h.Observation.Process != nil }

// HasEtcdPod reports whether its member was last seen as kubeadm's static pod.
func (h *Host) HasEtcdPod() bool { return h.Observation != nil && h.Observation.EtcdPod }

// HasAlarm reports whether its member last knew of the alarm.
func (h *Host) HasAlarm(alarm Alarm) bool {
	return h.Identified() && h.Observation.Answer != nil && slices.Contains(h.Observation.Answer.Alarms, alarm)
}

// Leads reports whether the host's member led at the last observation.
func (h *Host) Leads() bool {
	return h.Identified() && h.Observation.Answer != nil && h.Observation.Answer.Leader
}

// Overtook reports whether the host may have changed since an observation that began at that point of the log.
func (h *Host) Overtook(began events.Sequence) bool { return began < h.changed }

// OvertookMachine is [Host.Overtook] for a machine that only the observation shows to be the host's. It may have been acted on under another name.
func (s *State) OvertookMachine(h *Host, seen *Observation, began events.Sequence) bool {
	return seen != nil && seen.MachineID != h.MachineID && began < s.lastEnds[seen.MachineID]
}

// outdate says that the hosts may have changed, so that fresh observations are owed.
func (s *State) outdate(hosts ...*Host) {
	for _, h := range hosts {
		h.Stale, h.changed = true, s.Sequence
	}
}

func (s *State) outdateMembers() { s.outdate(Where(s.Hosts, s.InCluster)...) }

func (h *Host) touchMember(dataDir string) {
	if !h.Member.Touched {
		h.Member.Touched, h.dataDir = true, dataDir
	}
}

// noteCleaned ends MustClean once nothing of ours is left on the host.
func (h *Host) noteCleaned() { h.MustClean = h.MustClean && h.Touched() }
