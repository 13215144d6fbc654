package fsm

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// TaskRun is an operator's request for tasks, and how far it has come.
type TaskRun struct {
	Sequence events.Sequence
	Hosts    []HostID
	Tasks    []string
	By       string
	RunOptions
	// Reboots holds what has been decided for each host that is through its tasks.
	Reboots map[HostID]RebootOutcome
	// Cancelled says that no further task of it is to begin.
	Cancelled bool
	// Edited says why: one of its tasks was changed after only the canaries had run it.
	Edited bool
	// Ended says that nothing more will be tried.
	Ended bool
	// Results holds the final ones, in their order.
	Results []RunResult
}

// RunOptions say what a run does to each host besides the tasks, and when.
type RunOptions struct {
	Drain  bool       `json:"drain,omitempty"`
	Reboot RebootMode `json:"reboot,omitempty"`
	// Now says that it need not wait for a window.
	Now bool `json:"now,omitempty"`
}

// Patches reports whether the run takes each host through a drain or a reboot.
func (o RunOptions) Patches() bool { return o.Drain || o.Reboot != "" }

// RebootMode says which hosts a run reboots. The empty one means none.
type RebootMode string

// The modes.
const (
	RebootIfNeeded RebootMode = "if-needed"
	RebootAlways   RebootMode = "always"
)

// RebootOutcome is what has come of a host's reboot in a run.
type RebootOutcome string

// The outcomes.
const (
	RebootNotNeeded RebootOutcome = "not-needed"
	RebootPending   RebootOutcome = "pending"
	Rebooted        RebootOutcome = "rebooted"
)

// RunHost is how a run that drains or reboots has left a host.
type RunHost struct {
	Node string `json:"node"`
	// Begun is false for a host that it has not touched.
	Begun   bool          `json:"begun"`
	Reboot  RebootOutcome `json:"reboot,omitempty"`
	Healthy bool          `json:"healthy"`
}

func (s *State) noteRebootCheck(action OpenAction, reason string) {
	run := s.Run
	switch {
	case run == nil || run.Ended || run.Cancelled || action.Sequence < run.Sequence:
	case reason == "":
		run.Reboots[action.Host] = RebootNotNeeded
	default:
		run.Reboots[action.Host] = RebootPending
		s.news = append(s.news, &RebootRequested{Host: action.Host, By: run.By, Run: run.Sequence, Motive: Motive{reason}})
	}
}

// RunResult is that of one task on one host.
type RunResult struct {
	Node string `json:"node"`
	events.Task
}

// Failed reports whether one of the run's tasks has failed for good on the host.
func (r *TaskRun) Failed(host HostID) bool {
	return slices.ContainsFunc(r.Results, func(result RunResult) bool { return result.Node == host.Name && result.Outcome == events.OutcomeFailed })
}

// Totals counts the results.
func (r *TaskRun) Totals() (totals events.TaskTotals) {
	counts := map[events.TaskOutcome]*int{
		events.OutcomeSucceeded: &totals.Succeeded, events.OutcomeSkipped: &totals.Skipped, events.OutcomeIgnored: &totals.Ignored, events.OutcomeFailed: &totals.Failed,
	}
	for _, result := range r.Results {
		*counts[result.Outcome]++
	}
	return totals
}

// RunRequested asks for tasks to be run now.
type RunRequested struct {
	Request
	Hosts []HostID `json:"hosts"`
	Tasks []string `json:"tasks"`
	RunOptions
}

func (*RunRequested) about() (events.Type, HostID) { return events.TaskRequested, HostID{} }

func (f *RunRequested) apply(s *State, _ time.Time) error {
	s.forgetRunAttempts()
	s.Run = &TaskRun{Sequence: s.Sequence, Hosts: f.Hosts, Tasks: f.Tasks, By: f.By, RunOptions: f.RunOptions, Reboots: map[HostID]RebootOutcome{}}
	delete(s.Rolls, RunRoll)
	return nil
}

// RunCancelled lets the tasks that are running end, and has no other of the run begin.
type RunCancelled struct{ Request }

func (*RunCancelled) about() (events.Type, HostID) { return events.TaskCancelled, HostID{} }

func (*RunCancelled) apply(s *State, _ time.Time) error {
	if s.Run == nil {
		return errors.New("there is no run")
	}
	s.Run.Cancelled = true
	s.withdrawRunReboots()
	return nil
}

// cancelRunIfEdited keeps the other hosts from running what the canaries have not.
func (s *State) cancelRunIfEdited(previous *config.Cluster) {
	run, record := s.Run, s.Rolls[RunRoll]
	if run == nil || run.Ended || run.Cancelled || record.Tried.IsZero() || record.Released {
		return
	}
	tasksIn := func(spec *config.Cluster) []config.Task {
		return slices.DeleteFunc(slices.Clone(spec.Tasks), func(task config.Task) bool { return !slices.Contains(run.Tasks, task.Name) })
	}
	if !reflect.DeepEqual(tasksIn(previous), tasksIn(s.Spec())) {
		run.Cancelled, run.Edited = true, true
		s.withdrawRunReboots()
	}
}

// withdrawRunReboots drops those that the run has asked for and that have not begun.
func (s *State) withdrawRunReboots() {
	for _, h := range s.Hosts {
		if h.Reboot != nil && h.Reboot.Run == s.Run.Sequence && !h.Rebooting() {
			if h.Reboot.Run = 0; !h.Reboot.Asked {
				h.Reboot = nil
				delete(s.Run.Reboots, h.ID)
			}
		}
	}
}

func (s *State) forgetRunAttempts() {
	maps.DeleteFunc(s.attempts, func(key attemptKey, _ Attempt) bool { return key.run != 0 })
	s.forgetTaskProofs(func(task RolledTask) bool { return task.Run != 0 })
}

func (s *State) finishRun(action OpenAction) {
	if s.Run == nil || s.Run.Ended || action.Sequence < s.Run.Sequence {
		return
	}
	s.Run.Results, s.Run.Ended = append(s.Run.Results, action.Untried...), true
	s.forgetRunAttempts()
	s.withdrawRunReboots()
	finished := &RunFinished{TaskTotals: s.Run.Totals(), Untried: action.Untried}
	for _, id := range s.Run.Hosts {
		if h := s.Host(id); h != nil && s.Run.Patches() {
			finished.Hosts = append(finished.Hosts, RunHost{id.Name, s.Rolls[RunRoll].Begun[id], s.Run.Reboots[id], s.InHealth(h)})
		}
	}
	s.news = append(s.news, finished)
}

// RunFinished tells subscribers that a run has ended.
type RunFinished struct {
	events.TaskTotals
	// Untried holds the first task of each host that could not go on.
	Untried []RunResult `json:"untried,omitempty"`
	// Hosts is set for a run that drains or reboots.
	Hosts []RunHost `json:"hosts,omitempty"`
}

func (*RunFinished) about() (events.Type, HostID)  { return events.TaskFinished, HostID{} }
func (*RunFinished) apply(*State, time.Time) error { return nil }
