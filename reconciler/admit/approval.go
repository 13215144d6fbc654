package admit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

// Scope is a kind of thing that waits for approval under the revision in force.
type Scope string

// The scopes.
const (
	ScopeAddons   Scope = "addons"
	ScopeDefaults Scope = "defaults"
	ScopeTasks    Scope = "tasks"
)

// Approval releases the held revision, if that is the one with the number. For the one in force, it consents to
// what waits for that. If several scopes do, it takes the name of one, so that nothing is approved in passing.
func Approval(s *fsm.State, number int, only Scope, by string) (fsm.Fact, error) {
	var waiting map[Scope]fsm.Fact
	if s.Revision != nil && number == s.Revision.Number {
		waiting = consents(s, fsm.Request{By: by})
	}
	switch scopes := slices.Sorted(maps.Keys(waiting)); {
	case waiting[only] != nil:
		return waiting[only], nil
	case only != "":
		return nil, fmt.Errorf("no %s of revision %d wait for approval; reckon status shows what does", only, number)
	case len(scopes) == 1:
		return waiting[scopes[0]], nil
	case len(scopes) > 1:
		var names []string
		for _, scope := range scopes {
			names = append(names, string(scope))
		}
		return nil, fmt.Errorf("several things wait for approval (%s); read their blocks in reckon status, and name one, as in: reckon approve %d --only %s",
			strings.Join(names, ", "), number, scopes[len(scopes)-1])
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

// consents returns, for each scope that waits for approval, the fact that would give it.
func consents(s *fsm.State, who fsm.Request) map[Scope]fsm.Fact {
	waiting := map[Scope]fsm.Fact{}
	if objects := unapproved(s); len(objects) > 0 {
		waiting[ScopeAddons] = &fsm.PruneApproved{Request: who, Objects: slices.Concat(s.Kubernetes.Addons.Approved, objects)}
	}
	if tasks := plan.HeldTasks(s); len(tasks) > 0 {
		waiting[ScopeTasks] = &fsm.Approved{Request: who, Tasks: tasks}
	}
	if defaults := plan.HeldDefaults(s); len(defaults) > 0 {
		waiting[ScopeDefaults] = &fsm.Approved{Request: who, Defaults: defaults}
	}
	return waiting
}

// unapproved returns what an approval of addons is for. While a release waits for one, nothing is pruned, so no block names that.
func unapproved(s *fsm.State) []string {
	if releases := s.ForeignReleases(); len(releases) > 0 {
		return releases
	}
	return s.HeldFromPruning()
}
