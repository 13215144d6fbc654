package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

func newRun(s *selection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run CMD...",
		Short: "Run a program of this machine on the lab's network",
		Args:  withUsage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			l, err := s.open()
			if err != nil {
				return err
			}
			return become(l.Command(cmd.Context(), args[0], args[1:]...))
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func newSh(s *selection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sh HOST [CMD...]",
		Short: "Run a command line, or a shell, as root on a host, without SSH",
		Args:  withUsage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			hosts, err := s.hosts(args[0])
			if err != nil {
				return err
			}
			h := hosts[0]
			if !h.Running() {
				return fmt.Errorf("%s is stopped; to boot it: lab --name %s start %[1]s", h.Name(), s.name)
			}
			// As with ssh, the words are joined and the host's shell splits them again.
			shell := h.Command(cmd.Context(), cmp.Or(strings.Join(args[1:], " "), "exec bash"))
			shell.Env = append(shell.Env, "TERM="+os.Getenv("TERM"))
			return become(shell)
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

// become replaces this process with cmd, which so has our input, signals and
// exit status without any relaying.
func become(cmd *exec.Cmd) error {
	if cmd.Err != nil {
		return cmd.Err
	}
	return syscall.Exec(cmd.Path, cmd.Args, cmd.Environ())
}
