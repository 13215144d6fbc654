package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/drivers/logs"
	"github.com/reckon/reckon/reconciler/client"
)

func (a *app) logsCommand() *cobra.Command {
	var part logs.Range
	var since sinceFlag
	command := &cobra.Command{
		Use:   "logs NODE [SERVICE]",
		Short: "Print the log of a service on a host",
		Long: `Print the log of a service on a host, over SSH. It needs no daemon, and works
while the API, the kubelet or containerd is down. For a container, it also
shows the run before the present one. Secrets are not hidden.

The services are etcd, kubelet, containerd, balancer, keepalived,
kube-apiserver, kube-controller-manager and kube-scheduler. The default is the
kubelet, or etcd on a host that has none.`,
		Args: needs(2, "which node? Give its name"),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) != 1 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return client.Services, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(command *cobra.Command, args []string) error {
			switch {
			case strings.ContainsAny(args[0], "*?["):
				return usageErrorf("%q is a glob; give one node's name, or collect several with reckon support-bundle", args[0])
			case part.Lines < 0:
				return usageErrorf("--lines must not be negative; give 0 for all")
			case since.text != "" && !command.Flags().Changed("lines"):
				part.Lines = 0
			}
			part.Since = since.Time
			return a.client.Logs(command.Context(), strings.ToLower(args[0]), append(args, "")[1], part, func(line string) error {
				_, err := fmt.Fprintln(a.stdout, line)
				return err
			})
		},
	}
	command.Flags().BoolVarP(&part.Follow, "follow", "f", false, "keep printing lines as they come")
	command.Flags().Var(&since, "since", "print all from "+sinceForms)
	command.Flags().IntVarP(&part.Lines, "lines", "n", 200, "print the last `count` lines, of each run for a container; 0 for all")
	return command
}

const sinceForms = "a time (2026-01-31T14:00:00Z, or local as \"2026-01-31 14:00\"), or a duration ago (15m, 1d)"

// sinceFlag is a moment that is a time in the past, since a host's log has no sequences.
type sinceFlag struct{ momentFlag }

func (*sinceFlag) Type() string { return "time" }

func (s *sinceFlag) Set(text string) error {
	switch err := s.momentFlag.Set(text); {
	case err != nil || s.Time.IsZero():
		return fmt.Errorf("%q is not a time; give %s", text, sinceForms)
	case s.Time.After(time.Now()):
		return fmt.Errorf("%q is in the future; check the date and the time zone", text)
	}
	return nil
}
