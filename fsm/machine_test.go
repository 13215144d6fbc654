package fsm

import (
	"slices"
	"testing"
)

func TestMemberMachineTakesOnlyTheStepsOfAMembersLife(t *testing.T) {
	allowed := map[MachineState][]MachineState{
		Absent:    {Certs, Member},
		Certs:     {Installed, Leaving, Absent},
		Installed: {Member, Leaving, Absent},
		Member:    {Healthy, Leaving, Absent},
		Healthy:   {Degraded, Leaving, Absent},
		Degraded:  {Healthy, Leaving, Absent},
		Leaving:   {Member, Absent},
	}
	machine := newMachine()
	for _, from := range MachineStates() {
		for _, to := range MachineStates() {
			if got, want := machine.allows(from, to), slices.Contains(allowed[from], to); got != want {
				t.Errorf("from %s to %s: allowed is %t, and the machine says %t", from, to, want, got)
			}
		}
	}
}
