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
	command := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Check every host, and list the steps that apply would take",
		Long: `Check every host, and list every step and block that applying the file would
lead to. Nothing is changed. The exit status is 1 if something is blocked, or
the list could not be finished.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			file, err := a.loadFile(command)
			if err != nil {
				return err
			}
			next, err := a.client.Plan(command.Context(), file, nil)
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
	return with(command, a.fileFlag, a.outputFlag)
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
	text := styleBold.Render(next.Cluster) + ": "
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
	if next.Unfinished {
		text += "\n" + styleBad.Render("This plan could not be finished: reckon plans only a limited number of steps ahead. Applying it would take more steps than are listed.") + "\n"
	}
	if next.Hold != "" {
		text += "\n" + styleWarn.Render("This needs approval, because "+next.Hold+".") + "\n"
	}
	if next.Paused && len(next.Steps) > 0 {
		text += "\n" + styleWarn.Render("The cluster is paused: no step is taken before reckon resume.") + "\n"
	}
	return text
}
