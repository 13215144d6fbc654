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

// atRest reports whether fresh looks have left nothing that reckon could do by itself.
func atRest(report plan.Report) bool { return converged(report) || report.Stuck && !report.Looking }

func (a *app) rotateCommand() *cobra.Command {
	op := operation{request: reconciler.Request{Op: reconciler.OpRotate}}
	op.goal = func(reconciler.Reply, plan.Report) goal {
		return func(report plan.Report) (bool, error) {
			if rotation, underWay := report.Operation(plan.RotationOf(op.request.CA)); underWay {
				return rotation.Held && converged(report), nil
			}
			return atRest(report), nil
		}
	}
	command := &cobra.Command{
		Use:   "rotate-ca etcd|kubernetes",
		Short: "Replace a certificate authority, with no outage",
		Long: `Replace a CA in three stages, each rolled out under the gate: trust both, reissue
every certificate, drop the old. It needs every host within reach.

Afterwards, certificates from the old CA are refused, those of "reckon env" and
"reckon kubeconfig" among them. To hand out new ones first, stop after the
second stage with --keep-old, and later run the command again without it.`,
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		ValidArgs: []string{string(fsm.EtcdCA), string(fsm.KubernetesCA)},
		RunE: func(command *cobra.Command, args []string) error {
			op.request.CA = fsm.CA(args[0])
			return a.operateOrList(command.Context(), op)
		},
	}
	command.Flags().BoolVar(&op.request.KeepOld, "keep-old", false, "stop while the old CA is still trusted")
	op.addDryRunFlag(command)
	addTimeoutFlag(command, &op.timeout)
	return a.printsData(command)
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
