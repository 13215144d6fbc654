package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/humanize"
)

func (a *app) runCommand() *cobra.Command {
	request := reconciler.Request{Op: reconciler.OpRun}
	var cancel bool
	command := &cobra.Command{
		Use:   "run [NODES]",
		Short: "Run the file's manual tasks now",
		Long: `Run the current revision's tasks that have "at: manual", on every node or on some.
With --tags, run the tasks that have one of those tags instead, whatever their "at"
is. It prints totals at the end, and exits with 1 if any task failed.

Hosts go through the same gate as for a restart: the first alone, then one etcd
member and one control plane at a time, and workers within policy.maxUnavailable.
A task with "disruptive: false" runs everywhere at once. A task that fails ends
the run on its own host, and on the others too if that host was the first.

NODES is names, globs, a role, or -l labels.`,
		RunE: func(command *cobra.Command, args []string) error {
			if cancel && (len(args) > 0 || command.Flags().Changed("selector")) {
				return usageErrorf("--cancel stops the whole run; name no nodes")
			} else if cancel {
				return a.record(command.Context(), reconciler.Request{Op: reconciler.OpCancelRun}, "the run is cancelled: running tasks finish, and no other starts")
			}
			if request.Nodes.Patterns = args; a.dryRun {
				return a.showPlan(a.client.DryRun(command.Context(), request))
			}
			return a.runTasks(command.Context(), request)
		},
	}
	addSelector(command, &request.Nodes)
	command.Args = cobra.ArbitraryArgs
	command.Flags().StringSliceVar(&request.Tags.Only, "tags", nil, "run the tasks that have one of these `tags`")
	command.Flags().StringSliceVar(&request.Tags.Skip, "skip-tags", nil, "leave out the tasks that have one of these `tags`")
	command.Flags().BoolVarP(&request.Force, "yes", "y", false, "also run before-install tasks on hosts that are serving")
	command.Flags().BoolVar(&cancel, "cancel", false, "start no further task of the run in progress")
	with(command, a.dryRunFlag, a.operationFlags).MarkFlagsMutuallyExclusive("cancel", "dry-run")
	return command
}

func (a *app) runTasks(ctx context.Context, request reconciler.Request) error {
	result, err := a.client.RunTasks(ctx, request, a.timeout, func(outcome fsm.RunResult) { a.printText(viewOutcome(outcome)) })
	if err != nil {
		return err
	}
	totals := result.Totals
	err = printResult(a, result, fmt.Sprintf("\n%d succeeded, %d skipped, %d ignored, %d failed\n", totals.Succeeded, totals.Skipped, totals.Ignored, totals.Failed))
	if err == nil && totals.Failed > 0 {
		return exitFailed
	}
	return err
}

var outcomeStyles = map[events.TaskOutcome]func(...string) string{
	events.OutcomeSucceeded: styleGood.Render, events.OutcomeSkipped: styleFaint.Render, events.OutcomeIgnored: styleWarn.Render, events.OutcomeFailed: styleBad.Render,
}

func viewOutcome(outcome fsm.RunResult) string {
	remark := humanize.Prefixed(": ", humanize.Printable(outcome.Reason))
	if outcome.Retrying {
		remark += "; it is tried again"
	}
	text := fmt.Sprintf("%s  %s  %s%s\n", styleBold.Render(outcome.Node), outcome.Name, outcomeStyles[outcome.Outcome](string(outcome.Outcome)), remark)
	if outcome.Output != "" {
		text += "    " + strings.ReplaceAll(humanize.Printable(outcome.Output), "\n", "\n    ") + "\n"
	}
	return text
}
