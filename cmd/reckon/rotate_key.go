package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

func (a *app) rotateKeyCommand() *cobra.Command {
	request := reconciler.Request{Op: reconciler.OpRotateKey}
	command := &cobra.Command{
		Use:   "rotate-key service-account|secrets",
		Short: "Replace the key that signs tokens or encrypts Secrets",
		Long: `Replace a key of Kubernetes in three stages: every API server gets both keys, then
uses the new one, and then drops the old one. Each stage restarts the control planes,
one at a time, so with a single control plane the API pauses.

service-account: each kubelet restarts, and gives its running pods new tokens. The
old key stays while a pod or a token Secret is known to need it, unless you give
--force. Afterwards its tokens are refused, also those of "kubectl create token".

secrets: every Secret is rewritten. The old key stays sealed in the state folder, so
that older backups still restore.`,
		Example: `  reckon rotate-key secrets
  reckon rotate-key service-account --force -m "the key has leaked"`,
		Args:      needs(1, "which key? Give service-account or secrets"),
		ValidArgs: fsm.Strings(fsm.RotatableKeys),
		RunE: func(command *cobra.Command, args []string) error {
			if !slices.Contains(command.ValidArgs, args[0]) {
				return usageErrorf("there is no key %q to replace; give service-account or secrets", args[0])
			}
			request.Key = fsm.Key(args[0])
			if err := a.client.CheckKeyRotation(command.Context(), request.Key); err != nil {
				return err
			}
			return a.operate(command.Context(), request)
		},
	}
	command.Flags().BoolVar(&request.KeepOld, "keep-old", false, "stop while the API servers still have the old key")
	command.Flags().BoolVar(&request.Force, "force", false, "retire the old service-account key even if tokens still depend on it")
	addNowFlag(command, &request.Now)
	return with(command, a.dryRunFlag, a.operationFlags)
}
