package main

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
)

var fingerprintPattern = regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`)

func (a *app) trustCommand() *cobra.Command {
	request := reconciler.Request{Op: reconciler.OpTrust, Observe: true}
	command := &cobra.Command{
		Use:   "trust NODE",
		Short: "Accept a host's new key, or that it was reinstalled",
		Long: `Accept a change to a host's key, its machine id, or the filesystem of its data
folder. If its etcd data is gone, the member is then removed and joins again.

To see a host's fingerprints, run on it: ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub`,
		Args: needs(1, "which node? Give its name"),
		RunE: func(command *cobra.Command, args []string) error {
			if request.Fingerprint = strings.TrimSuffix(request.Fingerprint, "="); request.Fingerprint != "" && !fingerprintPattern.MatchString(request.Fingerprint) {
				return usageErrorf("--fingerprint %s is not a fingerprint; give it as ssh-keygen -l prints it: SHA256: and 43 characters", request.Fingerprint)
			}
			request.Nodes.Patterns = args
			return a.record(command.Context(), request, "")
		},
	}
	command.Flags().StringVar(&request.Fingerprint, "fingerprint", "", "accept only the host key with this `fingerprint` (SHA256:…)")
	return with(command, a.messageFlag)
}
