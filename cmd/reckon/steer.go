package main

import (
	"context"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler"
)

// The commands here record a request and return. None acts on a host.

func (a *app) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use: "pause", Short: "Stop all acting on hosts; looking goes on", Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.request(command.Context(), reconciler.Request{Op: reconciler.OpPause},
				"paused: actions under way finish, and no other starts before reckon resume")
		},
	}
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "resume", Short: "End a pause", Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.request(command.Context(), reconciler.Request{Op: reconciler.OpResume}, "resumed")
		},
	}
}

func (a *app) retryCommand() *cobra.Command {
	return &cobra.Command{
		Use: "retry", Short: "End every backoff, and try refused credentials once more", Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.request(command.Context(), reconciler.Request{Op: reconciler.OpRetry}, "what has failed is tried again")
		},
	}
}

var fingerprintPattern = regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`)

func (a *app) trustCommand() *cobra.Command {
	request := reconciler.Request{Op: reconciler.OpTrust, Observe: true}
	command := &cobra.Command{
		Use:   "trust NODE",
		Short: "Accept a host's new key, or that it was reinstalled",
		Long: `Accept a host as it now is: its host key, its machine id, or the filesystem of
its data folder, whichever has changed. If the member's data is not there, it
is then removed and joins again.

To see a host's fingerprints, run on it: ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub`,
		Args: needs(1, "which node? Give its name"),
		RunE: func(command *cobra.Command, args []string) error {
			if request.Fingerprint = strings.TrimSuffix(request.Fingerprint, "="); request.Fingerprint != "" && !fingerprintPattern.MatchString(request.Fingerprint) {
				return usageErrorf("--fingerprint %s is not a fingerprint; give it as ssh-keygen -l prints it: SHA256: and 43 characters", request.Fingerprint)
			}
			request.Nodes.Patterns = args
			return a.request(command.Context(), request, "")
		},
	}
	command.Flags().StringVar(&request.Fingerprint, "fingerprint", "", "accept only the host key with this `fingerprint` (SHA256:…)")
	return command
}

// request records a request and says what came of it.
func (a *app) request(ctx context.Context, request reconciler.Request, outcome string) error {
	s, err := a.open(ctx, "", visit)
	defer s.close()
	if err != nil {
		return err
	}
	if request.Observe && s.attached() {
		// The request is to be judged on what the looks find, so it waits for them.
		if err := s.observeAfresh(ctx); err != nil {
			return err
		}
	}
	reply, err := s.send(ctx, request)
	if err != nil {
		return err
	}
	subjects := []string{s.cluster}
	if len(reply.Hosts) > 0 {
		subjects = nil
	}
	for _, host := range reply.Hosts {
		subjects = append(subjects, host.Name)
	}
	a.printf("%s: %s%s\n", strings.Join(subjects, ", "), outcome, reply.Note)
	if !s.attached() && request.Op != reconciler.OpPause {
		a.notef("No daemon is running, so the work goes on with the next reckon apply or reckon serve.")
	}
	return nil
}
