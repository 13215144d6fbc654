package fsm

import (
	"context"
	"fmt"

	looplab "github.com/looplab/fsm"
)

// MemberState is a place in the life of an etcd member.
type MemberState string

// The states of the member machine.
const (
	// Absent means that nothing of ours is on the host.
	Absent MemberState = "absent"
	// Certs means that the CA and the peer, server and client certificates are in place.
	Certs MemberState = "certs"
	// Installed means that the binaries and the unit are in place, and etcd is not started.
	Installed MemberState = "installed"
	// Member means that it is in etcd's member list, as a learner or a founder not yet serving.
	Member MemberState = "member"
	// Healthy means that it is a voter that answers a linearizable read.
	Healthy MemberState = "healthy"
	// Degraded means that it was healthy and is not now.
	Degraded MemberState = "degraded"
	// Leaving means that it is handing over leadership, being removed or being cleaned.
	Leaving MemberState = "leaving"
)

// MemberStates lists the states in the order of a member's life.
func MemberStates() []MemberState {
	return []MemberState{Absent, Certs, Installed, Member, Healthy, Degraded, Leaving}
}

func memberTable() looplab.Events {
	edge := func(name string, to MemberState, from ...MemberState) looplab.EventDesc {
		desc := looplab.EventDesc{Name: name, Dst: string(to)}
		for _, state := range from {
			desc.Src = append(desc.Src, string(state))
		}
		return desc
	}
	return looplab.Events{
		edge("certify", Certs, Absent),
		edge("install", Installed, Certs),
		edge("join", Member, Installed),
		edge("adopt", Member, Absent),
		edge("serve", Healthy, Member, Degraded),
		edge("fail", Degraded, Healthy),
		edge("leave", Leaving, Certs, Installed, Member, Healthy, Degraded),
		edge("stay", Member, Leaving),
		edge("left", Absent, Leaving),
		edge("lose", Absent, Certs, Installed, Member, Healthy, Degraded),
	}
}

// machine is a transition function. States are values kept by its callers, so
// one machine serves every member.
type machine struct {
	table looplab.Events
	fsm   *looplab.FSM
}

func newMemberMachine() machine {
	table := memberTable()
	return machine{table, looplab.NewFSM(string(Absent), table, nil)}
}

// step fails unless the table has an edge from one state to the other.
func (m machine) step(from, to MemberState) error {
	m.fsm.SetState(string(from))
	for _, edge := range m.table {
		if edge.Dst == string(to) && m.fsm.Can(edge.Name) {
			// A cancelled context would wedge the FSM for good.
			return m.fsm.Event(context.Background(), edge.Name)
		}
	}
	return fmt.Errorf("the member machine has no step from %s to %s", from, to)
}

// MemberDiagram draws the member machine in Mermaid.
func MemberDiagram() (string, error) {
	return looplab.VisualizeForMermaidWithGraphType(newMemberMachine().fsm, looplab.StateDiagram)
}
