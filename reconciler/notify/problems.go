package notify

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// wants reports whether a receiver with these types gets an event. An urgent one is among the default events.
func wants(types []string, t events.Type, urgent bool) bool {
	return urgent && (len(types) == 0 || slices.Contains(types, config.DefaultTypes)) || slices.ContainsFunc(types, t.Matches)
}

// problem is something that a person must act on. A block has a reason, and may have a host.
type problem struct {
	kind   events.Kind
	host   fsm.HostID
	reason string
}

var (
	fileNotInForce = problem{kind: events.KindRevision}
	notRecording   = problem{kind: events.KindBackup}
)

// problems holds those that are open. They follow from the log alone, so every daemon picks the same events.
type problems map[problem]bool

// note takes in the next event, and reports whether it raises a problem or resolves one.
func (open problems) note(event events.Event) bool {
	switch event.Type {
	case events.HostBlocked, events.ClusterBlocked:
		block := blockOf(event)
		reworded := open[block]
		open[block] = true
		return !reworded
	case events.HostUnblocked, events.ClusterUnblocked:
		delete(open, blockOf(event))
		return true
	case events.HostForgotten:
		host := blockOf(event).host
		return open.close(func(p problem) bool { return p.host == host })

	case events.RevisionHeld, events.RevisionRejected:
		open[fileNotInForce] = true
		return true
	case events.RevisionAccepted:
		return open.close(func(p problem) bool { return p == fileNotInForce })

	case events.BackupChainStalled, events.BackupChainBroke:
		open[notRecording] = true
		return true
	case events.BackupChainResumed, events.BackupChainBegan:
		return open.close(func(p problem) bool { return p == notRecording })

	case events.ClusterQuorumLost, events.ClusterQuorumRestored:
		return true
	case events.ClusterDestroyed, events.ClusterReleased:
		return open.close(func(problem) bool { return true })
	case events.ClusterImported, events.ClusterAdopting:
		// The receiver may have heard of problems that this log does not know, and so will never resolve.
		open.close(func(p problem) bool { return p.reason != "" })
		return true

	// These end an operation, and leave work for a person.
	case events.TaskFinished:
		return dataOf[events.TaskTotals](event).Failed > 0
	case events.ClusterRecovered:
		return dataOf[struct{ Totals events.RecoveryTotals }](event).Totals.Failed > 0
	case events.KeyRotated:
		return len(dataOf[events.KeyRotation](event).Reissued) > 0
	default:
		return false
	}
}

// close reports whether any of the problems was open.
func (open problems) close(is func(problem) bool) bool {
	before := len(open)
	maps.DeleteFunc(open, func(p problem, _ bool) bool { return is(p) })
	return len(open) < before
}

func blockOf(event events.Event) problem {
	block := dataOf[fsm.Block](event)
	return problem{host: block.Host, reason: block.Reason}
}

func dataOf[T any](event events.Event) (data T) {
	_ = json.Unmarshal(event.Data, &data) // What cannot be read is left out.
	return data
}
