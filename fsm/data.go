package fsm

import "slices"

// DataStatus says whose the data on a host is.
type DataStatus int

// What a data folder may hold.
const (
	// NoData means no write-ahead log, on the filesystem where one would be.
	NoData DataStatus = iota
	// OwnData belongs to the host's own member.
	OwnData
	// RetiredData belongs to a member of this cluster that has been removed or given up, or is from before a restore.
	RetiredData
	// ForeignData is anyone else's, or unreadable and not known to be the member's.
	ForeignData
	// HiddenData means that the member's filesystem is not the one there now.
	HiddenData
	// UnknownData means that the host could not be examined that far.
	UnknownData
)

// DataOn judges the data that the host was last seen with.
func (s *State) DataOn(h *Host) DataStatus {
	seen := h.Observation
	switch data := seen.Data; {
	case seen.Preflight.Incomplete():
		return UnknownData
	case data == nil && h.Member.Filesystem != "" && h.Member.Filesystem != seen.Filesystem:
		return HiddenData
	case data == nil:
		return NoData
	case s.restoringOn(h):
		if seen.Restored == s.Etcd.Founding.Token && data.Member != 0 {
			return OwnData
		}
		return RetiredData
	case h.Member.GivenUp && (data.Member == h.Member.ID || data.Member == 0):
		return RetiredData
	case data.Member == 0 && h.Member.HadData && h.Member.Filesystem == seen.Filesystem:
		// It lies where the member's own did, and etcd is the judge of whether it can be used.
		return OwnData
	case data.Member == 0:
		return ForeignData
	case !s.Etcd.Formed() && s.IsFounder(h) && h.Member.Touched:
		return OwnData
	case slices.Contains(s.Etcd.Former, data.Cluster):
		return RetiredData
	case data.Cluster != s.Etcd.Cluster:
		return ForeignData
	case data.Member == h.Member.ID:
		return OwnData
	case s.Etcd.Retired[data.Member]:
		return RetiredData
	}
	return ForeignData
}
