package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/fsm"
)

// describeSide says what a side holds.
func describeSide(s *fsm.State, side fsm.Side) string {
	var listed []string
	for _, peer := range side.Peers {
		name := peer.URL
		if h := fsm.First(s.Hosts, func(h *fsm.Host) bool { return h.ID.PeerURL() == peer.URL }); h != nil {
			name = h.ID.Name
		}
		listed = append(listed, name)
	}
	slices.Sort(listed)
	text := fsm.Names(side.Hosts) + ": no revision known"
	if side.Revision != 0 {
		text = fmt.Sprintf("%s: last seen at revision %d", fsm.Names(side.Hosts), side.Revision)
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
	sides := v.Sides(v.LoggedStanceOf)
	var descriptions, choices []string
	for _, side := range sides {
		descriptions, choices = append(descriptions, describeSide(v.State, side)), append(choices, "reckon resolve --keep "+side.Hosts[0].ID.Name)
	}
	shown, choice := strings.Join(descriptions, "; "), strings.Join(choices, ", or ")
	behind := v.membersWhere(func(h *fsm.Host) bool { return h.Member.Dissent != nil && h.Member.Dissent.Setback != nil })
	listsDiffer := slices.ContainsFunc(sides, func(side fsm.Side) bool { return !fsm.SameMembers(side.Peers, sides[0].Peers) })
	if len(behind) == 0 || listsDiffer && len(fsm.Where(v.membersWhere(v.InCluster), (*fsm.Host).Leads)) > 1 {
		d.block(cluster, reasonSplitBrain, "etcd's members no longer form one cluster, as after --force-new-cluster. "+shown,
			"choose the data to keep; the command first says what would be lost: "+choice)
		return
	}
	setback := behind[0].Member.Dissent.Setback
	message := fmt.Sprintf("etcd has gone back from revision %d to %d on %s", setback.From.Revision, setback.To.Revision, fsm.Names(behind))
	switch from, to := setback.From, setback.To; {
	case to.Revision < from.Revision:
	case setback.Lacks != 0:
		message = fmt.Sprintf("etcd on %s has gone back to before revision %d, and other writes have brought it to %d since", fsm.Names(behind), setback.Lacks, to.Revision)
	case to.Term == from.Term:
		message = fmt.Sprintf("%s leads in term %d, which another member had won, so etcd has gone back to before revision %d", fsm.Names(behind), to.Term, from.Revision)
	default:
		message = fmt.Sprintf("etcd has gone back from term %d to term %d on %s, and so to before revision %d", from.Term, to.Term, fsm.Names(behind), from.Revision)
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
