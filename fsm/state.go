package fsm

import (
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// State is the fold of one cluster's log.
type State struct {
	Cluster string
	LogID   string
	// Sequence is that of the last event.
	Sequence events.Sequence

	// Revision is in force. It is nil before the first is accepted.
	Revision *Revision
	// Held awaits approval, and Rejected is the latest file if that was refused.
	Held     *Revision
	Rejected *RevisionRejected
	// Revisions counts the revision numbers given out.
	Revisions int
	// Superseded holds the digests of those that were once in force.
	Superseded map[Digest]bool
	// Dropped holds, for each task that a watched file has dropped, the last spec that had it.
	Dropped map[string]*config.Cluster

	// Hosts holds the wanted hosts and those still to be left, sorted.
	Hosts      []*Host
	Etcd       Etcd
	Kubernetes Kubernetes
	Backups    Backups
	// Restore is set from the request for one until the restored members have a quorum.
	Restore *RestoreRecord
	// Recovery is the one under way, and Recovered the last if that has ended.
	Recovery, Recovered *Recovery
	// Run is the latest run of tasks that an operator has asked for.
	Run *TaskRun
	// Adopter is who has asked for an adoption, until that has ended.
	Adopter *Request
	// Inherited are the ids of the logs that this one has taken the place of, and whose hosts it takes over.
	Inherited []string
	// Forks says when this log parted from each that it was restored from, which may have gone on with another copy of the cluster.
	// Those in unparted are waiting for that restore.
	Forks    map[string]time.Time
	unparted []string
	// Releases holds the programs of each download that has been checked.
	Releases map[ReleaseID]Digests
	// Proved are the rolls that have passed their [Trial].
	Proved []Proof
	Rolls  Rolls
	// Overridden says that the revision's work need not wait for a window, until the cluster has converged.
	Overridden bool
	// Born is when the keys of a new cluster were made, until it first converges or a host is taken down.
	Born time.Time
	// Defaults holds those that the cluster has taken up.
	Defaults map[Default]bool

	// Open is sorted by sequence.
	Open   []OpenAction
	Blocks []Block

	Phase Phase
	// ReleaseForced says that a release does not wait for hosts that cannot be reached.
	ReleaseForced bool
	Paused        bool
	// Retries counts the times that an operator asked for another try.
	Retries int
	// Converged is the revision that the cluster has converged on, or 0.
	Converged int

	machine  machine
	roster   roster
	attempts map[attemptKey]Attempt
	// taskProofs holds what first hosts have shown of the tasks as they are now.
	taskProofs map[taskProofKey]TaskProof
	// attemptsReset is the last event that wiped out the attempts.
	attemptsReset events.Sequence
	// fences holds the last action that ran on each machine, and lastAction the last of all.
	fences     map[string]events.Sequence
	lastAction events.Sequence
	// lastEnds holds when the last action on each machine ended.
	lastEnds map[string]events.Sequence
	// news is an event that an outcome calls for.
	news []Fact
	// lateClaims holds until when a claim that was given up may still reach each machine.
	lateClaims map[string]time.Time
}

// Phase says whether the cluster is wanted at all.
type Phase string

// The phases. A new revision leads from Destroyed or Released back to Kept.
const (
	Kept       Phase = "kept"
	Destroying Phase = "destroying"
	Destroyed  Phase = "destroyed"
	Releasing  Phase = "releasing"
	Released   Phase = "released"
)

// Ended reports whether the log no longer has a cluster.
func (p Phase) Ended() bool { return p == Destroyed || p == Released }

// Revision is a version of the cluster file.
type Revision struct {
	RevisionRecord
	Since time.Time
}

// Etcd is what is known of the etcd cluster as a whole.
type Etcd struct {
	Authority *Authority
	Rotation  *Rotation
	Founding  *Founding
	// Lineage tells this cluster from others of its name. It outlasts a restore.
	Lineage string
	// Former are the cluster ids that it had before restores.
	Former []ID
	// Bumped is the highest revision that a restore has begun at.
	Bumped int64
	// RestoredFrom is the snapshot of the last restore that was asked for, once that has ended well.
	RestoredFrom Digest
	// Awaited says that its data lies in a snapshot alone, so that it must never be founded afresh.
	Awaited bool
	// Compacted is when it was last compacted, while NOSPACE lasts. Compaction outlasts the alarm.
	Compacted  time.Time
	Compaction Compaction
	// Membership is zero until the founders have been seen with a quorum.
	Membership
	// Retired holds the ids that were in the member list and have left it.
	Retired map[ID]bool
	// Stale says that an action may have changed the member list since it was read.
	Stale      bool
	QuorumLost bool
	// BeforeRemoval and BeforeUpgrade are the latest snapshots that were taken ahead of each.
	BeforeRemoval, BeforeUpgrade SnapshotRecord

	// Reached is the furthest that the log knows any member to have come.
	Reached Progress
	// unlogged is what observations have added to that. history is the event since which both count.
	unlogged Progress
	sample   Sample
	sampled  int64
	history  events.Sequence

	unconfirmed bool
	// changed is the last event after which a read of the list must have begun to count.
	changed events.Sequence
}

// SnapshotRecord says what a snapshot was taken for.
type SnapshotRecord struct {
	// Member is the one about to be removed, or 0 ahead of a change of version.
	Member  ID
	Version config.Version
	Taken   time.Time
}

// Formed reports whether the log holds a cluster id.
func (e *Etcd) Formed() bool { return e.Cluster != 0 }

// Known reports whether the member list may be acted on.
func (e *Etcd) Known() bool { return e.Formed() && !e.Stale && !e.unconfirmed }

// Voters counts the voters in the member list.
func (e *Etcd) Voters() int {
	return len(Where(e.Peers, func(peer Peer) bool { return !peer.Learner }))
}

// Block is something that stands in the way until a person removes it.
type Block struct {
	// Host is zero for a block of the whole cluster.
	Host HostID `json:"host,omitzero"`
	events.Block
}

// Same reports whether both are the same obstacle, whatever their wording.
func (b Block) Same(other Block) bool { return b.Host == other.Host && b.Reason == other.Reason }

// NewState returns the state of an empty log.
func NewState(cluster string) *State {
	return &State{
		Cluster:  cluster,
		Phase:    Kept,
		Etcd:     Etcd{Retired: map[ID]bool{}},
		Releases: map[ReleaseID]Digests{},

		Superseded: map[Digest]bool{}, Dropped: map[string]*config.Cluster{},
		Defaults: map[Default]bool{}, Rolls: Rolls{},

		machine:  newMachine(),
		roster:   newRoster(),
		attempts: map[attemptKey]Attempt{},
		fences:   map[string]events.Sequence{},
		lastEnds: map[string]events.Sequence{},

		lateClaims: map[string]time.Time{},
		taskProofs: map[taskProofKey]TaskProof{},
	}
}

// Spec returns the spec in force, or nil.
func (s *State) Spec() *config.Cluster {
	if s.Revision == nil {
		return nil
	}
	return s.Revision.Spec
}

// ClaimMayArrive returns until when a command that was given up may yet claim
// the host. A clean-up takes away the fence that would shut it out.
func (s *State) ClaimMayArrive(h *Host) time.Time { return s.lateClaims[h.MachineID] }

// Doubt marks all that the log says of hosts as unconfirmed, as it is to a
// process that has just started: nothing is planned for a host before an observation.
// An observation that finds no change lifts the mark without an event.
func (s *State) Doubt() {
	s.Etcd.unconfirmed = true
	for _, h := range s.Hosts {
		h.unconfirmed = true
	}
}

// Confirmed reports whether every host has been observed since [State.Doubt].
func (s *State) Confirmed() bool {
	return !slices.ContainsFunc(s.Hosts, func(h *Host) bool { return h.unconfirmed })
}

// Settled reports whether no action is open and no observation is owed.
func (s *State) Settled() bool {
	return len(s.Open) == 0 && !slices.ContainsFunc(s.Hosts, (*Host).NeedsObservation)
}

// SlotsInUse counts the open actions that hold one.
func (s *State) SlotsInUse() int {
	slots := 0
	for _, open := range s.Open {
		if open.Verb.HoldsSlot() {
			slots++
		}
	}
	return slots
}

// Unbuilt reports whether nothing of the cluster has been seen to serve.
func (s *State) Unbuilt() bool { return !s.Etcd.Formed() && s.Kubernetes.System == nil }

// InCluster reports whether the host is in the member list or, before there is
// one to read, among the founders.
func (s *State) InCluster(h *Host) bool {
	return h.Member.ID != 0 || !s.Etcd.Formed() && s.IsFounder(h)
}

// HasVote reports whether the host's member has a vote, or will as a founder.
func (s *State) HasVote(h *Host) bool { return h.Member.Voter || !s.Etcd.Formed() && s.IsFounder(h) }

// Voters counts the members that have one.
func (s *State) Voters() int {
	if !s.Etcd.Formed() && s.Etcd.Founding != nil {
		return len(s.Etcd.Founding.Founders)
	}
	return s.Etcd.Voters()
}

// HasMember reports whether the host's member machine is of any concern.
func (s *State) HasMember(h *Host) bool { return h.Member.inUse() || s.InCluster(h) }

// HoldsMember reports whether a member runs on the host, or has its data there.
func (s *State) HoldsMember(h *Host) bool {
	return s.InCluster(h) && h.Observation != nil && (h.Running() || s.DataOn(h) == OwnData)
}

// InUse reports whether there is anything of the cluster on the host for a task to disturb.
func (s *State) InUse(h *Host) bool { return s.HoldsMember(h) || h.RunsNode() }

// IsFounder reports whether the host was chosen to found the cluster.
func (s *State) IsFounder(h *Host) bool {
	return s.Etcd.Founding != nil && slices.Contains(s.Etcd.Founding.Founders, h.ID)
}

// ticket names the one start of the host that may make a new write-ahead log.
func (s *State) ticket(h *Host) string {
	switch {
	case h.Member.ID != 0 && !h.Member.Voter:
		return h.Member.ID.String()
	case s.IsFounder(h):
		return s.Etcd.Founding.Token
	}
	return ""
}

// DataDir returns the data folder on the host, which for one that still holds
// a destroyed cluster need not be the spec's.
func (s *State) DataDir(h *Host) string {
	if h.Member.Touched {
		return h.dataDir
	}
	return s.Spec().Etcd.DataDir
}

// ClaimedByOther reports whether the host was last seen with another log's claim.
func (s *State) ClaimedByOther(h *Host) bool {
	return h.Observation != nil && h.Observation.Claim != nil && h.Observation.Claim.Log != s.LogID && !slices.Contains(s.Inherited, h.Observation.Claim.Log)
}

// Alarmed reports whether a serving member last knew of the alarm.
func (s *State) Alarmed(alarm Alarm) bool {
	return slices.ContainsFunc(s.Hosts, func(h *Host) bool { return s.Serving(h) && slices.Contains(h.Observation.Answer.Alarms, alarm) })
}
