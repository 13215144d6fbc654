package fsm

import (
	"context"
	"slices"

	looplab "github.com/looplab/fsm"

	"github.com/reckon/reckon/events"
)

// MachineState is a place in the life of an etcd member or a Kubernetes node.
type MachineState string

// The states, which both machines share.
const (
	// Absent means that nothing of ours is on the host.
	Absent MachineState = "absent"
	// Certs means that the CA and the leaf certificates are in place.
	Certs MachineState = "certs"
	// Installed means that programs and units are in place, and neither etcd nor the kubelet is started.
	Installed MachineState = "installed"
	// Member means that it is in etcd's member list and not yet serving, or that its Node object exists.
	Member MachineState = "member"
	// Healthy means that it is a voter that serves, stays up and has its peer connections, or a Ready node with all of its services.
	Healthy MachineState = "healthy"
	// Degraded means that it was healthy and is not now.
	Degraded MachineState = "degraded"
	// Leaving means that it is being drained, removed or cleaned.
	Leaving MachineState = "leaving"
)

// MachineStates lists the states in the order of a life.
func MachineStates() []MachineState {
	return []MachineState{Absent, Certs, Installed, Member, Healthy, Degraded, Leaving}
}

// transition is a row of the table that both machines follow.
type transition struct {
	event string
	from  []MachineState
	to    MachineState
	// member and node say when the event happens to each machine.
	member, node condition
}

// condition returns why its event happens to the host now, or nothing if it does not.
// It need not ask which state the machine is in: the table has done that.
type condition func(s *State, h *Host) (reason string)

func never(*State, *Host) string { return "" }

func from(states ...MachineState) []MachineState { return states }

// transitions are in priority order. A machine takes the first that starts at its state and whose condition holds.
var transitions = []transition{
	{"leave", from(Certs, Installed, Member, Healthy, Degraded), Leaving, memberDropped, nodeDropped},
	{"adopt", from(Absent), Member, memberAdopted, nodeAdopted},
	{"certify", from(Absent), Certs, memberCertified, nodeCertified},
	{"find", from(Absent), Member, memberFound, never},
	{"join", from(Installed), Member, memberJoined, nodeJoined},
	{"wipe", from(Certs, Installed), Absent, memberWiped, nodeWiped},
	{"install", from(Certs), Installed, memberInstalled, nodeInstalled},
	{"lose", from(Member, Healthy, Degraded), Absent, memberUnlisted, nodeWiped},
	{"serve", from(Member, Degraded), Healthy, memberServes, nodeServes},
	{"fail", from(Healthy), Degraded, memberFails, nodeFails},
	{"stay", from(Leaving), Member, memberStays, nodeStays},
	{"left", from(Leaving), Absent, memberLeft, nodeLeft},
}

// machine follows the table. States are values kept by its callers, so one machine serves every member and node.
type machine struct {
	fsm *looplab.FSM
	// possible holds the transitions that start at each state, in the table's order.
	possible map[MachineState][]transition
}

func newMachine() machine {
	var table looplab.Events
	possible := map[MachineState][]transition{}
	for _, t := range transitions {
		row := looplab.EventDesc{Name: t.event, Dst: string(t.to)}
		for _, state := range t.from {
			row.Src = append(row.Src, string(state))
			possible[state] = append(possible[state], t)
		}
		table = append(table, row)
	}
	return machine{looplab.NewFSM(string(Absent), table, nil), possible}
}

// next fires the first event that happens to one of the host's machines now. It returns the step, or nil if there is none.
func (m machine) next(s *State, h *Host, kind events.Kind) (*Transition, error) {
	state := h.standing(kind).State
	for _, t := range m.possible[state] {
		happens := t.member
		if kind == events.KindNode {
			happens = t.node
		}
		if reason := happens(s, h); reason != "" {
			m.fsm.SetState(string(state))
			// A cancelled context would wedge the FSM for good.
			err := m.fsm.Event(context.Background(), t.event)
			return &Transition{kind, h.ID, events.Transition{From: string(state), To: m.fsm.Current(), Reason: reason}}, err
		}
	}
	return nil, nil
}

// allows reports whether a step that a log holds is one of the table's.
func (m machine) allows(from, to MachineState) bool {
	return slices.ContainsFunc(m.possible[from], func(t transition) bool { return t.to == to })
}

// Diagram draws the machine in Mermaid.
func Diagram() (string, error) {
	return looplab.VisualizeForMermaidWithGraphType(newMachine().fsm, looplab.StateDiagram)
}

// because returns the reason if the condition holds.
func because(holds bool, reason string) string {
	if holds {
		return reason
	}
	return ""
}
