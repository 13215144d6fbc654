package fsm

import (
	"fmt"
	"slices"
	"strconv"
)

// ID is a member id or a cluster id, written in hexadecimal as etcd does.
type ID uint64

func (id ID) String() string { return strconv.FormatUint(uint64(id), 16) }

// MarshalText implements [encoding.TextMarshaler].
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (id *ID) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(string(text), 16, 64)
	if err != nil {
		return fmt.Errorf("%q is not an etcd id", text)
	}
	*id = ID(number)
	return nil
}

// Membership is etcd's member list, from a linearizable read.
type Membership struct {
	Cluster ID `json:"cluster"`
	// Peers is sorted by id.
	Peers []Peer `json:"members"`
}

func lists(peers []Peer, member ID) bool {
	return slices.ContainsFunc(peers, func(peer Peer) bool { return peer.ID == member })
}

// SameMembers reports whether two lists have the same voters and learners.
func SameMembers(a, b []Peer) bool {
	return slices.EqualFunc(a, b, func(a, b Peer) bool { return a.ID == b.ID && a.Learner == b.Learner })
}

// Peer is an entry of the member list.
type Peer struct {
	ID      ID     `json:"id"`
	URL     string `json:"peerUrl"`
	Learner bool   `json:"learner,omitempty"`
	// Started says that it has run and told the others so.
	Started bool `json:"started,omitempty"`
}

// Quorum returns the majority of so many voters.
func Quorum(voters int) int { return voters/2 + 1 }
