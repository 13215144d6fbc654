package main

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/status"
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	var at momentFlag
	command := &cobra.Command{
		Use:   "status [NODE]",
		Short: "Show every member's and node's state, what is running, and what is blocked",
		Long: `Show every member's and node's state, what is running, and what is blocked with
its fix. For one node, show its latest events too. If no daemon is running, it
shows the last state that the log recorded.`,
		Args: atMost(1),
		RunE: func(command *cobra.Command, args []string) error {
			switch ctx, node := command.Context(), strings.ToLower(append(args, "")[0]); {
			case strings.ContainsAny(node, "*?["):
				return usageErrorf("%q is a glob; give one node's name, or none for all", args[0])
			case watch && at.text != "":
				return usageErrorf("--at shows a past moment, which cannot be watched; leave out one of the two")
			case watch:
				return a.watchStatus(ctx, node)
			case at.text != "":
				return a.status(ctx, node, &at.Moment)
			default:
				return a.status(ctx, node, nil)
			}
		},
	}
	command.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing it as it changes")
	command.Flags().Var(&at, "at", "show a past moment: "+momentForms)
	return with(command, a.outputFlag)
}

func (a *app) status(ctx context.Context, node string, at *client.Moment) error {
	report, latest, err := a.client.Status(ctx, node, at)
	if err == nil {
		err = printResult(a, report, viewReport(report))
	}
	if err != nil || len(latest) == 0 {
		return err
	}
	a.printText("\n")
	for _, event := range latest {
		a.printText(viewEvent(event))
	}
	return nil
}

// watchStatus shows the status whenever it changes: in place on a terminal, and as one JSON value a line with -o json.
func (a *app) watchStatus(ctx context.Context, node string) error {
	shown := ""
	return a.client.WatchStatus(ctx, node, func(report status.Report) error {
		text := viewReport(report)
		switch {
		case a.output != outputJSON && isTerminal(a.stdout):
			a.draw(text)
		case text == shown:
		case a.output == outputJSON:
			shown = text
			return json.NewEncoder(a.stdout).Encode(report)
		default:
			shown = text
			a.printf("%s\n", text)
		}
		return nil
	})
}
