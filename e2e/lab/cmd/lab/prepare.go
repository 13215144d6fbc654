package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/e2e/lab"
)

func newCheck() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Say why labs cannot run on this machine, if they cannot",
		Args:  withUsage(cobra.NoArgs),
		RunE:  func(*cobra.Command, []string) error { return lab.Check() },
	}
}

func newImage() *cobra.Command {
	return &cobra.Command{
		Use:   "image",
		Short: "Print the folder of the hosts' image, building it on first use",
		Args:  withUsage(cobra.NoArgs),
		RunE: printPath(func(cmd *cobra.Command, _ []string) (string, error) {
			return lab.Image(cmd.Context(), cmd.ErrOrStderr())
		}),
	}
}

func newMirror() *cobra.Command {
	return &cobra.Command{
		Use:   "mirror [VERSION...]",
		Short: "Print the folder of a mirror with those versions of etcd, or all pinned ones",
		RunE: printPath(func(cmd *cobra.Command, versions []string) (dir string, err error) {
			if len(versions) == 0 {
				if versions, err = lab.EtcdVersions(); err != nil {
					return "", err
				}
			}
			return lab.Mirror(cmd.Context(), cmd.ErrOrStderr(), versions...)
		}),
	}
}

func newEtcdctl() *cobra.Command {
	return &cobra.Command{
		Use:   "etcdctl VERSION",
		Short: "Print the path of that version's etcdctl, building it on first use",
		Args:  withUsage(cobra.ExactArgs(1)),
		RunE: printPath(func(cmd *cobra.Command, args []string) (string, error) {
			return lab.Etcdctl(cmd.Context(), cmd.ErrOrStderr(), args[0])
		}),
	}
}

// printPath makes a command whose only output is a path, for use in "$(…)".
func printPath(find func(*cobra.Command, []string) (string, error)) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		path, err := find(cmd, args)
		if err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), path)
		return nil
	}
}
