package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/fsm"
)

// Side is the members that hold one version of a cluster's data.
type Side struct {
	Hosts []*fsm.Host
	// Stance is that of the member which has come furthest.
	fsm.Stance
}

// sidesOf groups the members by their stances. Those that serve under one leader share their data, whenever each was seen to go back.
func sidesOf(s *fsm.State, stanceOf func(*fsm.Host) fsm.Stance) (sides []Side) {
	members := filter(s.Hosts, func(h *fsm.Host) bool {
		return s.InCluster(h) && !h.Member.GivenUp && (!h.Identified() || h.Running() || s.DataOn(h) != fsm.NoData)
	})
	slices.SortStableFunc(members, func(a, b *fsm.Host) int { return firstIf(stanceOf(a).Serving, stanceOf(b).Serving) })
	for _, h := range members {
		stance := stanceOf(h)
		i := slices.IndexFunc(sides, func(side Side) bool {
			if stance.Serving {
				return fsm.SameSeats(side.Peers, stance.Peers) && side.Leader == stance.Leader && side.Behind == stance.Behind
			}
			return fsm.SameSeats(side.Peers, stance.Peers) && side.WentBack == stance.WentBack
		})
		if i < 0 {
			i, sides = len(sides), append(sides, Side{Stance: stance})
		}
		sides[i].Hosts, sides[i].Revision = append(sides[i].Hosts, h), max(sides[i].Revision, stance.Revision)
		sides[i].WentBack = sides[i].WentBack || stance.WentBack
	}
	return sides
}

// Names lists the side's members.
func (side Side) Names() string { return names(side.Hosts) }

// describe says what a side holds.
func (side Side) describe(s *fsm.State) string {
	var listed []string
	for _, peer := range side.Peers {
		name := peer.URL
		if i := slices.IndexFunc(s.Hosts, func(h *fsm.Host) bool { return h.ID.PeerURL() == peer.URL }); i >= 0 {
			name = s.Hosts[i].ID.Name
		}
		listed = append(listed, name)
	}
	slices.Sort(listed)
	text := side.Names() + ": no revision known"
	if side.Revision != 0 {
		text = fmt.Sprintf("%s: last seen at revision %d", side.Names(), side.Revision)
	}
	if len(listed) > 0 {
		text += ", with the members " + join(listed)
	}
	return text
}

// reportDispute shows every side. Which of them holds the writes that matter, only a person can say.
func reportDispute(v *view, d *decision) {
	if !v.AllHeard() {
		d.wait(cluster, "every member to be observed, since one contradicts the log")
		return
	}
	sides := sidesOf(v.State, v.LoggedStanceOf)
	var descriptions, choices []string
	for _, side := range sides {
		descriptions, choices = append(descriptions, side.describe(v.State)), append(choices, "reckon resolve --keep "+side.Hosts[0].ID.Name)
	}
	shown, choice := strings.Join(descriptions, "; "), strings.Join(choices, ", or ")
	behind := v.membersWhere(func(h *fsm.Host) bool { return h.Member.Dissent != nil && h.Member.Dissent.Setback != nil })
	listsDiffer := slices.ContainsFunc(sides, func(side Side) bool { return !fsm.SameSeats(side.Peers, sides[0].Peers) })
	if len(behind) == 0 || listsDiffer && len(filter(v.membersWhere(v.InCluster), (*fsm.Host).Leads)) > 1 {
		d.block(cluster, reasonSplitBrain, "etcd's members no longer form one cluster, as after --force-new-cluster. "+shown,
			"choose the data to keep; the command first says what would be lost: "+choice)
		return
	}
	setback := behind[0].Member.Dissent.Setback
	message := fmt.Sprintf("etcd has gone back from revision %d to %d on %s", setback.From.Revision, setback.To.Revision, names(behind))
	switch from, to := setback.From, setback.To; {
	case to.Revision < from.Revision:
	case setback.Lacks != 0:
		message = fmt.Sprintf("etcd on %s has gone back to before revision %d, and other writes have brought it to %d since", names(behind), setback.Lacks, to.Revision)
	case to.Term == from.Term:
		message = fmt.Sprintf("%s leads in term %d, which another member had won, so etcd has gone back to before revision %d", names(behind), to.Term, from.Revision)
	default:
		message = fmt.Sprintf("etcd has gone back from term %d to term %d on %s, and so to before revision %d", from.Term, to.Term, names(behind), from.Revision)
	}
	if message += ", as after a disk was put back to an older image"; len(sides) > 1 {
		message += ". " + shown
	}
	fix := "to go on from the data that is there, after the command has said what is lost: " + choice
	if last := v.Backups.Last; last != nil {
		fix = fmt.Sprintf("to go on from the last backup, at revision %d: reckon restore %s; %s", last.EtcdRevision, last.ID, fix)
	}
	d.block(cluster, reasonRevisionWentBack, message, fix)
}

// Resolution is what keeping one side of a dispute comes to.
type Resolution struct {
	Kept Side
	Lost []Side
	// Reached is the furthest that the cluster had come before.
	Reached fsm.Progress
	// NeedsRestore says that the kept side is no quorum by itself, so that the cluster must be restored from its data.
	NeedsRestore bool
}

// Resolve says what keeping the side of a member would come to.
func Resolve(s *fsm.State, keep string) (Resolution, error) {
	if !s.Disputed() {
		return Resolution{}, errors.New("no member contradicts the others or the log, so there is nothing to resolve")
	}
	sides := sidesOf(s, s.StanceOf)
	i := slices.IndexFunc(sides, func(side Side) bool {
		return slices.ContainsFunc(side.Hosts, func(h *fsm.Host) bool { return h.ID.Name == keep })
	})
	if i < 0 {
		return Resolution{}, fmt.Errorf("%q is no member with data to keep; the members are %s", keep, names(filter(s.Hosts, s.InCluster)))
	}
	r := Resolution{Kept: sides[i], Lost: slices.Concat(sides[:i], sides[i+1:]), Reached: s.Bookmark().Progress}
	voters := filter(r.Kept.Peers, func(peer fsm.Peer) bool { return !peer.Learner })
	r.NeedsRestore = len(filter(r.Kept.Hosts, s.HasVote)) < fsm.Quorum(len(voters)) || !s.Etcd.Formed() && !r.Kept.Serving
	return r, nil
}

// GivenUp returns the members of the sides that are not kept.
func (r Resolution) GivenUp() (hosts []fsm.HostID) {
	for _, side := range r.Lost {
		hosts = append(hosts, ids(side.Hosts)...)
	}
	slices.SortFunc(hosts, fsm.HostID.Compare)
	return hosts
}

// AdmitResolve returns the record of an operator's choice. Told are the members that they were told it would give up.
func AdmitResolve(s *fsm.State, keep string, told []fsm.HostID, by string) (fsm.Fact, error) {
	r, err := Resolve(s, keep)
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
	return &fsm.Resolved{Request: fsm.Request{By: by}, Kept: ids(r.Kept.Hosts), GivenUp: told, Membership: list, Progress: fsm.Progress{Revision: r.Kept.Revision}}, nil
}
