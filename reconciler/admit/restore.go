package admit

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// Snapshot describes an etcd snapshot that has been verified, and is offered for a restore.
type Snapshot struct {
	// Name tells a person where it comes from.
	Name     string     `json:"name"`
	SHA256   fsm.Digest `json:"sha256"`
	Bytes    int64      `json:"bytes"`
	Revision int64      `json:"etcdRevision"`
	// Version is the minor version of etcd that it is for, if that is known.
	Version config.Version `json:"version,omitzero"`
	// Cluster and Lineage are set for a backup. A bare snapshot goes by its Members.
	Cluster string   `json:"cluster,omitempty"`
	Lineage string   `json:"lineage,omitempty"`
	Members []fsm.ID `json:"members,omitempty"`
	// Foreign says that the operator knows it to be another cluster's.
	Foreign bool `json:"foreign,omitempty"`
	// RetiredSigner is as in [fsm.Restoration].
	RetiredSigner bool `json:"retiredSigner,omitempty"`
}

// affectedByRestore reports whether the host may be running etcd or an API server, or is meant to.
func affectedByRestore(s *fsm.State, h *fsm.Host) bool {
	// An earlier restore has removed every member from the list, and may not have stopped them all.
	unstopped := h.Member.Touched && h.Running() && (h.Identified() || s.Restore != nil && slices.Contains(slices.Concat(s.Restore.Stopping, s.Restore.Returned), h.ID))
	return !h.MustClean && (s.InCluster(h) || unstopped || h.Member.Wanted || h.WantsControlPlane() || h.HasControlPlane() && h.Node.Listed)
}

// OutOfReach returns the hosts that a restore would have to stop, and cannot.
func OutOfReach(s *fsm.State) []*fsm.Host {
	return fsm.Where(s.Hosts, func(h *fsm.Host) bool { return affectedByRestore(s, h) && (!h.Identified() || s.ClaimedByOther(h)) })
}

// CheckSnapshot says why a snapshot cannot be restored into the cluster, if it cannot.
func CheckSnapshot(s *fsm.State, snapshot Snapshot) error {
	known := func(id fsm.ID) bool { return s.Etcd.Retired[id] || s.HostOf(id) != nil }
	switch spec := s.Spec(); {
	case spec == nil || s.Phase != fsm.Kept:
		return fmt.Errorf("cluster %s has been destroyed, or was never built; restore it into a new state folder, with --state-dir, -f, and --key-file or --backup-key", s.Cluster)
	case spec.Etcd.External != nil:
		return errors.New("reckon only watches an external etcd, and does not restore it")
	case snapshot.Version.Minor > spec.Etcd.Version.Minor:
		return fmt.Errorf("%s is from etcd 3.%d, which %s cannot read; raise etcd.version first", snapshot.Name, snapshot.Version.Minor, spec.Etcd.Version)
	case snapshot.Cluster != "" && snapshot.Cluster != s.Cluster:
		return fmt.Errorf("%s is a backup of cluster %s, not of %s", snapshot.Name, snapshot.Cluster, s.Cluster)
	case snapshot.Cluster != "" && snapshot.Lineage != s.Etcd.Lineage && !slices.ContainsFunc(snapshot.Members, known):
		// A log that has adopted its cluster knows it by its members alone.
		return fmt.Errorf("%s is a backup of another cluster named %s, which had other keys; restore it into a new state folder, with --state-dir, -f, and --key-file or --backup-key", snapshot.Name, s.Cluster)
	case snapshot.Cluster == "" && s.Etcd.Lineage != "" && !snapshot.Foreign && !slices.ContainsFunc(snapshot.Members, known):
		return fmt.Errorf("%s is another cluster's: none of its members was ever one of %s; if you mean it, add --foreign", snapshot.Name, s.Cluster)
	}
	return nil
}

// Restore returns the request for a restore. off names the hosts that the operator confirms are powered off.
func Restore(s *fsm.State, snapshot Snapshot, off []string, by string, now time.Time) (fsm.Fact, error) {
	if err := CheckSnapshot(s, snapshot); err != nil {
		return nil, err
	}
	if s.Adopter != nil {
		return nil, errors.New("the cluster is being adopted; let reckon adopt finish first")
	}
	if s.Paused {
		return nil, errPaused
	}
	r := fsm.Restoration{
		Snapshot: snapshot.Name, SHA256: snapshot.SHA256, Bytes: snapshot.Bytes, Revision: restoredRevision(s, snapshot, now),
		Founding: fsm.Founding{Token: fmt.Sprintf("%s-%d", s.LogID, s.Sequence), Restores: true}, RetiredSigner: snapshot.RetiredSigner,
	}
	r.Bump = r.Revision - snapshot.Revision
	lost := OutOfReach(s)
	for _, name := range off {
		if !slices.ContainsFunc(lost, func(h *fsm.Host) bool { return h.ID.Name == name }) {
			return nil, fmt.Errorf("%s is not an unreachable etcd member or control plane; leave it out of --off", name)
		}
	}
	if unconfirmed := fsm.Where(lost, func(h *fsm.Host) bool { return !slices.Contains(off, h.ID.Name) }); len(unconfirmed) > 0 {
		return nil, fmt.Errorf("%s cannot be stopped, and may still be serving the old data; make each reachable, or power it off and name it with --off", fsm.Names(unconfirmed))
	}
	for _, h := range fsm.Where(s.Hosts, func(h *fsm.Host) bool { return affectedByRestore(s, h) }) {
		switch {
		case slices.Contains(lost, h):
			r.Off = append(r.Off, h.ID)
		case h.Maintenance != fsm.InService:
			return nil, fmt.Errorf("%s is in maintenance, and would have to be stopped; first: reckon uncordon %[1]s", h.ID.Name)
		case len(s.Twins(h)) > 0:
			return nil, fmt.Errorf("%s is changing its name or address; revert that edit first", h.ID.Name)
		default:
			if r.Stopping = append(r.Stopping, h.ID); h.Member.Wanted {
				r.Founding.Founders = append(r.Founding.Founders, h.ID)
			}
		}
	}
	if len(r.Founding.Founders) == 0 {
		return nil, errors.New("no etcd member in the file is reachable; put new hosts in it and apply it first, or restore into a new state folder, with --state-dir, -f, and --key-file or --backup-key")
	}
	return &fsm.RestoreRequested{Request: fsm.Request{By: by}, Restoration: r}, nil
}

// A restored cluster must begin above every revision that a client has seen, even one from
// after a restore that this log knows nothing of. So revisions also keep ahead of a clock
// that counts faster than any etcd can write.
const revisionMargin, revisionsPerSecond = 1_000_000_000, 100_000

var revisionEpoch = time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)

func restoredRevision(s *fsm.State, snapshot Snapshot, now time.Time) int64 {
	byClock := int64(now.Sub(revisionEpoch).Seconds()) * revisionsPerSecond
	return max(snapshot.Revision, s.Etcd.Bumped, byClock) + revisionMargin
}

// CancelRestore refuses once the restore is past its point of no return.
func CancelRestore(s *fsm.State, by string) (fsm.Fact, error) {
	switch {
	case s.Restore == nil:
		return nil, errors.New("no restore is under way, so there is nothing to cancel")
	case s.Restore.Committed:
		return nil, errors.New("the restore has given the old data up, and cannot be cancelled; let it finish, or restore another snapshot")
	}
	return &fsm.RestoreCancelled{By: by}, nil
}
