package fsm

import (
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// RevisionRecord describes a revision, whose spec lies beside the log.
type RevisionRecord struct {
	events.Revision
	Digest Digest `json:"digest"`
	// Stored names the spec's blob, if that refers to others for the content of files. Otherwise Digest does.
	Stored Digest `json:"stored,omitempty"`
	// Tentative says that it came from a watched file and takes something
	// away, as a half-written file would.
	Tentative bool            `json:"tentative,omitempty"`
	Spec      *config.Cluster `json:"-"`
}

func (r *RevisionRecord) record() *RevisionRecord { return r }

// RevisionAccepted puts a revision in force. With the number of the one in
// force already, it says that the file has come back to it.
type RevisionAccepted struct{ RevisionRecord }

func (*RevisionAccepted) about() (events.Type, HostID) { return events.RevisionAccepted, HostID{} }

func (f *RevisionAccepted) apply(s *State, now time.Time) error {
	s.Held, s.Rejected = nil, nil
	if s.Revision != nil && s.Revision.Number == f.Number {
		return nil
	}
	previous := s.Spec()
	if s.Revision != nil {
		s.Superseded[s.Revision.Digest] = true
	}
	s.noteDroppedTasks(previous, f.RevisionRecord)
	s.Revision = &Revision{f.RevisionRecord, now}
	s.Revisions = max(s.Revisions, f.Number)
	s.Phase = Kept
	// The edit may be the very cure for what was failing.
	s.resetAttempts()
	s.forgetProofs()
	s.noteRevisionInRolls(previous)
	s.cancelRunIfEdited(previous)

	for _, h := range s.Hosts {
		h.Wanted, h.Member.Wanted, h.Node.Wanted = false, false, false
	}
	asksOtherwise := previous == nil || !sameQuestion(previous, f.Spec)
	if previous != nil && !sameAddons(previous, f.Spec) {
		s.doubtSystem()
		s.Kubernetes.Addons.Since, s.Kubernetes.Addons.PutBack = nil, nil
	}
	s.Kubernetes.Addons.Approved = nil
	// A node's own variables and labels can change what a task does, too.
	clear(s.taskProofs)
	if previous != nil && (!equal(previous.Tasks, f.Spec.Tasks) || !equal(previous.Vars, f.Spec.Vars)) {
		s.noteTaskEdits(previous, f.Spec)
	}
	for _, node := range f.Spec.Nodes {
		id := IDOf(node)
		h := s.Host(id)
		if h == nil {
			absent := Standing{State: Absent, Since: now}
			h = &Host{ID: id, Member: MemberRecord{Standing: absent}, Node: NodeRecord{Standing: absent}}
			s.Hosts = append(s.Hosts, h)
			s.roster.add(h)
		}
		if h.Config.Address != node.Address || h.Config.SSH != node.SSH || !slices.Equal(h.Config.Roles, node.Roles) || asksOtherwise {
			s.outdate(h)
		}
		if len(f.Spec.Tasks) > 0 && !equal(h.Config, node) {
			s.reconsiderTasks(h)
		}
		h.TaskHistory.Named = s.Sequence
		h.Config, h.Wanted, h.Member.Wanted, h.Node.Wanted = node, true, node.Has(config.RoleEtcd), node.RunsKubelet()
	}
	slices.SortFunc(s.Hosts, func(a, b *Host) int { return a.ID.Compare(b.ID) })
	s.listMembers(now)
	s.dropVoidFounding()
	s.shareSubnets()
	return nil
}

func (s *State) noteDroppedTasks(previous *config.Cluster, next RevisionRecord) {
	if previous != nil && next.Tentative {
		for _, task := range previous.Tasks {
			s.Dropped[task.Name] = previous
		}
	}
	for _, task := range next.Spec.Tasks {
		delete(s.Dropped, task.Name)
	}
}

// sameQuestion reports whether an observation of a host finds the same under both specs.
func sameQuestion(a, b *config.Cluster) bool {
	sameEndpoint := a.Kubernetes == nil || b.Kubernetes == nil ||
		a.Kubernetes.Endpoint == b.Kubernetes.Endpoint && a.Kubernetes.VirtualAddress == b.Kubernetes.VirtualAddress
	return sameEndpoint && a.Etcd.DataDir == b.Etcd.DataDir && equal(a.Etcd.External, b.Etcd.External) &&
		equal(a.Containerd, b.Containerd) && equal(a.HostAliases, b.HostAliases) && equal(a.Prepare, b.Prepare)
}

// RevisionHeld keeps a revision back until it is approved or replaced.
type RevisionHeld struct{ RevisionRecord }

func (*RevisionHeld) about() (events.Type, HostID) { return events.RevisionHeld, HostID{} }

func (f *RevisionHeld) apply(s *State, now time.Time) error {
	s.Held, s.Rejected = &Revision{f.RevisionRecord, now}, nil
	s.Revisions = max(s.Revisions, f.Number)
	return nil
}

// RevisionRejected says that a file was refused. Being a newer edit, it ends a hold on that file.
type RevisionRejected struct{ events.Revision }

func (*RevisionRejected) about() (events.Type, HostID) { return events.RevisionRejected, HostID{} }

func (f *RevisionRejected) apply(s *State, _ time.Time) error {
	if s.Rejected = f; s.Held != nil && s.Held.Source == f.Source {
		s.Held = nil
	}
	return nil
}
