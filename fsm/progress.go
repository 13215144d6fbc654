package fsm

import "github.com/reckon/reckon/events"

// Progress is how far a member has come. Within one history of a cluster it never goes back.
type Progress struct {
	Revision int64 `json:"revision,omitempty"`
	// Leader is whom the member follows. Term is set only if that is the member itself, since no other's is sure to be current.
	Leader ID     `json:"leader,omitempty"`
	Term   uint64 `json:"term,omitempty"`
}

// Behind reports whether a linearizable read that found p cannot have come after one that found the other.
func (p Progress) Behind(other Progress) bool {
	return p.Revision < other.Revision || p.Term != 0 && (p.Term < other.Term || p.Term == other.Term && p.Leader != other.Leader)
}

// furthest returns the higher revision of the two, with the later term and its leader.
func (p Progress) furthest(other Progress) Progress {
	if other.Term > p.Term {
		p.Term, p.Leader = other.Term, other.Leader
	}
	p.Revision = max(p.Revision, other.Revision)
	return p
}

// Sample is a recent write. New writes soon carry a cluster that has gone back past its old revision, and do not bring this one back.
// It names a key, so it stays out of the log.
type Sample struct {
	Revision int64 `json:"revision"`
	// Key is in hexadecimal. Digest is that of its value and versions, before the write and after.
	Key    string `json:"key"`
	Digest Digest `json:"digest"`
}

// Sampled returns the last revision at which this process has tried to take a sample.
func (s *State) Sampled() int64 { return s.Etcd.sampled }

// Bookmark is the furthest that any member has been seen to come.
//
// A cluster at rest appends nothing, however much is written to it, so the log learns of that only along with other
// news. What observations have found since is kept beside the log. It decides what counts as a contradiction, and no plan reads it.
type Bookmark struct {
	// Log, Cluster and Since name the history that it is of.
	Log     string          `json:"log"`
	Cluster ID              `json:"cluster"`
	Since   events.Sequence `json:"since"`
	Progress
	Sample Sample `json:"sample,omitzero"`
}

// Bookmark returns the present one.
func (s *State) Bookmark() Bookmark {
	return Bookmark{s.LogID, s.Etcd.Cluster, s.Etcd.history, s.Etcd.Reached.furthest(s.Etcd.unlogged), s.Etcd.sample}
}

// Recall takes in a bookmark that an earlier process has left, unless its history has been given up.
func (s *State) Recall(earlier Bookmark) {
	present := s.Bookmark()
	if present.Progress, present.Sample = earlier.Progress, earlier.Sample; present == earlier {
		s.Etcd.unlogged, s.Etcd.sample = s.Etcd.unlogged.furthest(earlier.Progress), earlier.Sample
	}
}

// beginHistory forgets how far the members have come, and ends what was meant for the data as it was.
func (s *State) beginHistory(from Progress) {
	s.Etcd.Reached, s.Etcd.unlogged, s.Etcd.history = from, Progress{}, s.Sequence
	s.Etcd.sample, s.Etcd.sampled, s.Etcd.Compaction.Revision = Sample{}, 0, 0
	s.Backups.Chain, s.Backups.EarlyInARow, s.Recovery = Chain{}, 0, nil
}

// reading is the part of an event about a host that tells the log how far etcd has come.
type reading struct {
	// Revision is the last that the host's member was seen with.
	Revision int64    `json:"etcdRevision,omitempty"`
	Reached  Progress `json:"etcdReached,omitzero"`
}

func (s *State) readingOf(h *Host) reading {
	if !s.InCluster(h) {
		return reading{}
	}
	return reading{h.Member.latest.Revision, s.Bookmark().Progress}
}

func (r reading) note(s *State, h *Host) {
	if s.Etcd.Reached = s.Etcd.Reached.furthest(r.Reached); r.Revision != 0 {
		h.Member.Revision = r.Revision
	}
}

// NeedsRevision reports whether this process has yet to learn the revision of a member that has stopped answering.
func (h *Host) NeedsRevision() bool { return h.Member.ID != 0 && !h.Member.latest.fromDisk }
