package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/status"
)

// RunResult is the outcome of a run of tasks.
type RunResult struct {
	Cluster string            `json:"cluster"`
	Totals  events.TaskTotals `json:"totals"`
	Results []fsm.RunResult   `json:"results"`
	// Hosts is set for a run that drains or reboots.
	Hosts []fsm.RunHost `json:"hosts,omitempty"`
}

// RunTasks makes a [reconciler.OpRun] request, and calls onOutcome as each attempt at a task ends, and onEvent for every
// event of a run that drains or reboots.
func (c *Client) RunTasks(ctx context.Context, request reconciler.Request, timeout time.Duration, onOutcome func(fsm.RunResult), onEvent func(events.Event)) (RunResult, error) {
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	s, err := c.open(ctx, "", runLoop)
	if err != nil {
		return RunResult{}, err
	}
	defer s.close()
	// An unreachable host counts as failed, so that is judged on a fresh observation.
	if err := s.observeAll(ctx); err != nil {
		return RunResult{}, err
	}
	reply, err := s.send(ctx, request)
	if err != nil {
		return RunResult{}, err
	}
	return s.followRun(ctx, reply.Sequence, request.RunOptions, onOutcome, onEvent)
}

// FollowRun is [Client.RunTasks] for the latest run, from its beginning, whether or not it has ended.
func (c *Client) FollowRun(ctx context.Context, timeout time.Duration, onOutcome func(fsm.RunResult), onEvent func(events.Event)) (RunResult, error) {
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	state, err := c.readState(ctx, "")
	if err != nil {
		return RunResult{}, err
	}
	if state.Run == nil {
		return RunResult{}, errors.New("there has been no run; start one with reckon run")
	}
	mode := runLoop
	if state.Run.Ended {
		mode = useLog
	}
	s, err := c.open(ctx, "", mode)
	if err != nil {
		return RunResult{}, err
	}
	defer s.close()
	return s.followRun(ctx, state.Run.Sequence, state.Run.RunOptions, onOutcome, onEvent)
}

func (s *session) followRun(ctx context.Context, run events.Sequence, options fsm.RunOptions, onOutcome func(fsm.RunResult), onEvent func(events.Event)) (RunResult, error) {
	result := RunResult{Cluster: s.cluster, Results: []fsm.RunResult{}}
	var end error
	var announced time.Time
	// Following the report, and not the log alone, outlasts a restart of the daemon.
	_, err := s.follow(ctx, uint64(run), func(report status.Report) (bool, error) {
		if end == nil && report.Stuck && !report.Observing && slices.ContainsFunc(report.Blocked, status.Block.AwaitsCanaryApproval) {
			return false, fmt.Errorf("the canaries are through; check your workloads on them, and then let the other hosts follow: reckon approve %d --only canary", report.Revision)
		}
		if end == nil && report.Scheduled && !report.Observing && !report.Resumes().Equal(announced) && !outlasts(ctx, report) {
			announced = report.Resumes()
			s.Notef("the run waits for %s", firstScheduled(report).For)
		}
		return end != nil, nil
	}, Follow{OnEvent: func(event events.Event) {
		if end != nil {
			return
		}
		var ended []fsm.RunResult
		ended, end = result.add(event, run)
		for _, outcome := range ended {
			onOutcome(outcome)
		}
		if options.Patches() {
			onEvent(event)
		}
	}})
	switch {
	case err != nil:
		return result, runContinues(ctx, err)
	case !errors.Is(end, errDone):
		return result, end
	}
	return result, nil
}

func runContinues(ctx context.Context, err error) error {
	return fmt.Errorf("%w; the run continues under the daemon, or with reckon run --follow, which shows it to its end; to stop it: reckon run --cancel", cmp.Or(whyEnded(ctx), err))
}

// add returns the outcomes in an event that belong to the run. At the run's end, its error is errDone.
func (r *RunResult) add(event events.Event, run events.Sequence) (outcomes []fsm.RunResult, _ error) {
	switch {
	case event.Type == events.ClusterDestroying, event.Type == events.ClusterReleasing:
		return nil, errors.New("the cluster is being destroyed")
	case event.Type == events.TaskFinished:
		var finished fsm.RunFinished
		err := json.Unmarshal(event.Data, &finished)
		r.Totals, r.Hosts, r.Results = finished.TaskTotals, finished.Hosts, append(r.Results, finished.Untried...)
		return finished.Untried, cmp.Or(err, errDone)
	case event.Type.Kind() != events.KindTask:
		return nil, nil
	}
	var task events.Task
	if err := json.Unmarshal(event.Data, &task); err != nil || task.Run != run {
		return nil, err
	}
	outcome := fsm.RunResult{Node: event.Subject, Task: task}
	if !task.Retrying {
		r.Results = append(r.Results, outcome)
	}
	return []fsm.RunResult{outcome}, nil
}
