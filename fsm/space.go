package fsm

import (
	"slices"
	"strings"
	"time"
)

// Percent is a share of the quota of etcd's database, rounded up. It is 0 if it is not known.
type Percent int

// The shares that rules go by.
const (
	HalfQuota   Percent = 50
	MostOfQuota Percent = 75
	NearQuota   Percent = 90
)

func percentOf(bytes, quota int64) Percent {
	return Percent(min(float64(bytes)/float64(quota)*100+1, 100))
}

// Towards returns the share at which one in so many parts of the room that is left has been used too.
// It lies far enough from p that a few pages more or less do not reach it.
func (p Percent) Towards(parts Percent) Percent { return p + max((100-p)/parts, 2) }

// JudgeSize sets what follows from the alarms and the database's sizes in bytes.
func (a *Answer) JudgeSize(size, inUse, quota int64) {
	const worthAPause = 100 << 20
	a.Size, a.Used = percentOf(size, quota), percentOf(inUse, quota)
	free, nearQuota := size-inUse, a.Size > NearQuota
	a.Fragmented = free > size/2 && free > min(worthAPause, quota/8) || nearQuota && free > size/5
	a.Full = nearQuota && slices.Contains(a.Alarms, NoSpace)
}

// CompactsAbove returns how much of its quota a member may use before reckon compacts. Where Kubernetes or etcd itself
// does that, reckon steps in only if they do not keep up.
func (s *State) CompactsAbove() Percent {
	if spec := s.Spec(); spec.Kubernetes != nil || strings.Trim(spec.Etcd.Args["auto-compaction-retention"], "0hms") != "" {
		return MostOfQuota
	}
	return HalfQuota
}

// steadySpace keeps a database's size from being news, unless it is large enough to be compacted and has changed much.
func (s *State) steadySpace(before, seen *Observation) *Observation {
	was, is := before.Answer, seen.Answer
	moved := func(a, b Percent) bool { return max(a, b) > s.CompactsAbove() && max(a, b) >= min(a, b).Towards(9) }
	if was == nil || is == nil || moved(was.Size, is.Size) || moved(was.Used, is.Used) {
		return seen
	}
	steady := *seen
	steady.Answer = new(*is)
	steady.Answer.Size, steady.Answer.Used = was.Size, was.Used
	return &steady
}

// Compaction is the last that reckon has made.
type Compaction struct {
	Time time.Time
	// Revision is the one that etcd was at. KeptRecent is as in the action.
	Revision   int64
	KeptRecent bool
}

// CompactsTo returns the first revision that a compaction keeps of a history. Revisions differ in size, so the older half
// may hold little. What came before the last compaction is sure to hold all the history that called for that one.
func (a Action) CompactsTo(first, last int64) int64 {
	if !a.KeepRecent {
		return last
	}
	return min(max((first+last)/2, a.KeepFrom), last)
}

func (s *State) noteCompaction(action Action, now time.Time) {
	s.Etcd.Compacted, s.Etcd.Compaction = now, Compaction{now, s.Etcd.Reached.Revision, action.KeepRecent}
	for _, h := range s.Hosts {
		h.Member.LeastUsed = 0
	}
	s.outdateMembers()
}

func (m *MemberRecord) noteUsed(used Percent) {
	if m.LeastUsed == 0 || used < m.LeastUsed {
		m.LeastUsed = used
	}
}
