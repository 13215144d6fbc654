package notify

import (
	"testing"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

func TestDefaultEventsAreProblemsAndTheirResolutions(t *testing.T) {
	block := func(host, reason string) fsm.Block {
		return fsm.Block{Host: fsm.HostID{Name: host}, Block: events.Block{Reason: reason}}
	}
	open := problems{}
	for i, step := range []struct {
		t    events.Type
		data any
		sent bool
	}{
		{events.RevisionAccepted, nil, false},
		{events.BackupChainBegan, nil, false},
		{events.MemberDegraded, nil, false},
		{events.ActionFailed, nil, false},
		{events.RevisionHeld, nil, true},
		{events.RevisionAccepted, nil, true},
		{events.RevisionAccepted, nil, false},
		{events.HostBlocked, block("a", "LowDisk"), true},
		{events.HostBlocked, block("a", "LowDisk"), false},
		{events.HostBlocked, block("b", "LowDisk"), true},
		{events.HostUnblocked, block("a", "LowDisk"), true},
		{events.HostForgotten, block("a", ""), false},
		{events.HostForgotten, block("b", ""), true},
		{events.ClusterBlocked, block("", "BackupFailing"), true},
		{events.ClusterImported, nil, true},
		{events.ClusterBlocked, block("", "BackupFailing"), true},
		{events.BackupChainStalled, nil, true},
		{events.BackupChainResumed, nil, true},
		{events.BackupChainBroke, nil, true},
		{events.BackupChainBegan, nil, true},
		{events.TaskFinished, events.TaskTotals{Succeeded: 1}, false},
		{events.TaskFinished, events.TaskTotals{Failed: 1}, true},
		{events.ClusterDestroyed, nil, true},
	} {
		if sent := open.note(eventOf(step.t, step.data)); sent != step.sent {
			t.Errorf("step %d, %s: sent is %t, want %t", i, step.t, sent, step.sent)
		}
	}
}
