package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon/reckon/fsm"
)

// Matter is a kind of thing that waits for approval under the revision in force.
type Matter string

// The matters.
const (
	MatterAddons   Matter = "addons"
	MatterDefaults Matter = "defaults"
	MatterTasks    Matter = "tasks"
)

// Approve releases the held revision, if that is the one with the number. For the one in force, it consents to
// what waits for that. If several matters do, it takes the name of one, so that nothing is approved in passing.
func Approve(s *fsm.State, number int, only Matter, by string) (fsm.Fact, error) {
	var waiting map[Matter]fsm.Fact
	if s.Revision != nil && number == s.Revision.Number {
		waiting = consents(s, fsm.Request{By: by})
	}
	switch matters := slices.Sorted(maps.Keys(waiting)); {
	case waiting[only] != nil:
		return waiting[only], nil
	case only != "":
		return nil, fmt.Errorf("no %s of revision %d wait for approval; reckon status shows what does", only, number)
	case len(matters) == 1:
		return waiting[matters[0]], nil
	case len(matters) > 1:
		return nil, fmt.Errorf("several things wait for approval (%s); read their blocks in reckon status, and name one, as in: reckon approve %d --only %s",
			join(matters), number, matters[len(matters)-1])
	case s.Held == nil:
		return nil, errors.New("no revision is held; reckon status shows the one in force")
	case s.Held.Number != number:
		return nil, fmt.Errorf("revision %d is not held, but revision %d is, because %s; if you mean that one: reckon approve %d",
			number, s.Held.Number, s.Held.Reason, s.Held.Number)
	}
	record := s.Held.RevisionRecord
	if err := checkEdit(s, record.Spec); err != nil {
		return nil, err
	}
	record.ApprovedBy, record.Reason = by, "approved by "+by+", though "+record.Reason
	return &fsm.RevisionAccepted{RevisionRecord: record}, nil
}

// consents returns, for each matter that waits for approval, the fact that would give it.
func consents(s *fsm.State, who fsm.Request) map[Matter]fsm.Fact {
	waiting := map[Matter]fsm.Fact{}
	if objects := unapproved(s); len(objects) > 0 {
		waiting[MatterAddons] = &fsm.PruneApproved{Request: who, Objects: slices.Concat(s.Kubernetes.Addons.Approved, objects)}
	}
	if tasks := heldTasks(s); len(tasks) > 0 {
		waiting[MatterTasks] = &fsm.Approved{Request: who, Tasks: tasks}
	}
	if defaults := heldDefaults(s); len(defaults) > 0 {
		waiting[MatterDefaults] = &fsm.Approved{Request: who, Defaults: defaults}
	}
	return waiting
}

// isBlockedFor reports whether the log holds such a block, so that an operator may have read it.
func isBlockedFor(s *fsm.State, why reason) bool {
	return slices.ContainsFunc(s.Blocks, func(block fsm.Block) bool { return reason(block.Reason) == why })
}
