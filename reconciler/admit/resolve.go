package admit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reckon/reckon/fsm"
)

// Resolution is the effect of keeping one side of a dispute.
type Resolution struct {
	Kept fsm.Side
	Lost []fsm.Side
	// Reached is the furthest that the cluster had come before.
	Reached fsm.Progress
	// NeedsRestore says that the kept side is no quorum by itself, so that the cluster must be restored from its data.
	NeedsRestore bool
}

// PreviewResolve returns the effect of keeping the side that a member is on.
func PreviewResolve(s *fsm.State, keep string) (Resolution, error) {
	if !s.Disputed() {
		return Resolution{}, errors.New("no member contradicts the others or the log, so there is nothing to resolve")
	}
	sides := s.Sides(s.StanceOf)
	i := slices.IndexFunc(sides, func(side fsm.Side) bool {
		return slices.ContainsFunc(side.Hosts, func(h *fsm.Host) bool { return h.ID.Name == keep })
	})
	if i < 0 {
		return Resolution{}, fmt.Errorf("%q is not a member with data to keep; the members are %s", keep, fsm.Names(fsm.Where(s.Hosts, s.InCluster)))
	}
	r := Resolution{Kept: sides[i], Lost: slices.Concat(sides[:i], sides[i+1:]), Reached: s.Bookmark().Progress}
	voters := slices.DeleteFunc(slices.Clone(r.Kept.Peers), func(peer fsm.Peer) bool { return peer.Learner })
	r.NeedsRestore = len(fsm.Where(r.Kept.Hosts, s.HasVote)) < fsm.Quorum(len(voters)) || !s.Etcd.Formed() && !r.Kept.Serving
	return r, nil
}

// GivenUp returns the members of the sides that are not kept.
func (r Resolution) GivenUp() (hosts []fsm.HostID) {
	for _, side := range r.Lost {
		hosts = append(hosts, fsm.IDs(side.Hosts)...)
	}
	slices.SortFunc(hosts, fsm.HostID.Compare)
	return hosts
}

// Resolve returns the record of an operator's choice. told holds the members that the operator was told would lose their data.
func Resolve(s *fsm.State, keep string, told []fsm.HostID, by string) (fsm.Fact, error) {
	r, err := PreviewResolve(s, keep)
	switch {
	case err != nil:
		return nil, err
	case s.Paused:
		return nil, errPaused
	case s.Restore != nil:
		return nil, errors.New("the cluster is being restored, which ends the dispute; to choose a side instead, first: reckon restore --cancel")
	case r.NeedsRestore || !slices.Equal(r.GivenUp(), told):
		return nil, errors.New("the sides have changed meanwhile, so nothing was given up; run the command again")
	}
	list := fsm.Membership{Cluster: s.Etcd.Cluster, Peers: r.Kept.Peers}
	if r.Kept.Serving {
		list.Cluster = r.Kept.Hosts[0].Observation.Answer.Cluster
	}
	return &fsm.Resolved{Request: fsm.Request{By: by}, Kept: fsm.IDs(r.Kept.Hosts), GivenUp: told, Membership: list, Progress: fsm.Progress{Revision: r.Kept.Revision}}, nil
}
