package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

func (a *app) destroyCommand() *cobra.Command {
	var yes bool
	op := operation{request: reconciler.Request{Op: reconciler.OpDestroy}, goal: destroyed}
	command := &cobra.Command{
		Use:   "destroy",
		Short: "Take the cluster down, and clean its hosts",
		Long: `Stop every pod and etcd on every host, and remove all that reckon put there. Each
member's data is set aside in its data folder, not deleted, and the log is kept.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if !yes {
				if op.cluster, err = a.confirmDestroy(command.Context()); err != nil {
					return err
				}
			}
			report, err := a.operate(command.Context(), op)
			if err == nil && len(report.Machines()) > 0 {
				err = fmt.Errorf("the cluster may still be running on %s, which could not be reached; a running daemon cleans each as it returns, or run reckon destroy again",
					strings.Join(hostNames(report), ", "))
			}
			return err
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for the cluster's name")
	addTimeoutFlag(command, &op.timeout)
	return a.printsData(command)
}

func destroyed(reconciler.Reply, plan.Report) goal {
	return func(report plan.Report) (bool, error) {
		return report.Phase == fsm.Destroyed && !report.Observing && len(report.Running)+len(report.Waiting)+len(report.Blocked) == 0, nil
	}
}

// confirmDestroy asks for the cluster's name, and returns it.
func (a *app) confirmDestroy(ctx context.Context) (string, error) {
	report, _, err := a.readLog(ctx, "")
	if err != nil {
		return "", err
	}
	warning := "This takes down the cluster on: " + strings.Join(hostNames(report), ", ") + "."
	return report.Cluster, a.askName(ctx, warning, report.Cluster, "destroyed")
}
