package admit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

// Scope is a kind of change that can wait for approval under the revision in force, or the names of some defaults, with commas between them.
type Scope string

// The scopes.
const (
	ScopeAddons   Scope = "addons"
	ScopeCanary   Scope = "canary"
	ScopeDefaults Scope = "defaults"
	ScopeTasks    Scope = "tasks"
	ScopeWindow   Scope = "window"
)

// Approval accepts the held revision, if that has the number. For the revision in force, it approves what is
// pending under it. If several scopes are pending, only must name one, so that nothing is approved by accident.
func Approval(s *fsm.State, number int, only Scope, by string, now time.Time) (fsm.Fact, error) {
	var waiting map[Scope]fsm.Fact
	if s.Revision != nil && number == s.Revision.Number {
		waiting = pendingApprovals(s, only, fsm.Request{By: by}, now)
	}
	switch scopes := slices.Sorted(maps.Keys(waiting)); {
	case waiting[only] != nil:
		return waiting[only], nil
	case only != "" && s.Revision != nil && number != s.Revision.Number:
		return nil, fmt.Errorf("--only is for the revision in force, which is %d, and not %d", s.Revision.Number, number)
	case only != "":
		return nil, fmt.Errorf("%q does not wait for approval under revision %d; reckon status shows what does, and --only takes "+
			"addons, tasks, canary, window, defaults, or the names of defaults", only, number)
	case len(scopes) == 1:
		return waiting[scopes[0]], nil
	case len(scopes) > 1:
		return nil, fmt.Errorf("several things wait for approval (%s); read their blocks in reckon status, and name one, as in: reckon approve %d --only %s",
			strings.Join(fsm.Strings(scopes), ", "), number, scopes[len(scopes)-1])
	case s.Held == nil && s.Revision != nil && plan.Next(s, now).Scheduled(s):
		return nil, fmt.Errorf("no revision is held, and the work goes on by itself at its time; to go on now: reckon approve %d --only window, or --only canary", s.Revision.Number)
	case s.Held == nil && len(plan.Offers(s)) > 0:
		return nil, fmt.Errorf("no revision is held; to take up the new defaults that reckon status lists: reckon approve %d --only defaults", s.Revision.Number)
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

// pendingApprovals returns, for each scope that waits for approval, the fact that would give it.
func pendingApprovals(s *fsm.State, only Scope, who fsm.Request, now time.Time) map[Scope]fsm.Fact {
	waiting := map[Scope]fsm.Fact{}
	// What will go on by itself is cut short only if it is named.
	next := plan.Next(s, now)
	if rolls := next.BehindCanaries(); len(rolls) > 0 && (only == ScopeCanary || plan.HoldsForCanaries(s)) {
		waiting[ScopeCanary] = &fsm.Approved{Request: who, Rolls: rolls}
	}
	if only == ScopeWindow && next.WaitsForWindow() {
		waiting[ScopeWindow] = &fsm.Approved{Request: who, Window: true, Requests: true}
	}
	if objects := unapproved(s); len(objects) > 0 {
		waiting[ScopeAddons] = &fsm.PruneApproved{Request: who, Objects: slices.Concat(s.Kubernetes.Addons.Approved, objects)}
	}
	if tasks := plan.HeldTasks(s); len(tasks) > 0 {
		waiting[ScopeTasks] = &fsm.Approved{Request: who, Tasks: tasks}
	}
	if defaults := defaultsIn(s, only); len(defaults) > 0 {
		waiting[cmp.Or(only, Scope(strings.Join(fsm.Strings(defaults), ",")))] = &fsm.Approved{Request: who, Defaults: defaults}
	}
	return waiting
}

// defaultsIn returns the defaults that an approval covers, or none if it names one that does not wait.
func defaultsIn(s *fsm.State, only Scope) []fsm.Default {
	defaults := plan.HeldDefaults(s)
	if only == "" {
		// No block asks for the offers, so whoever approves a revision a second time must not get them.
		return defaults
	}
	for _, offer := range plan.Offers(s) {
		defaults = append(defaults, offer.Name)
	}
	if only == ScopeDefaults {
		return defaults
	}
	names := strings.Split(string(only), ",")
	named := fsm.Where(defaults, func(name fsm.Default) bool { return slices.Contains(names, string(name)) })
	if len(named) < len(names) {
		return nil
	}
	return named
}

// unapproved returns the objects that an approval of addons covers. Nothing is pruned while a Helm
// release waits for approval, so no block has shown the operator what would be.
func unapproved(s *fsm.State) []string {
	if releases := s.ForeignReleases(); len(releases) > 0 {
		return releases
	}
	return s.HeldFromPruning()
}
