package main

import (
	"cmp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/status"
)

func (a *app) planCommand() *cobra.Command {
	var path string
	var exitCode bool
	command := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Check every host, and list the steps that apply would take",
		Long: `Check every host, and list every step and block that applying the file would
lead to. Nothing is changed. The exit status is 1 if something is blocked, or
the list could not be finished.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			file, err := a.loadFile(command, path)
			if err != nil {
				return err
			}
			next, err := a.client.Plan(command.Context(), file, nil)
			switch err := a.showPlan(next, err); {
			case err != nil:
				return err
			case len(next.Rest.Blocks) > 0:
				return exitError{status: exitFailed}
			case exitCode && len(next.Steps) > 0:
				return exitError{status: exitSteps}
			}
			return nil
		},
	}
	addFileFlag(command, &path, true)
	command.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 3 if there are steps")
	return a.printsData(command)
}

// planResult is what `reckon plan -o json` prints.
type planResult struct {
	Cluster     string `json:"cluster"`
	NewRevision bool   `json:"newRevision"`
	// Hold says why the revision would need approval.
	Hold    string         `json:"hold,omitempty"`
	Paused  bool           `json:"paused"`
	Steps   []planStep     `json:"steps"`
	Blocked []status.Block `json:"blocked"`
	// Unfinished says that more steps, and perhaps blocks, would follow.
	Unfinished bool `json:"unfinished,omitempty"`
}

type planStep struct {
	Name   string   `json:"name"`
	Action fsm.Verb `json:"action"`
	Why    string   `json:"why"`
}

func planResultOf(next client.Plan) planResult {
	result := planResult{
		Cluster: next.Cluster, NewRevision: next.NewRevision, Hold: next.Hold, Paused: next.Paused, Unfinished: next.Unfinished,
		Steps: []planStep{}, Blocked: status.Blocks(next.Cluster, next.Rest.Blocks),
	}
	for _, step := range next.Steps {
		result.Steps = append(result.Steps, planStep{cmp.Or(step.Host.Name, next.Cluster), step.Verb, step.Why})
	}
	return result
}

// showPlan prints the result of a call that plans, and fails if the plan is unfinished.
func (a *app) showPlan(next client.Plan, err error) error {
	if err != nil {
		return err
	}
	result := planResultOf(next)
	if a.output == outputJSON {
		err = printJSON(a.stdout, result)
	} else {
		a.printPlan(result)
	}
	if err == nil && result.Unfinished {
		return exitError{status: exitFailed}
	}
	return err
}

func (a *app) printPlan(result planResult) {
	switch {
	case len(result.Steps) > 0:
		var rows [][]string
		for i, step := range result.Steps {
			rows = append(rows, []string{styleFaint.Render(strconv.Itoa(i + 1)), step.Name, styleBusy.Render(string(step.Action)), step.Why})
		}
		a.printf("%s: %s\n\n%s", styleBold.Render(result.Cluster), humanize.Count(len(result.Steps), "step"), table(rows))
	case len(result.Blocked) > 0 || result.Unfinished:
		a.printf("%s: no step can be taken\n", styleBold.Render(result.Cluster))
	default:
		a.printf("%s: nothing to do; the hosts match the file\n", styleBold.Render(result.Cluster))
	}
	if len(result.Blocked) > 0 {
		a.printf("\n%s", viewBlocks(result.Blocked))
	}
	if result.Unfinished {
		a.printf("\n%s\n", styleBad.Render("This plan could not be finished: reckon plans only a limited number of steps ahead. Applying it would take more steps than are listed."))
	}
	if result.Hold != "" {
		a.printf("\n%s\n", styleWarn.Render("This needs approval, because "+result.Hold+"."))
	}
	if result.Paused && len(result.Steps) > 0 {
		a.printf("\n%s\n", styleWarn.Render("The cluster is paused: no step is taken before reckon resume."))
	}
}
