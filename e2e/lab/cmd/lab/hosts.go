package main

import (
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/reckon/reckon/e2e/lab"
)

// newHostAction makes a command that does one thing to some hosts, all at once.
func newHostAction(s *selection, verb, short string, act func(*lab.Host) error) *cobra.Command {
	return &cobra.Command{
		Use:   verb + " HOST...",
		Short: short,
		Args:  withUsage(cobra.MinimumNArgs(1)),
		RunE: func(_ *cobra.Command, args []string) error {
			hosts, err := s.hosts(args...)
			if err != nil {
				return err
			}
			var actions errgroup.Group
			started := make(map[string]bool)
			for _, h := range hosts {
				if !started[h.Name()] {
					started[h.Name()] = true
					actions.Go(func() error { return act(h) })
				}
			}
			return actions.Wait()
		},
	}
}
