package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/humanize"
)

func (a *app) planCommand() *cobra.Command {
	var exitCode bool
	var remote client.Daemon
	command := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Check every host, and list the steps that apply would take",
		Long: `Show what changes in the file, check every host, and list every step and block that
applying the file would lead to. Nothing is changed. The exit status is 1 if
something is blocked, or the list could not be finished.

With --daemon, a running daemon plans from what it has recorded, and no host is
checked. That needs only its read-only token, and is safe for a file that someone
else wrote, as in a pull request.`,
		Example: "  reckon plan -f cluster.yaml\n  reckon plan -f cluster.yaml --daemon https://reckon.example.com:9440 --token-file token",
		Args:    noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			next, err := a.plan(command, remote)
			switch err := a.showPlan(next, err); {
			case err != nil:
				return err
			case len(next.Blocked) > 0:
				return exitFailed
			case exitCode && len(next.Steps) > 0:
				return exitSteps
			}
			return nil
		},
	}
	command.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 3 if there are steps")
	command.Flags().StringVar(&remote.URL, "daemon", "", "have the daemon at this `URL` plan, from what it has recorded")
	command.Flags().String("token-file", "", "`file` with that daemon's token")
	command.Flags().StringVar(&remote.CAFile, "ca-file", "", "`file` with that daemon's CA, if it is not among the system's")
	command.Flags().StringVar(&remote.Root, "root", "", "with --daemon, the `folder` that the file may name files in (default its Git checkout, or else its own folder)")
	return with(command, a.fileFlag, a.outputFlag)
}

func (a *app) plan(command *cobra.Command, remote client.Daemon) (client.Plan, error) {
	// An empty URL, as from a variable that is not set, must not lead to a plan that trusts the file.
	if command.Flags().Changed("daemon") {
		return a.client.PlanAt(command.Context(), remote, a.path)
	}
	for _, flag := range []string{"token-file", "ca-file", "root"} {
		if command.Flags().Changed(flag) {
			return client.Plan{}, usageErrorf("--%s is for a plan by a daemon; add --daemon URL, or leave it out", flag)
		}
	}
	file, err := a.loadFile(command)
	if err != nil {
		return client.Plan{}, err
	}
	return a.client.Plan(command.Context(), file, nil)
}

// showPlan prints the result of a call that plans, and fails if the plan is unfinished.
func (a *app) showPlan(next client.Plan, err error) error {
	if err == nil {
		err = printResult(a, next, viewPlan(next))
	}
	if err == nil && next.Unfinished {
		return exitFailed
	}
	return err
}

func viewPlan(next client.Plan) string {
	text := viewEdit(next) + styleBold.Render(next.Cluster) + ": "
	switch {
	case len(next.Steps) > 0:
		var rows [][]string
		for i, step := range next.Steps {
			rows = append(rows, []string{styleFaint.Render(strconv.Itoa(i + 1)), step.Name, styleBusy.Render(string(step.Action)), step.Why})
		}
		text += humanize.Count(len(next.Steps), "step") + "\n\n" + table(rows)
	case len(next.Blocked) > 0 || next.Unfinished:
		text += "no step can be taken\n"
	default:
		text += "nothing to do; the hosts match the file\n"
	}
	if keys := next.Keys; keys != nil {
		text += fmt.Sprintf("\n%s would change: %d would come back, %d get another value, and %d be removed.\n",
			humanize.Count(keys.Added+keys.Changed+keys.Removed, "key"), keys.Added, keys.Changed, keys.Removed)
	}
	text += humanize.Prefixed("\n", viewBlocks(next.Blocked)) + viewOffers(next.Offers, next.Revision)
	text += humanize.Prefixed("\n", viewList("This cannot go back:", next.Irreversible)) + humanize.Prefixed("\n", viewList("This plan assumes:", next.Assumed))
	if next.Unfinished {
		text += "\n" + styleBad.Render("This plan could not be finished: reckon plans only a limited number of steps ahead. Applying it would take more steps than are listed.") + "\n"
	}
	if next.Hold != "" {
		text += "\n" + styleWarn.Render("This needs approval, because "+oneLine(next.Hold)+".") + "\n"
	}
	if next.Paused && len(next.Steps) > 0 {
		text += "\n" + styleWarn.Render("The cluster is paused: no step is taken before reckon resume.") + "\n"
	}
	return text
}

// viewEdit is empty for a request, and for a file that is in force already.
func viewEdit(next client.Plan) string {
	switch {
	case len(next.Changes) > 0:
		return fmt.Sprintf("Changes from revision %d:\n%s\n", next.From, viewDiffLines(next.Changes))
	case next.NewRevision && next.From == 0:
		return "All of the file is new: the cluster has no revision yet.\n\n"
	}
	return ""
}

func viewList(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	text := styleWarn.Render(title) + "\n"
	for _, item := range items {
		text += "  - " + oneLine(item) + "\n"
	}
	return text
}
