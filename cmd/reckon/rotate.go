package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

func (a *app) rotateCommand() *cobra.Command {
	request := reconciler.Request{Op: reconciler.OpRotate}
	command := &cobra.Command{
		Use:   "rotate-ca etcd|kubernetes",
		Short: "Replace a certificate authority, with no outage",
		Long: `Replace a CA in three stages, while the cluster keeps serving: trust both, reissue
every certificate, drop the old. Every host must be reachable.

Afterwards, certificates from the old CA are refused, including those of "reckon env"
and "reckon kubeconfig". To hand out new ones first, stop after the
second stage with --keep-old, and later run the command again without it.

A CA that has expired is replaced in one stage, with an outage and with no loss
of data. --dry-run says what restarts.`,
		Args:      needs(1, "which CA? Give etcd or kubernetes"),
		ValidArgs: []string{string(fsm.EtcdCA), string(fsm.KubernetesCA)},
		RunE: func(command *cobra.Command, args []string) error {
			if !slices.Contains(command.ValidArgs, args[0]) {
				return usageErrorf("there is no CA %q to replace; give etcd or kubernetes", args[0])
			}
			request.CA = fsm.CA(args[0])
			return a.operate(command.Context(), request)
		},
	}
	command.Flags().BoolVar(&request.KeepOld, "keep-old", false, "stop while the old CA is still trusted")
	addNowFlag(command, &request.Now)
	return with(command, a.dryRunFlag, a.operationFlags)
}
