package admit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// Submission is a valid cluster file that is offered as the next revision.
type Submission struct {
	fsm.RevisionRecord
	// Watched says that a daemon found it by watching the file. Previous is
	// then the digest of the spec that the file held before, if known.
	Watched  bool       `json:"watched,omitempty"`
	Previous fsm.Digest `json:"previous,omitempty"`
	// Tail is what a watched file ends in. CutFile is the path of one, it or another that it
	// names, which had a final line break and now stops in the middle of a line.
	Tail    config.Tail `json:"tail,omitzero"`
	CutFile string      `json:"cutFile,omitempty"`
	// Approved says that whoever submits it has approved it too.
	Approved bool `json:"approved,omitempty"`
}

// Revision judges a submission. It returns the fact to record, which is nil if
// nothing changes, or an error if the submission must be refused.
func Revision(s *fsm.State, submission Submission) (fsm.Fact, error) {
	record := submission.RevisionRecord
	if err := checkEdit(s, record.Spec); err != nil {
		return nil, err
	}
	if current := s.Revision; s.Phase == fsm.Kept && current != nil && current.Digest == record.Digest {
		if s.Held != nil && s.Held.Source == record.Source || s.Rejected != nil && s.Rejected.Source == record.Source {
			record.Number, record.Reason = current.Number, "the file is back at the revision in force"
			return &fsm.RevisionAccepted{RevisionRecord: record}, nil
		}
		return nil, nil
	}

	repeated := s.Held != nil && s.Held.Digest == record.Digest
	record.Number = s.Revisions + 1
	if repeated {
		record.Number = s.Held.Number
	}
	record.Reason = reasonToHold(s, submission)
	switch {
	case record.Reason == "":
		record.Tentative = submission.Watched && takesAway(s, record.Spec)
	case submission.Approved:
		record.ApprovedBy, record.Reason = record.By, "approved by "+record.By+", though "+record.Reason
	case repeated && (s.Held.Reason == record.Reason || s.Held.Source != record.Source):
		return nil, nil
	case undoes(s, submission) && s.Held != nil && s.Held.Source != record.Source:
		// To hold it would be to drop the edit that is held.
		return nil, fmt.Errorf("%s, and revision %d is held already; bring this file up to date", record.Reason, s.Held.Number)
	default:
		return &fsm.RevisionHeld{RevisionRecord: record}, nil
	}
	return &fsm.RevisionAccepted{RevisionRecord: record}, nil
}

// checkEdit refuses a change that no sequence of safe steps could make.
func checkEdit(s *fsm.State, next *config.Cluster) error {
	if next.Name != s.Cluster {
		return fmt.Errorf("the cluster's name cannot change from %q to %q; put the name back", s.Cluster, next.Name)
	}
	if s.Phase == fsm.Destroying {
		return errors.New("the cluster is being destroyed; let reckon destroy finish, then apply the file")
	}
	if err := checkKubernetesEdit(s, next); err != nil {
		return err
	}
	for _, h := range s.Hosts {
		if dir := s.DataDir(h); h.Member.Touched && !h.Condemned && dir != next.Etcd.DataDir {
			return fmt.Errorf("etcd.dataDir cannot change from %s to %s while hosts use it; put it back", dir, next.Etcd.DataDir)
		}
	}
	if !s.Etcd.Formed() {
		// Members may be running that have yet to say at which version.
		if s.Etcd.Founding != nil && s.Spec().Etcd.Version.Minor != next.Etcd.Version.Minor {
			return fmt.Errorf("etcd is being started as %s; keep etcd.version at that minor until it serves", s.Spec().Etcd.Version)
		}
		return nil
	}
	// The cluster runs at the version of its oldest member.
	var versions []config.Version
	for _, h := range s.Hosts {
		if h.Member.Version != (config.Version{}) {
			versions = append(versions, h.Member.Version)
		}
	}
	if len(versions) == 0 {
		versions = append(versions, s.Spec().Etcd.Version)
	}
	return checkVersionStep(slices.MinFunc(versions, config.Version.Compare), next.Etcd.Version)
}

// upgradeFloors holds, by minor, the oldest patch of the minor before from which etcd can move to it.
var upgradeFloors = map[int]config.Version{
	6: {Major: 3, Minor: 5, Patch: 32},
	7: {Major: 3, Minor: 6, Patch: 11},
}

func checkVersionStep(from, to config.Version) error {
	switch floor := upgradeFloors[from.Minor+1]; {
	case to.Minor == from.Minor:
		return nil
	case to.Minor < from.Minor:
		return fmt.Errorf("etcd cannot go back from %s to %s; keep etcd.version at 3.%d, or restore a backup from before the upgrade into a new state folder", from, to, from.Minor)
	case from.Compare(floor) < 0:
		return fmt.Errorf("etcd cannot go from %s to %s; go to %s or a later 3.%d first", from, to, floor, from.Minor)
	case to.Minor > from.Minor+1:
		return fmt.Errorf("etcd cannot go from %s to %s; go one minor at a time, to 3.%d first", from, to, from.Minor+1)
	}
	return nil
}

// reasonToHold says why a submission needs approval, if it does. The stricter
// of the two policies counts, so that an edit cannot lower its own guard.
func reasonToHold(s *fsm.State, submission Submission) string {
	next, current := submission.Spec, s.Revision
	policies := []config.Policy{next.Policy}
	if current != nil {
		policies = append(policies, current.Spec.Policy)
	}
	asks := func(approval config.Approval) bool {
		return slices.ContainsFunc(policies, func(policy config.Policy) bool { return policy.Approval == approval })
	}
	var dropped []*fsm.Host
	var dropsMore bool
	var large string
	for _, role := range roles {
		existing, going := removals(s, next, role)
		// What an earlier revision dropped counts too, but is not asked about twice.
		more := slices.ContainsFunc(going, func(h *fsm.Host) bool { return h.Wanted && h.Config.Has(role.Role) })
		if more && 2*len(going) >= existing && large == "" {
			large = fmt.Sprintf("it takes away %d of %d %s (%s)", len(going), existing, role.plural, fsm.Names(going))
		}
		dropped, dropsMore = append(dropped, going...), dropsMore || more
	}
	slices.SortFunc(dropped, func(a, b *fsm.Host) int { return a.ID.Compare(b.ID) })
	dropped = slices.Compact(dropped)
	switch {
	case submission.Watched && s.Phase == fsm.Destroyed:
		return "it would build the destroyed cluster again"
	case large != "":
		return large
	case dropsMore && slices.ContainsFunc(policies, func(policy config.Policy) bool { return len(dropped) > policy.MaxRemovals }):
		return fmt.Sprintf("it takes away more nodes than policy.maxRemovals (%s)", fsm.Names(dropped))
	case undoes(s, submission):
		return fmt.Sprintf("it would undo revision %d, which came from %s", current.Number, current.Source)
	}
	switch cut := whyCut(s, submission); {
	case cut != "":
		return cut
	case asks(config.ApprovalAlways):
		return "policy.approval is always"
	case !asks(config.ApprovalDisruptive) || current == nil:
		return ""
	case dropsMore || s.Etcd.Formed() && restartsMembers(current.Spec, next) || s.HasNodes() && restartsNodes(current.Spec, next):
		return "it removes or restarts members or nodes, and policy.approval is disruptive"
	}
	if what := cmp.Or(uninstalls(current.Spec, next), runsTask(s, current.Spec, next)); what != "" {
		return what + ", and policy.approval is disruptive"
	}
	return ""
}

// undoes reports whether a watched file lags behind another source. It may be
// passing through an edit that the other has made and taken back.
func undoes(s *fsm.State, submission Submission) bool {
	current := s.Revision
	return submission.Watched && current != nil && current.Source != submission.Source &&
		(current.Digest != submission.Previous || s.Superseded[submission.Digest])
}

// role is a role, and how to tell that a host has it in fact.
type role struct {
	config.Role
	plural string
	heldBy func(*fsm.State, *fsm.Host) bool
}

var roles = []role{
	{config.RoleEtcd, "etcd members", func(s *fsm.State, h *fsm.Host) bool { return s.InCluster(h) || exists(h.Member.Standing) }},
	{config.RoleControlPlane, "control planes", func(_ *fsm.State, h *fsm.Host) bool {
		return (h.HasControlPlane() || h.Node.Proven[fsm.FileAPIServer] != "") && (h.Node.Listed || exists(h.Node.Standing))
	}},
	{config.RoleWorker, "workers", func(_ *fsm.State, h *fsm.Host) bool {
		return h.IsWorker() && (h.Node.Listed || exists(h.Node.Standing))
	}},
}

func exists(machine fsm.Standing) bool {
	return machine.State != fsm.Absent && machine.State != fsm.Leaving
}

// removals counts the hosts that have a role in fact, and returns those of them to which the spec does not give it.
func removals(s *fsm.State, next *config.Cluster, role role) (existing int, dropped []*fsm.Host) {
	named := map[fsm.HostID]bool{}
	for _, node := range next.Nodes {
		named[fsm.IDOf(node)] = node.Has(role.Role)
	}
	for _, h := range s.Hosts {
		if h.Condemned || !role.heldBy(s, h) {
			continue
		}
		existing++
		if !named[h.ID] {
			dropped = append(dropped, h)
		}
	}
	return existing, dropped
}

func restartsMembers(current, next *config.Cluster) bool {
	return current.Etcd.Version != next.Etcd.Version || !maps.Equal(current.Etcd.Args, next.Etcd.Args)
}

// takesAway reports whether the spec could be the first part of a longer file.
func takesAway(s *fsm.State, next *config.Cluster) bool {
	for _, role := range roles {
		if _, dropped := removals(s, next, role); len(dropped) > 0 {
			return true
		}
	}
	if s.Revision == nil {
		return false
	}
	// A node has a Node to lose even while its host shows none of its roles.
	nodes := map[fsm.HostID]bool{}
	for _, node := range next.Nodes {
		nodes[fsm.IDOf(node)] = node.RunsKubelet()
	}
	if slices.ContainsFunc(s.Hosts, func(h *fsm.Host) bool { return h.Node.Listed && !nodes[h.ID] }) {
		return true
	}
	current := s.Spec()
	// A script or a list of manifests that is cut short is no less valid.
	ownSteps := func(spec *config.Cluster) string {
		return encode(config.Cluster{Vars: spec.Vars, Tasks: spec.Tasks, Addons: spec.Addons})
	}
	changesAddonFiles := len(next.Addons) > 0 && !maps.EqualFunc(current.Files, next.Files, bytes.Equal)
	return ownSteps(current) != ownSteps(next) || changesAddonFiles ||
		lacksKey(next.Etcd.Args, current.Etcd.Args) || lacksKey(next.HostAliases, current.HostAliases) || dropsKubernetesSettings(current, next)
}

// lacksKey reports whether the next map lacks a key of the current one.
func lacksKey[V any](next, current map[string]V) bool {
	for key := range current {
		if _, kept := next[key]; !kept {
			return true
		}
	}
	return false
}
