package fsm

import (
	"context"
	"fmt"

	looplab "github.com/looplab/fsm"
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

func table() looplab.Events {
	edge := func(name string, to MachineState, from ...MachineState) looplab.EventDesc {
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
// one machine serves every member and node.
type machine struct {
	table looplab.Events
	fsm   *looplab.FSM
}

func newMachine() machine {
	return machine{table(), looplab.NewFSM(string(Absent), table(), nil)}
}

// step fails unless the table has an edge from one state to the other.
func (m machine) step(from, to MachineState) error {
	m.fsm.SetState(string(from))
	for _, edge := range m.table {
		if edge.Dst == string(to) && m.fsm.Can(edge.Name) {
			// A cancelled context would wedge the FSM for good.
			return m.fsm.Event(context.Background(), edge.Name)
		}
	}
	return fmt.Errorf("the machine has no step from %s to %s", from, to)
}

// Diagram draws the machine in Mermaid.
func Diagram() (string, error) {
	return looplab.VisualizeForMermaidWithGraphType(newMachine().fsm, looplab.StateDiagram)
}
