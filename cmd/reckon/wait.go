package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

// daemonPatience is how long wait expects a daemon before it looks at the hosts itself.
const daemonPatience = 5 * time.Second

func (a *app) waitCommand() *cobra.Command {
	var path string
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "wait [-f FILE]",
		Short: "Return once the cluster has converged",
		Long: `Return once a fresh look at every host finds the cluster converged; with -f,
on that file's revision. It never acts, and waits for a daemon that is still starting.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var cluster string
			var spec fsm.Digest
			if path != "" {
				file, err := a.loadFile(command, path)
				if err != nil {
					return err
				}
				cluster, spec = file.Cluster.Name, reconciler.SpecDigest(file.Cluster)
			}
			ctx, cancel := withTimeout(command.Context(), timeout)
			defer cancel()
			return a.wait(ctx, cluster, spec)
		},
	}
	addFileFlag(command, &path, false)
	addTimeoutFlag(command, &timeout)
	return a.printsData(command)
}

// wait waits for the revision with that spec, or for any if it is empty.
func (a *app) wait(ctx context.Context, cluster string, spec fsm.Digest) error {
	for told := false; ; told = true {
		patience, cancel := context.WithTimeout(ctx, daemonPatience)
		s, err := a.open(patience, cluster, await)
		cancel()
		if err == nil {
			defer s.close()
			return s.waitForDaemon(ctx, spec)
		}
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			var done bool
			if done, err = a.convergedUnattended(ctx, cluster, spec); done {
				return err
			}
		}
		switch {
		case errors.Is(context.Cause(ctx), errTimedOut):
			return fmt.Errorf("%w: no daemon keeps the cluster from %s; start one with reckon serve, or run reckon apply", context.Cause(ctx), a.place())
		case err != nil:
			return err
		case !told:
			a.notef("waiting for a daemon on %s", a.place())
		}
	}
}

func (s *session) waitForDaemon(ctx context.Context, spec fsm.Digest) error {
	before, err := s.current(ctx)
	if err != nil {
		return err
	}
	// A daemon that cannot take this, or stops now, looks at every host when it is back.
	_, _ = s.send(ctx, reconciler.Request{Observe: true})
	report, err := s.follow(ctx, before.Sequence, func(report plan.Report) (bool, error) {
		return converged(report) && (spec == "" || report.Digest == spec), nil
	})
	switch {
	case !errors.Is(err, errTimedOut) || spec == "" || report.Digest == spec:
		return err
	case report.Held != nil:
		return fmt.Errorf("%w: the file is not in force, and revision %d awaits: reckon approve %[2]d", err, report.Held.Number)
	}
	return fmt.Errorf("%w: the file is not the revision in force; is it the one that the daemon watches?", err)
}

// convergedUnattended finds out whether a cluster that no daemon keeps has converged.
func (a *app) convergedUnattended(ctx context.Context, cluster string, spec fsm.Digest) (bool, error) {
	report, state, err := a.readLog(ctx, cluster)
	if errors.Is(err, errNoState) || err == nil && (!report.Converged || spec != "" && report.Digest != spec) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	result, err := a.plan(ctx, reconciler.File{Spec: state.Spec()})
	if err != nil || result.Unfinished || len(result.Steps)+len(result.Blocked) > 0 {
		return false, err
	}
	return true, a.printReport(report)
}
