package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/humanize"
)

func (a *app) runCommand() *cobra.Command {
	request := reconciler.Request{Op: reconciler.OpRun}
	var cancel, follow bool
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

To patch hosts, add --drain and --reboot. Each host is then drained, runs the
tasks, reboots, and is uncordoned once it is healthy. The first goes all the way
before any other begins. The run keeps to policy.windows and policy.canary.

A run outlasts this command. If that ends first, as when the window is hours away,
"reckon run --follow" shows the run to its end, or afterwards how it went.

NODES is names, globs, a role, or -l labels.`,
		Example: `  reckon run worker --tags patch --drain --reboot if-needed`,
		RunE: func(command *cobra.Command, args []string) error {
			switch named := len(args) > 0 || command.Flags().Changed("selector"); {
			case cancel && named:
				return usageErrorf("--cancel stops the whole run; name no nodes")
			case follow && named:
				return usageErrorf("--follow shows the latest run, and starts none; name no nodes")
			case follow:
				return a.showRun(a.client.FollowRun(command.Context(), a.timeout, a.printOutcome, a.printPatchStep))
			case cancel:
				return a.record(command.Context(), reconciler.Request{Op: reconciler.OpCancelRun}, "the run is cancelled: running tasks finish, and no other starts")
			}
			if mode := request.Reboot; command.Flags().Changed("reboot") && mode != fsm.RebootIfNeeded && mode != fsm.RebootAlways {
				return usageErrorf("--reboot is %q; give if-needed or always", mode)
			}
			if request.Nodes.Patterns = args; a.dryRun {
				return a.showPlan(a.client.DryRun(command.Context(), request))
			}
			return a.showRun(a.client.RunTasks(command.Context(), request, a.timeout, a.printOutcome, a.printPatchStep))
		},
	}
	addSelector(command, &request.Nodes)
	command.Args = cobra.ArbitraryArgs
	command.Flags().StringSliceVar(&request.Tags.Only, "tags", nil, "run the tasks that have one of these `tags`")
	command.Flags().StringSliceVar(&request.Tags.Skip, "skip-tags", nil, "leave out the tasks that have one of these `tags`")
	command.Flags().BoolVarP(&request.Force, "yes", "y", false, "also run before-install tasks on hosts that are serving")
	command.Flags().BoolVar(&request.Drain, "drain", false, "move each node's pods away before its tasks")
	command.Flags().StringVar((*string)(&request.Reboot), "reboot", "", "reboot each host after its tasks: if-needed, `when` its system asks for that, or always")
	addNowFlag(command, &request.Now)
	command.Flags().BoolVar(&cancel, "cancel", false, "start no further task of the run in progress")
	command.Flags().BoolVar(&follow, "follow", false, "show the latest run from its beginning to its end, and start none")
	with(command, a.dryRunFlag, a.operationFlags).MarkFlagsMutuallyExclusive("cancel", "follow", "dry-run")
	for _, flag := range []string{"tags", "skip-tags", "drain", "reboot", "now"} {
		command.MarkFlagsMutuallyExclusive("follow", flag)
	}
	return command
}

func (a *app) printOutcome(outcome fsm.RunResult) { a.printText(viewOutcome(outcome)) }

func (a *app) printPatchStep(event events.Event) {
	if step := patchStep(event); step != "" {
		a.printText(styleBold.Render(event.Subject) + "  " + step + "\n")
	}
}

func (a *app) showRun(result client.RunResult, err error) error {
	if err != nil {
		return err
	}
	err = printResult(a, result, "\n"+viewPatched(result)+humanize.RunTotals(result.Totals, result.Results)+"\n")
	if err == nil && result.Totals.Failed > 0 {
		return exitFailed
	}
	return err
}

var outcomeStyles = map[events.TaskOutcome]func(...string) string{
	events.OutcomeSucceeded: styleGood.Render, events.OutcomeSkipped: styleFaint.Render, events.OutcomeIgnored: styleWarn.Render, events.OutcomeFailed: styleBad.Render,
}

func viewOutcome(outcome fsm.RunResult) string {
	verdict := outcomeStyles[outcome.Outcome](string(outcome.Outcome)) + humanize.Prefixed(": ", humanize.Printable(outcome.Reason))
	if outcome.Retrying {
		verdict += "; it is tried again"
	} else if humanize.NotRun(outcome) {
		verdict = styleWarn.Render(oneLine(humanize.Printable(outcome.Reason)))
	}
	text := fmt.Sprintf("%s  %s  %s\n", styleBold.Render(outcome.Node), outcome.Name, verdict)
	if outcome.Output != "" {
		text += "    " + strings.ReplaceAll(humanize.Printable(outcome.Output), "\n", "\n    ") + "\n"
	}
	return text
}

// patchStep describes an event if it is the start of a drain, a reboot or an uncordon.
func patchStep(event events.Event) string {
	fact, _ := fsm.Decode(event) // what cannot be read is no such step
	if started, ok := fact.(*fsm.ActionStarted); ok && slices.Contains([]fsm.Verb{fsm.Evict, fsm.Reboot, fsm.Uncordon}, started.Verb) {
		text, _ := humanize.Event(event)
		return text
	}
	return ""
}

// viewPatched has a row for each host of a run that drains or reboots.
func viewPatched(result client.RunResult) string {
	if len(result.Hosts) == 0 {
		return ""
	}
	byNode := map[string][]fsm.RunResult{}
	for _, outcome := range result.Results {
		byNode[outcome.Node] = append(byNode[outcome.Node], outcome)
	}
	rows := [][]string{titles("HOST", "TASKS", "REBOOT", "HEALTH")}
	for _, host := range result.Hosts {
		tasks, remark, health := "none", "", styleGood.Render("healthy")
		if outcomes := byNode[host.Node]; len(outcomes) > 0 {
			// The worst outcome stands for all.
			order := []events.TaskOutcome{events.OutcomeFailed, events.OutcomeIgnored, events.OutcomeSucceeded, events.OutcomeSkipped}
			worst := slices.MinFunc(outcomes, func(a, b fsm.RunResult) int { return slices.Index(order, a.Outcome) - slices.Index(order, b.Outcome) })
			switch {
			case !humanize.NotRun(worst):
				tasks = outcomeStyles[worst.Outcome](string(worst.Outcome))
			case len(outcomes) == 1:
				tasks = styleWarn.Render("not begun")
			default:
				tasks = styleWarn.Render("not finished")
			}
			if worst.Reason != "" {
				remark = humanize.Printable(worst.Name + ": " + worst.Reason)
			}
		}
		if !host.Healthy {
			health = styleBad.Render("not healthy")
		}
		rows = append(rows, []string{host.Node, tasks, strings.ReplaceAll(cmp.Or(string(host.Reboot), "-"), "not-", "not "), health, remark})
	}
	return table(rows) + "\n"
}
