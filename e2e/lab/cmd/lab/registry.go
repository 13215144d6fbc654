package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/e2e/lab"
)

func newRegistry(s *selection) *cobra.Command {
	return &cobra.Command{
		Use:   "registry",
		Short: "Start the lab's image registry, unless it is running, and print how to reach it",
		Args:  withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := s.open()
			if err != nil {
				return err
			}
			if err := lab.PrepareRegistry(cmd.Context(), cmd.ErrOrStderr()); err != nil {
				return err
			}
			r, err := l.StartRegistry(cmd.Context())
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "plain     http://%s\ntls       https://%s\nca        %s\nuser      %s\npassword  %s\nlog       %s\n",
				r.Plain, r.TLS, r.CAFile, r.User, r.Password, r.LogFile)
			return nil
		},
	}
}
