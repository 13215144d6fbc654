package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newMachine(s *selection) *cobra.Command {
	return &cobra.Command{
		Use:   "machine",
		Short: "Boot a host with a kernel of its own, in QEMU, and print its address",
		Args:  withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := s.open()
			if err != nil {
				return err
			}
			m, err := l.StartMachine(cmd.Context(), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), m.Address())
			return nil
		},
	}
}
