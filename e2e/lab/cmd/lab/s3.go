package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/e2e/lab"
)

func newS3(s *selection) *cobra.Command {
	return &cobra.Command{
		Use:   "s3",
		Short: "Start the lab's S3 server, unless it is running, and print how to reach it",
		Args:  withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := s.open()
			if err != nil {
				return err
			}
			if err := lab.PrepareS3(cmd.Context(), cmd.ErrOrStderr()); err != nil {
				return err
			}
			server, err := l.StartS3(cmd.Context())
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "endpoint    %s\nbucket      %s\naccess key  %s\nsecret key  %s\nfiles       %s\n",
				server.URL, server.Bucket, server.AccessKey, server.SecretKey, server.Dir)
			return nil
		},
	}
}
