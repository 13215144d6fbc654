package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/reckon/reckon/e2e/lab"
)

// site is a lab of fresh hosts, and a folder for whoever sets them up.
type site struct {
	*bench
	lab *lab.Lab
	// dir holds the cluster file, the state folder and a baseline's keys.
	dir string
}

// onSite boots so many hosts, calls work once they are idle, and takes them down.
func (b *bench) onSite(ctx context.Context, hosts int, work func(*site) error, options ...lab.Option) (err error) {
	if _, err := lab.Debian12.Image(ctx, os.Stderr); err != nil {
		return err
	}
	s := &site{bench: b}
	if s.dir, err = os.MkdirTemp(b.dir, ""); err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	if s.lab, err = lab.Up(ctx, fmt.Sprintf("bench-%d", os.Getpid()), hosts, options...); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.lab.Down()) }()
	for _, h := range s.lab.Hosts() {
		// A unit that has failed does not matter here, only that the boot is over.
		if _, err := h.Run(ctx, "systemctl is-system-running --wait || :"); err != nil {
			return err
		}
	}
	if b.roundTrip > 0 {
		end, err := s.lab.Distance(b.roundTrip)
		if err != nil {
			return err
		}
		defer end()
	}
	// Or the first to sync a file would pay for the boots' writes.
	syscall.Sync()
	return work(s)
}

// command prepares a program to run on the lab's network, with none of the caller's settings.
func (s *site) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := s.lab.Command(ctx, program, args...)
	command.Dir = s.dir
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "RECKON_STATE_DIR=" + s.stateDir()}
	return command
}

func (s *site) stateDir() string { return filepath.Join(s.dir, "state") }

// timed returns how long a command takes from its start to its end.
func (s *site) timed(command *exec.Cmd) (time.Duration, error) {
	var output bytes.Buffer
	command.Stdout = &output
	if s.verbose {
		command.Stdout = io.MultiWriter(&output, os.Stderr)
	}
	command.Stderr, command.WaitDelay = command.Stdout, time.Second
	began := time.Now()
	if err := command.Run(); err != nil {
		return 0, fmt.Errorf("%s: %w\n%s", command, err, &output)
	}
	return time.Since(began), nil
}

func addressesOf(hosts []*lab.Host) (addresses []string) {
	for _, h := range hosts {
		addresses = append(addresses, h.Address().String())
	}
	return addresses
}

// pause waits, unless the call is interrupted.
func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// contender does some work on a site, checks the result, and returns the time that counts.
type contender func(*site) (time.Duration, error)

// race runs reckon and its baseline by turns, each time on fresh hosts.
func (b *bench) race(ctx context.Context, name string, runs, hosts int, reckon, baseline contender) (ours, theirs []time.Duration, _ error) {
	for run := range b.times(runs) {
		var took [2]time.Duration
		for i, contend := range []contender{reckon, baseline} {
			if err := b.onSite(ctx, hosts, func(s *site) (err error) {
				took[i], err = contend(s)
				return err
			}); err != nil {
				return nil, nil, err
			}
		}
		progressf("%s %d: reckon took %s, the baseline %s", name, run+1, seconds(took[0]), seconds(took[1]))
		ours, theirs = append(ours, took[0]), append(theirs, took[1])
	}
	return ours, theirs, nil
}
