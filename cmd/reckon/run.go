package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

func (a *app) runCommand() *cobra.Command {
	op := operation{request: reconciler.Request{Op: reconciler.OpRun}}
	var cancel bool
	command := &cobra.Command{
		Use:   "run [NODES]",
		Short: "Run the file's manual tasks now",
		Long: `Run the tasks of the revision in force that have "at: manual", on every node or
on some. With --tags, run the tasks that have one of those tags instead, whatever
their point. It ends with totals, and with 1 if any task failed.

Hosts go through the same gate as for a restart: the first alone, then one etcd
member and one control plane at a time, and workers within policy.maxUnavailable.
A task with "disruptive: false" runs everywhere at once. A task that fails ends
the run on its own host, and on the others too if that host was the first.

NODES is names, globs, a role, or -l labels.`,
		RunE: func(command *cobra.Command, args []string) error {
			if cancel && (len(args) > 0 || command.Flags().Changed("selector")) {
				return usageErrorf("--cancel stops the whole run; name no nodes")
			} else if cancel {
				return a.request(command.Context(), reconciler.Request{Op: reconciler.OpCancelRun}, "the run is cancelled: a task that is running goes on to its end, and no other begins")
			}
			if op.request.Nodes.Patterns = args; op.dryRun {
				return a.operateOrList(command.Context(), op)
			}
			return a.runTasks(command.Context(), op)
		},
	}
	addSelector(command, &op.request.Nodes)
	command.Args = cobra.ArbitraryArgs
	command.Flags().StringSliceVar(&op.request.Tags.Only, "tags", nil, "run the tasks that have one of these `tags`")
	command.Flags().StringSliceVar(&op.request.Tags.Skip, "skip-tags", nil, "leave out the tasks that have one of these `tags`")
	command.Flags().BoolVarP(&op.request.Force, "yes", "y", false, "also run before-install tasks on hosts that serve")
	command.Flags().BoolVar(&cancel, "cancel", false, "begin no further task of the run that is under way")
	op.addDryRunFlag(command)
	command.MarkFlagsMutuallyExclusive("cancel", "dry-run")
	addTimeoutFlag(command, &op.timeout)
	return a.printsData(command)
}

// runResult is what `reckon run -o json` prints.
type runResult struct {
	Cluster string            `json:"cluster"`
	Totals  events.TaskTotals `json:"totals"`
	Results []fsm.RunResult   `json:"results"`
}

func (a *app) runTasks(ctx context.Context, op operation) error {
	ctx, cancel := withTimeout(ctx, op.timeout)
	defer cancel()
	s, err := a.open(ctx, "", act)
	defer s.close()
	if err == nil {
		// A host that is out of reach counts as failed, so that is judged on a fresh observation.
		err = s.observeAfresh(ctx)
	}
	if err != nil {
		return err
	}
	reply, err := s.send(ctx, op.request)
	if err != nil {
		return err
	}
	log, err := s.log(ctx)
	if err != nil {
		return err
	}
	result := runResult{Cluster: s.cluster, Results: []fsm.RunResult{}}
	err = log.Follow(ctx, reply.Sequence, func(event events.Event) error {
		ended, err := result.add(event, reply.Sequence)
		for _, outcome := range ended {
			a.printOutcome(outcome)
		}
		return err
	})
	if !errors.Is(err, errEnough) {
		return runGoesOn(ctx, err)
	}
	totals := result.Totals
	if a.output == outputJSON {
		err = printJSON(a.stdout, result)
	} else {
		err = nil
		a.printf("\n%d succeeded, %d skipped, %d ignored, %d failed\n", totals.Succeeded, totals.Skipped, totals.Ignored, totals.Failed)
	}
	if err == nil && totals.Failed > 0 {
		return exitError{status: exitFailed}
	}
	return err
}

func runGoesOn(ctx context.Context, err error) error {
	return fmt.Errorf("%w; the run goes on under the daemon, or with the next reckon apply; to stop it: reckon run --cancel", cmp.Or(whyEnded(ctx), err))
}

// add takes in an event, and returns the outcomes in it that belong to the run. At the run's end, its error is errEnough.
func (r *runResult) add(event events.Event, run events.Sequence) (outcomes []fsm.RunResult, _ error) {
	switch {
	case event.Type == events.ClusterDestroying:
		return nil, errors.New("the cluster is being destroyed")
	case event.Type == events.TaskFinished:
		var finished fsm.RunFinished
		err := json.Unmarshal(event.Data, &finished)
		r.Totals, r.Results = finished.TaskTotals, append(r.Results, finished.Untried...)
		return finished.Untried, cmp.Or(err, errEnough)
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

var outcomeStyles = map[events.TaskOutcome]func(...string) string{
	events.OutcomeSucceeded: styleGood.Render, events.OutcomeSkipped: styleFaint.Render, events.OutcomeIgnored: styleWarn.Render, events.OutcomeFailed: styleBad.Render,
}

func (a *app) printOutcome(outcome fsm.RunResult) {
	if a.output == outputJSON {
		return
	}
	remark := prefixed(": ", tame(outcome.Reason))
	if outcome.Retrying {
		remark += "; it is tried again"
	}
	a.printf("%s  %s  %s%s\n", styleBold.Render(outcome.Node), outcome.Name, outcomeStyles[outcome.Outcome](string(outcome.Outcome)), remark)
	if outcome.Output != "" {
		a.printf("    %s\n", strings.ReplaceAll(tame(outcome.Output), "\n", "\n    "))
	}
}
