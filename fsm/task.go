package fsm

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// Facts is what tasks are told of a host.
type Facts struct {
	System       string   `json:"system"`
	Distribution string   `json:"distribution"`
	Version      string   `json:"version"`
	Kernel       string   `json:"kernel"`
	Hostname     string   `json:"hostname"`
	CPUs         int      `json:"cpus"`
	MemoryMiB    int      `json:"memoryMiB"`
	Addresses    []string `json:"addresses"`
}

// TaskResult is what came of a task on a host.
type TaskResult struct {
	Outcome  events.TaskOutcome `json:"outcome"`
	ExitCode int                `json:"exitCode,omitempty"`
	// Stdout is kept only for a task with register.
	Stdout string `json:"stdout,omitempty"`
}

// Receipt lies on a host, and says that a task is done there.
type Receipt struct {
	TaskResult
	// Content is the digest of what the task was.
	Content Digest `json:"content"`
	// Log and Sequence name the action that wrote it.
	Log      string          `json:"log"`
	Sequence events.Sequence `json:"sequence"`
	// Unmet says that the task's when was false.
	Unmet bool `json:"unmet,omitempty"`
	// RanOn is the other host that the result is from, for a task with runOnce.
	RanOn string `json:"ranOn,omitempty"`
}

// Receipt returns the one that was last seen on the host for a task, or the zero value.
func (h *Host) Receipt(task string) Receipt {
	if h.Observation == nil {
		return Receipt{}
	}
	return h.Observation.Receipts[task]
}

// TaskOrder is the choices that the planner made about a task on a host.
type TaskOrder struct {
	Name    string          `json:"name"`
	At      config.Point    `json:"at"`
	Content Digest          `json:"content"`
	Timeout config.Duration `json:"timeout"`
	// Run is the request that it belongs to, if any.
	Run events.Sequence `json:"run,omitempty"`
	// Claims is the machine for which it claims a host that has no claim yet.
	Claims events.Kind `json:"claims,omitempty"`
	// Checks says that it does not run if its check passes. Repairs says that its receipt then stays.
	Checks  bool `json:"checks,omitempty"`
	Repairs bool `json:"mends,omitempty"`
	// Gated says that its host serves, and counts as down until it is seen healthy again. Settles also puts the host on [Trial].
	Gated   bool `json:"gated,omitempty"`
	Settles bool `json:"settles,omitempty"`
	// Last says that no try follows a failure.
	Last bool `json:"last,omitempty"`
	// Skip is the receipt to write in place of running it.
	Skip *Receipt `json:"skip,omitempty"`
}

// TaskHistory is what the rules about tasks remember of a host.
type TaskHistory struct {
	// Returned is when it last came back from a drain, and Named when a revision last named it.
	Returned, Named events.Sequence
	// Unseen is the task that it was last given to run, until an observation has shown what came of that.
	Unseen string
	// Needed are the tasks whose check has failed when it was run alone, until an observation says the same.
	Needed []string
	// Approved are the before-install tasks that an operator has let it run once more, though it serves.
	Approved []string
	// Joining says that the tasks which it has yet to do are part of its joining. That ends when they
	// are edited or held up, since the host may have been put to use by then.
	Joining bool
	// Disturbed is when the last task that passed the gate ended there.
	Disturbed time.Time
	// Trial is set from a task that it is the first to run, until it has stayed healthy.
	Trial *Trial
	// Repairs holds, by name, the tasks that it has lately run again for a failing check.
	Repairs map[string]Repairs
}

func (s *State) taskStarted(action Action, now time.Time) error {
	h := s.Host(action.Host)
	if h == nil || action.Task == nil {
		return errors.New("a task needs a host and a name")
	}
	switch action.Task.Claims {
	case events.KindMember:
		h.touchMember(s.Spec().Etcd.DataDir)
	case events.KindNode:
		h.Node.Touched = true
	default:
	}
	if action.Verb == RunTask {
		h.TaskHistory.Unseen = action.Task.Name
	}
	if action.Task.Gated {
		s.beginGatedTask(h, action.Task)
	}
	if action.Task.At == config.BeforeDrain && h.Node.Listed && h.Node.Eviction == nil {
		// The drain has begun, and the node counts as down from here on.
		h.Node.Eviction = &Eviction{Since: now}
	}
	return nil
}

// judgeTasks lets a new observation overrule a failure: the receipt was written and only the answer was lost, or the
// check passes again. The failure would otherwise block the task when it is next due, before it has been tried.
func (s *State) judgeTasks(h *Host, seen *Observation, now time.Time) {
	if h.Busy > 0 || seen.Facts == nil {
		return
	}
	h.TaskHistory.Unseen = ""
	for name, receipt := range seen.Receipts {
		key := attemptKey{host: h.ID, verb: RunTask, name: name}
		repaired := h.Observation != nil && slices.Contains(h.Observation.FailedChecks, name) && !slices.Contains(seen.FailedChecks, name)
		if last := s.attempts[key].Last; last != nil && (repaired || receipt.Log == s.LogID && receipt.Sequence >= last.Started) {
			delete(s.attempts, key)
		}
		if repaired {
			h.TaskHistory.spendApproval(name)
		}
	}
	h.TaskHistory.Needed = slices.DeleteFunc(h.TaskHistory.Needed, func(name string) bool { return slices.Contains(seen.FailedChecks, name) })
	h.TaskHistory.noteRelapses(seen.FailedChecks, now)
}

func (p *TaskHistory) spendApproval(task string) {
	p.Approved = slices.DeleteFunc(p.Approved, func(name string) bool { return name == task })
}

// taskSucceeded starts the time of a drain anew, since that is for the pods.
func (s *State) taskSucceeded(action OpenAction, outcome *events.Task, now time.Time) {
	h := s.Host(action.Host)
	if eviction := h.Node.Eviction; action.Task.At == config.BeforeDrain && eviction != nil {
		eviction.Since = now
	}
	if outcome == nil && action.Verb == CheckTask {
		h.TaskHistory.Needed = append(h.TaskHistory.Needed, action.Task.Name)
	} else if outcome != nil {
		h.TaskHistory.Needed = slices.DeleteFunc(h.TaskHistory.Needed, func(name string) bool { return name == action.Task.Name })
		h.TaskHistory.spendApproval(action.Task.Name)
		h.TaskHistory.judgeTrial(action.Task, outcome.Outcome != events.OutcomeSkipped)
		s.noteTask(action, *outcome, now)
	}
}

func (s *State) taskFailed(action OpenAction, failure *ActionFailed, now time.Time) {
	switch history := &s.Host(action.Host).TaskHistory; {
	case failure.Refused:
		history.judgeTrial(action.Task, false)
	case !failure.Interrupted && action.Verb != CheckTask:
		if action.Task.Last {
			history.Joining = false
		}
		s.noteTask(action, *cmp.Or(failure.Task, &events.Task{Outcome: events.OutcomeFailed, Reason: failure.Error}), now)
	}
}

// noteTask tells subscribers of an outcome, and counts a final one towards its run.
func (s *State) noteTask(action OpenAction, outcome events.Task, now time.Time) {
	outcome.Name, outcome.At, outcome.Run = action.Task.Name, string(action.Task.At), action.Task.Run
	outcome.Retrying = outcome.Outcome == events.OutcomeFailed && !action.Task.Last
	s.news = append(s.news, &taskEnded{action.Host, outcome})
	if action.Task.Repairs && !outcome.Retrying {
		s.Host(action.Host).TaskHistory.countRepair(action.Task.Name, now)
	}
	if run := s.Run; run != nil && !run.Ended && run.Sequence == action.Task.Run && !outcome.Retrying {
		run.Results = append(run.Results, RunResult{action.Host.Name, outcome})
	}
}

// taskEnded says to subscribers what the action's outcome has said to the fold.
type taskEnded struct {
	Host HostID `json:"host"`
	events.Task
}

func (f *taskEnded) about() (events.Type, HostID) {
	return events.Type("reckon.task." + f.Outcome), f.Host
}
func (*taskEnded) apply(*State, time.Time) error { return nil }
