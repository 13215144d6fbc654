package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler/client"
)

func (a *app) rollbackCommand() *cobra.Command {
	var options client.ApplyOptions
	command := &cobra.Command{
		Use: "rollback REVISION", Short: "Apply an earlier revision as a new one", Args: needs(1, "which revision? Give its number; reckon history lists them"),
		Long: `Submit an earlier revision as a new one, with its scripts and manifests as they were,
and follow as apply does. The usual rules may refuse or hold it. It first says what
cannot go back, and on a terminal shows the plan and asks.

Your file is not edited. A watched file does not undo the rollback while it means
the same as before, and any other edit of it that would is held for approval.`,
		Example: "  reckon rollback 3 --dry-run\n  reckon rollback 3 -m 'the new flag slows writes'",
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			revision, err := a.readRevision(ctx, args)
			if err != nil {
				return err
			}
			file, irreversible, err := a.client.Rollback(ctx, revision)
			switch {
			case err != nil:
			case a.dryRun:
				next, err := a.client.Plan(ctx, file, nil)
				next.Irreversible = irreversible
				return a.showPlan(next, err)
			case !options.Approved && a.interactive():
				err = a.confirmPlan(ctx, file, &options, irreversible, fmt.Sprintf("Roll back to revision %d?", revision.Number))
			case a.output == outputJSON:
				for _, what := range irreversible {
					a.notef("This cannot go back: %s", what)
				}
			default:
				a.printf("%s", viewList("This cannot go back:", irreversible))
			}
			if err != nil {
				return err
			}
			return a.apply(ctx, file, options)
		},
	}
	command.Flags().BoolVarP(&options.Approved, "yes", "y", false, "do not ask, and approve the revision if it would be held")
	addNowFlag(command, &options.Now)
	return with(command, a.dryRunFlag, a.operationFlags)
}
