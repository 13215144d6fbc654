package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

func (a *app) applyCommand() *cobra.Command {
	var path string
	var offer reconciler.File
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Put the file in force, and follow until the cluster has converged",
		Long: `Put the file in force, and follow until the cluster has converged or only
blocks remain. On a terminal it shows any unknown host keys, then the plan, and
asks first. The daemon does the work if one is running; otherwise this command
does, and it is safe to interrupt and run again.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			file, err := a.loadFile(command, path)
			if err != nil {
				return err
			}
			offer.Path, offer.Spec = file.Path, file.Cluster
			if !offer.Approved && a.interactive() {
				if offer.Approved, err = a.confirmPlan(command.Context(), &offer); err != nil {
					return err
				}
			}
			ctx, cancel := withTimeout(command.Context(), timeout)
			defer cancel()
			return a.apply(ctx, file, offer)
		},
	}
	addFileFlag(command, &path, true)
	addTimeoutFlag(command, &timeout)
	addMessageFlag(command, &offer.Message)
	command.Flags().BoolVarP(&offer.Approved, "yes", "y", false, "do not ask, and approve the revision if it would be held")
	return a.printsData(command)
}

// confirmPlan shows the plan and asks. It reports whether the answer was also an approval.
func (a *app) confirmPlan(ctx context.Context, offer *reconciler.File) (approved bool, err error) {
	result, err := a.planWithTrust(ctx, offer)
	if err != nil || len(result.Steps) == 0 && !result.NewRevision && !result.Unfinished {
		return false, err
	}
	a.printPlan(result)
	err = a.askYes(ctx, "Apply the file?")
	a.printf("\n")
	return result.Hold != "", err
}

func (a *app) apply(ctx context.Context, file *config.File, offer reconciler.File) error {
	s := &session{app: a, stance: act, cluster: file.Cluster.Name, create: true}
	defer s.close()
	if err := s.connect(ctx); err != nil {
		return err
	}
	before, err := s.current(ctx)
	if err != nil && !errors.Is(err, store.ErrNoCluster) {
		return err
	}
	request := reconciler.Request{Op: reconciler.OpSubmit, By: operator(), Observe: s.attached(), File: &offer}
	reply, err := s.controller.handle(ctx, s.cluster, message{request, file.Digest})
	switch {
	case err != nil:
		return err
	case reply.Refusal != "":
		return usageErrorf("%s: %s", file.Path, reply.Refusal)
	case reply.Held != nil:
		if report, err := s.current(ctx); err == nil && a.output == outputJSON {
			_ = printJSON(a.stdout, report) // the error below says more
		}
		return fmt.Errorf("revision %d is held, because %s; nothing has changed\nTo go ahead: reckon approve %d",
			reply.Held.Number, reply.Held.Reason, reply.Held.Number)
	}
	_, err = s.follow(ctx, before.Sequence, unlessStuck(convergedOn(reconciler.SpecDigest(file.Cluster))))
	return err
}

// convergedOn is the goal of a revision that has just come into force.
func convergedOn(spec fsm.Digest) goal {
	return func(report plan.Report) (bool, error) {
		switch {
		case !report.Live:
			return false, nil
		case report.Phase != fsm.Kept:
			return false, errors.New("the cluster is being destroyed")
		case report.Digest != spec:
			return false, fmt.Errorf("revision %d has come into force meanwhile; reckon wait follows that one", report.Revision)
		}
		return converged(report), nil
	}
}

// planWithTrust plans, and first asks about the keys of any hosts that are met
// for the first time. The offer gets those that the operator accepts.
func (a *app) planWithTrust(ctx context.Context, offer *reconciler.File) (planResult, error) {
	result, err := a.plan(ctx, *offer)
	if err != nil {
		return result, err
	}
	if offer.HostKeys, err = a.askTrust(ctx, result.unknownKeys); err != nil || offer.HostKeys == nil {
		return result, err
	}
	return a.plan(ctx, *offer)
}
