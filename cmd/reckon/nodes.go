package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler/plan"
)

// addSelector makes a command's arguments and -l pick nodes.
func addSelector(command *cobra.Command, selector *plan.Selector) {
	command.Flags().StringToStringVarP(&selector.Labels, "selector", "l", nil, "only nodes with these `labels`, as key=value with commas between")
	command.Flag("selector").DefValue = "" // or the help would show []
	command.Args = func(_ *cobra.Command, args []string) error {
		if selector.Patterns = args; len(args)+len(selector.Labels) == 0 {
			return errors.New("which nodes? Give names, globs, a role, or -l key=value")
		}
		return nil
	}
}

func hostNames(report plan.Report) []string {
	var names []string
	for _, machine := range report.Machines() {
		names = append(names, machine.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var errNoNode = errors.New("no node matches")

// noNode is worded as the planner words it for a request.
func noNode(report plan.Report, pattern string) error {
	names := hostNames(report)
	if len(names) == 0 {
		return fmt.Errorf("%w %q: cluster %s has none", errNoNode, pattern, report.Cluster)
	}
	return fmt.Errorf("%w %q; the nodes are %s", errNoNode, pattern, abridge(names, 8))
}
