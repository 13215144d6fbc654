// Command lab boots throwaway hosts for reckon to work on, and breaks them on request.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/e2e/lab"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRoot().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "lab",
		Short: "Boot throwaway Debian hosts, and break them",
		Long: `Boot throwaway Debian hosts, and break them.

Hosts run real systemd and sshd in namespaces, on a network with no route out.
Host h1 is at 10.77.0.11, h2 at 10.77.0.12, and so on. Each admits root and the
sudoer ops with the key in the lab's folder. HOST is a name or a number: h2 or 2.`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	s := new(selection)
	root.PersistentFlags().StringVar(&s.name, "name", cmp.Or(os.Getenv("LAB"), "demo"), "the lab to act on; also $LAB")
	root.AddCommand(
		newUp(s), newDown(s), newDir(s), newList(),
		newRun(s), newSh(s), newForward(s), newRelay(), newRegistry(s), newS3(s), newMachine(s),
		newHostAction(s, "stop", "Cut the power", (*lab.Host).Stop),
		newHostAction(s, "start", "Boot again from the same disk", (*lab.Host).Start),
		newHostAction(s, "wipe", "Reinstall: empty disk, new machine id, new host key", (*lab.Host).Wipe),
		newHostAction(s, "cut", "Drop all network traffic", (*lab.Host).Cut),
		newHostAction(s, "heal", "Let network traffic pass again", (*lab.Host).Heal),
		newCheck(), newImage(), newMirror(), newEtcdctl(), newKubectl(),
	)
	return root
}

// selection is the lab that the command line names.
type selection struct{ name string }

func (s *selection) open() (*lab.Lab, error) {
	l, err := lab.Open(s.name)
	if errors.Is(err, lab.ErrNotUp) {
		return nil, fmt.Errorf("%w; to boot it: lab --name %s up 3", err, s.name)
	}
	return l, err
}

// hosts finds all the named hosts or none, so that a typo changes nothing.
func (s *selection) hosts(names ...string) ([]*lab.Host, error) {
	l, err := s.open()
	if err != nil {
		return nil, err
	}
	byName := make(map[string]*lab.Host)
	for _, h := range l.Hosts() {
		byName[h.Name()] = h
	}
	var hosts []*lab.Host
	for _, name := range names {
		h, ok := byName["h"+strings.TrimPrefix(name, "h")]
		if !ok {
			return nil, fmt.Errorf("lab %s has no host %q; its hosts are h1 to h%d", s.name, name, len(byName))
		}
		hosts = append(hosts, h)
	}
	return hosts, nil
}

// withUsage answers wrong arguments with the right ones, not with a count.
func withUsage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if check(cmd, args) != nil {
			return fmt.Errorf("usage: lab %s", cmd.Use)
		}
		return nil
	}
}
