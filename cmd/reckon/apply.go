package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/client"
)

func (a *app) applyCommand() *cobra.Command {
	var options client.ApplyOptions
	command := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Apply the file, and follow until the cluster has converged",
		Long: `Make the file the current revision, and follow until the cluster has converged or
only blocks remain. On a terminal it shows any unknown host keys, then the plan,
and asks first. The daemon does the work if one is running; otherwise this command
does, and it is safe to interrupt and run again.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			file, err := a.loadFile(command)
			if err == nil && !options.Approved && a.interactive() {
				err = a.confirmPlan(command.Context(), file, &options, nil, "Apply the file?")
			}
			if err != nil {
				return err
			}
			return a.apply(command.Context(), file, options)
		},
	}
	command.Flags().BoolVarP(&options.Approved, "yes", "y", false, "do not ask, and approve the revision if it would be held")
	addNowFlag(command, &options.Now)
	return with(command, a.fileFlag, a.operationFlags)
}

func (a *app) apply(ctx context.Context, file *config.File, options client.ApplyOptions) error {
	report, err := a.client.Apply(ctx, file, options, a.progress())
	if held, ok := errors.AsType[client.HeldError](err); ok && a.output == outputJSON {
		report = held.Report
	}
	return a.finish(report, err)
}

// confirmPlan asks about any unknown host keys, and then about the plan. It adds the answers to the options.
func (a *app) confirmPlan(ctx context.Context, file *config.File, options *client.ApplyOptions, irreversible []string, question string) error {
	next, err := a.client.Plan(ctx, file, nil)
	if err == nil {
		options.HostKeys, err = a.askTrust(ctx, next.UnknownKeys)
	}
	if err == nil && options.HostKeys != nil {
		next, err = a.client.Plan(ctx, file, options.HostKeys)
	}
	if err != nil || len(next.Steps) == 0 && !next.NewRevision && !next.Unfinished {
		return err
	}
	next.Irreversible = irreversible
	a.printText(viewPlan(next))
	err = a.askYes(ctx, question)
	a.printf("\n")
	options.Approved = next.Hold != ""
	return err
}
