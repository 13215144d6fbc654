package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

func (a *app) rotateCommand() *cobra.Command {
	op := operation{request: reconciler.Request{Op: reconciler.OpRotate}}
	op.goal = func(reply reconciler.Reply, _ plan.Report) goal {
		if reply.Note != "" {
			a.notef("Note that %s.", reply.Note)
		}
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
		Long: `Replace a CA in three stages, while the cluster keeps serving: trust both, reissue
every certificate, drop the old. It needs every host within reach.

Afterwards, certificates from the old CA are refused, those of "reckon env" and
"reckon kubeconfig" among them. To hand out new ones first, stop after the
second stage with --keep-old, and later run the command again without it.

A CA that has expired is replaced in one stage, with an outage and with no loss
of data. --dry-run says what restarts.`,
		Args:      needs(1, "which CA? Give etcd or kubernetes"),
		ValidArgs: []string{string(fsm.EtcdCA), string(fsm.KubernetesCA)},
		RunE: func(command *cobra.Command, args []string) error {
			if !slices.Contains(command.ValidArgs, args[0]) {
				return usageErrorf("there is no CA %q to replace; give etcd or kubernetes", args[0])
			}
			op.request.CA = fsm.CA(args[0])
			return a.operateOrList(command.Context(), op)
		},
	}
	command.Flags().BoolVar(&op.request.KeepOld, "keep-old", false, "stop while the old CA is still trusted")
	op.addDryRunFlag(command)
	addTimeoutFlag(command, &op.timeout)
	return a.printsData(command)
}
