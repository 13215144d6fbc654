package main

import (
	"maps"
	"slices"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
)

func (a *app) envCommand() *cobra.Command {
	return with(&cobra.Command{
		Use:   "env",
		Short: "Print the variables that make kubectl, etcdctl and nats work",
		Long: `Issue short-lived client certificates, and print the variables that make kubectl,
etcdctl and (read-only) nats work. Each certificate is recorded as an event. The
variables have the cluster's own addresses; if only SSH reaches those, use "reckon proxy".`,
		Example: `  eval "$(reckon env)"
  kubectl get nodes`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			variables, err := a.client.Env(command.Context(), a.ttl)
			if err != nil {
				return err
			}
			return a.printVariables(variables)
		},
	}, a.ttlFlag, a.outputFlag)
}

func (a *app) printVariables(variables map[string]string) error {
	if a.output == outputJSON {
		return printJSON(a.stdout, variables)
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		a.printf("export %s=%s\n", name, shellescape.Quote(variables[name]))
	}
	return nil
}
