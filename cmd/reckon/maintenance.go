package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

func (a *app) drainCommand() *cobra.Command {
	op := operation{request: reconciler.Request{Op: reconciler.OpDrain}, goal: drained}
	command := &cobra.Command{
		Use:   "drain NODES",
		Short: "Make hosts safe to take down, and leave them alone",
		Long: `Put hosts into maintenance. Each waits until the cluster can do without it, has
its pods evicted, and hands over etcd's leadership. From then on it counts as
down, and reckon leaves it alone until "reckon uncordon". etcd and the control
plane keep running on it. A cluster of one or two voters, or one control plane,
cannot spare any, and pauses when you take the host down.

The content of the pods' emptyDir volumes is lost; --dry-run names those pods.
--force also frees a node that is stuck on its way out of the cluster.

NODES is names, globs, a role, or -l labels.`,
		RunE: func(command *cobra.Command, _ []string) error {
			err := a.operateOrList(command.Context(), op)
			if errors.Is(err, errBlocked) || errors.Is(err, errTimedOut) {
				return fmt.Errorf("%w\nThe drain is still asked for; reckon uncordon withdraws it", err)
			}
			return err
		},
	}
	addSelector(command, &op.request.Nodes)
	command.Flags().BoolVar(&op.request.Force, "force", false, "delete pods whatever their disruption budgets, and pods that have no controller")
	op.addDryRunFlag(command)
	addTimeoutFlag(command, &op.timeout)
	return a.printsData(command)
}

func drained(reply reconciler.Reply, _ plan.Report) goal {
	return func(report plan.Report) (bool, error) {
		done := report.Live && !report.Observing
		for _, machine := range report.Machines() {
			if !slices.Contains(reply.Hosts, machine.Host()) || machine.CleanupOwed {
				continue
			}
			if machine.Maintenance == fsm.InService {
				return false, fmt.Errorf("%s was uncordoned meanwhile", machine.Name)
			}
			done = done && machine.Maintenance == fsm.Drained
		}
		return done, nil
	}
}

func (a *app) rebootCommand() *cobra.Command {
	op := operation{request: reconciler.Request{Op: reconciler.OpReboot}, goal: rebooted}
	command := &cobra.Command{
		Use:   "reboot NODES",
		Short: "Drain hosts, reboot them, and wait for each to be healthy",
		Long: `Drain each host, reboot it, and wait until it is healthy before the next. Etcd
members and control planes go one at a time, the leader last, and workers within
policy.maxUnavailable. A host that does not come back holds up the rest.

NODES is names, globs, a role, or -l labels.`,
		RunE: func(command *cobra.Command, _ []string) error {
			err := a.operateOrList(command.Context(), op)
			if errors.Is(err, errBlocked) || errors.Is(err, errTimedOut) {
				return fmt.Errorf("%w\nThe reboots are still asked for; reckon uncordon withdraws them", err)
			}
			return err
		},
	}
	addSelector(command, &op.request.Nodes)
	op.addDryRunFlag(command)
	addTimeoutFlag(command, &op.timeout)
	return a.printsData(command)
}

func rebooted(reply reconciler.Reply, _ plan.Report) goal {
	return func(report plan.Report) (bool, error) {
		return atRest(report) && !slices.ContainsFunc(report.Machines(), func(machine plan.MachineReport) bool {
			return machine.Rebooting && slices.Contains(reply.Hosts, machine.Host())
		}), nil
	}
}

func (a *app) uncordonCommand() *cobra.Command {
	request := reconciler.Request{Op: reconciler.OpUncordon}
	command := &cobra.Command{
		Use: "uncordon NODES", Short: "End the maintenance of hosts, or withdraw a drain or a reboot",
		RunE: func(command *cobra.Command, _ []string) error {
			return a.request(command.Context(), request, "back in service")
		},
	}
	addSelector(command, &request.Nodes)
	return command
}
