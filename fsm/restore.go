package fsm

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
)

// Restoration is a restore with every choice that was made about it.
type Restoration struct {
	// Snapshot tells a person where the data comes from. SHA256 names the daemon's copy of it.
	Snapshot string `json:"snapshot"`
	SHA256   Digest `json:"sha256"`
	Bytes    int64  `json:"bytes"`
	// Bump is added to its revision, which makes Revision.
	Bump     int64 `json:"bump"`
	Revision int64 `json:"etcdRevision"`

	Founding Founding `json:"founding"`
	// Stopping are the hosts whose etcd and control plane must have stopped before a restored member starts.
	Stopping []HostID `json:"stopping"`
	// Off are those that an operator has vouched to be powered off.
	Off []HostID `json:"off,omitempty"`
	// RetiredSigner says that the log is from a backup whose service-account key has been retired since.
	RetiredSigner bool `json:"retiredSigner,omitempty"`
}

// RestoreRecord is how far a restore has come.
type RestoreRecord struct {
	Restoration
	// Saved says that a snapshot has been taken of the data that is to be given up.
	Saved bool
	// Committed says that it has been given up. Until then nothing has stopped.
	Committed bool
	// Returned holds those of Off that have been seen since, so that the operator's word for them no longer counts.
	Returned []HostID

	asked   events.Sequence
	askedAt time.Time
}

// RestoreRequested asks for etcd's data to be replaced by a snapshot's. It takes the place of any restore under way.
type RestoreRequested struct {
	Request
	Restoration
}

func (*RestoreRequested) about() (events.Type, HostID) { return events.ClusterRestoring, HostID{} }

func (f *RestoreRequested) apply(s *State, now time.Time) error {
	for _, id := range f.Founding.Founders {
		if s.Host(id) == nil {
			return noSuchHost(id)
		}
	}
	s.abandonRestore()
	s.Recovery = nil
	s.Restore = &RestoreRecord{Restoration: f.Restoration, asked: s.Sequence, askedAt: now}
	s.Etcd.Bumped, s.Etcd.RestoredFrom = max(s.Etcd.Bumped, f.Revision), ""
	if f.RetiredSigner {
		s.Kubernetes.beginKeyRotation(ServiceAccountKey, KeyRotation{Next: ReplaceKey, AfterRestore: true})
	}
	s.resetAttempts()
	for _, h := range s.Hosts {
		if !h.Rebooting() {
			h.Reboot = nil
			if s.Run != nil && s.Run.Reboots[h.ID] == RebootPending {
				// The run asks the host again afterwards.
				delete(s.Run.Reboots, h.ID)
			}
		}
	}
	return nil
}

func (r *RestoreRecord) noteSeen(id HostID) {
	if slices.Contains(r.Off, id) && !slices.Contains(r.Returned, id) {
		r.Returned = append(r.Returned, id)
	}
}

// abandonRestore drops a restore. If it had given the old data up, only another can follow.
func (s *State) abandonRestore() {
	if s.Restore != nil && s.Restore.Committed && !s.Etcd.Formed() {
		s.forgetEtcd()
	}
	s.Restore = nil
}

// Survivors returns the voters that are within reach and have their data.
func (s *State) Survivors() []*Host {
	return Where(s.Hosts, func(h *Host) bool { return h.Member.Voter && h.Identified() && s.DataOn(h) == OwnData })
}

// RestoreCancelled withdraws a restore that has stopped nothing yet.
type RestoreCancelled struct {
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
	Motive
}

func (*RestoreCancelled) about() (events.Type, HostID) {
	return events.ClusterRestoreCancelled, HostID{}
}

func (*RestoreCancelled) apply(s *State, _ time.Time) error {
	s.abandonRestore()
	s.resetAttempts()
	return nil
}

// cancelVoidRestore cancels a restore whose members an edit has changed in time.
func (d *Draft) cancelVoidRestore() {
	if d.Restore == nil || d.Restore.Committed {
		return
	}
	for _, id := range d.Restore.Founding.Founders {
		if h := d.Host(id); h == nil || !h.Member.Wanted {
			d.Record(&RestoreCancelled{Reason: id.Name + " is no longer an etcd member in the file"})
			return
		}
	}
}

// forgetEtcd gives up the cluster as it is. Its data is retired wherever that is found.
func (s *State) forgetEtcd() {
	e := &s.Etcd
	for _, peer := range e.Peers {
		e.Retired[peer.ID] = true
	}
	if e.Formed() {
		e.Former = append(e.Former, e.Cluster)
	}
	for _, h := range s.Hosts {
		// A restore that never came to a quorum has an id that only its data knows.
		if s.restoringOn(h) && h.Observation != nil && s.DataOn(h) == OwnData {
			e.Former = append(e.Former, h.Observation.Data.Cluster)
		}
		h.Member.ListEntry, h.Member.Stalls = ListEntry{}, 0
		s.outdate(h)
	}
	e.Membership, e.Founding, e.Awaited, e.Stale, e.QuorumLost, e.changed = Membership{}, nil, true, false, false, s.Sequence
	s.beginHistory(Progress{})
}

func (s *State) commitRestore() {
	s.forgetEtcd()
	s.putToUse()
	s.Restore.Committed = true
	s.part(s.Restore.askedAt)
	s.Etcd.Founding, s.Etcd.Awaited = &s.Restore.Founding, false
	s.Etcd.Lineage = cmp.Or(s.Etcd.Lineage, s.Restore.Founding.Token)
	s.dropCaches()
}

// part makes a new map, since orders share the old one.
func (s *State) part(at time.Time) {
	if len(s.unparted) == 0 {
		return
	}
	forks := map[string]time.Time{}
	for _, log := range s.unparted {
		forks[log] = at.UTC()
	}
	maps.Copy(forks, s.Forks)
	s.Forks, s.unparted = forks, nil
}

// dropCaches has every control plane and kubelet start afresh, since each may hold what etcd no longer does.
func (s *State) dropCaches() {
	k := &s.Kubernetes
	k.System, k.Unswept, k.changed, k.restored = nil, s.Spec().Kubernetes != nil, s.Sequence, s.Sequence
	// The binding may be an older one now, or gone, without anyone having revoked it.
	k.Admins.Bound = false
	k.recallKeys()
	for _, h := range s.Hosts {
		h.Node.StaleControlPlane, h.Node.StaleKubelet = h.HasControlPlane() || h.WantsControlPlane(), h.HasNode()
		h.Node.Disrupted, h.Node.Eviction = false, nil
	}
}

// restoringOn reports whether the host is to hold a restored member, of a cluster that has yet to form.
func (s *State) restoringOn(h *Host) bool {
	return !s.Etcd.Formed() && s.IsFounder(h) && s.Etcd.Founding.Restores && h.Member.Touched
}

func (s *State) finishRestore(action OpenAction) {
	if s.Restore != nil && action.Sequence > s.Restore.asked {
		s.Etcd.RestoredFrom = s.Restore.SHA256
		s.news, s.Restore = append(s.news, &restored{s.Restore.Snapshot, s.Restore.Revision}), nil
	}
}

type restored struct {
	Snapshot string `json:"snapshot"`
	Revision int64  `json:"etcdRevision"`
}

func (*restored) about() (events.Type, HostID)  { return events.ClusterRestored, HostID{} }
func (*restored) apply(*State, time.Time) error { return nil }

// inherit starts over from the revision in force, which is the operator's own file. Anyone who knows a recipient
// can make a backup, so all is forgotten but what is named here, and none of that is run or sent to a host as a program.
func (s *State) inherit(now time.Time) error {
	if s.Revision == nil {
		return errors.New("there is no cluster to inherit")
	}
	s.forgetEtcd()
	subnets := map[string]int{}
	for _, h := range s.Hosts {
		// Pods that are still running have their addresses in it, and so have the Nodes in the snapshot.
		if h.Node.Listed || subnets[h.ID.Name] == 0 {
			subnets[h.ID.Name] = h.Node.Subnet
		}
	}
	was := *s
	*s = *NewState(was.Cluster)
	s.LogID, s.Inherited, s.Sequence = was.LogID, append(was.Inherited, was.LogID), was.Sequence
	s.Forks, s.unparted = was.Forks, s.Inherited
	s.Revisions, s.Superseded, s.Defaults = was.Revisions, was.Superseded, was.Defaults
	s.fences, s.lastAction, s.lateClaims = was.fences, was.lastAction, was.lateClaims
	k := was.Kubernetes
	s.Etcd, s.Kubernetes = was.Etcd, Kubernetes{Keys: k.Keys, Rotation: k.Rotation, KeyRotations: k.KeyRotations, Unbridged: k.Unbridged, Admins: k.Admins, changed: was.Sequence}
	if err := (&RevisionAccepted{was.Revision.RevisionRecord}).apply(s, now); err != nil {
		return err
	}
	s.forgetHosts(now, subnets)
	return nil
}

// forgetHosts drops all that is known of the hosts, or under way on them, and gives the nodes these
// shares of the pod network. Hosts that the file no longer names are not this log's to touch.
func (s *State) forgetHosts(now time.Time, subnets map[string]int) {
	s.Restore, s.Run, s.Blocks, s.Open, s.Backups.Asked = nil, nil, nil, nil, 0
	clear(s.attempts)
	s.Hosts = slices.DeleteFunc(s.Hosts, func(h *Host) bool { return !h.Wanted })
	s.roster = newRoster()
	for _, h := range s.Hosts {
		*h = Host{
			ID: h.ID, Config: h.Config, Wanted: true,
			Member: MemberRecord{Standing: Standing{State: Absent, Since: now, Wanted: h.Member.Wanted}},
			Node:   NodeRecord{Standing: Standing{State: Absent, Since: now, Wanted: h.Node.Wanted}, Subnet: subnets[h.ID.Name]},
		}
		s.roster.add(h)
	}
	s.shareSubnets()
}
