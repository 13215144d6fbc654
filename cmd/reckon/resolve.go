package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

func (a *app) resolveCommand() *cobra.Command {
	var yes bool
	op := operation{
		request: reconciler.Request{Op: reconciler.OpResolve},
		goal:    func(_ reconciler.Reply, after plan.Report) goal { return convergedOn(after.Digest) },
	}
	command := &cobra.Command{
		Use:   "resolve --keep NODE",
		Short: "Choose whose data to keep when etcd's members disagree",
		Long: `End the block SplitBrain or RevisionWentBack. The data of the node's side becomes
the cluster's. That of every other side is set aside on its hosts, which then join
again. The command first says what would be lost, and asks.`,
		Example: `  reckon resolve --keep cp1 --dry-run
  reckon resolve --keep cp1`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if op.request.Keep = strings.ToLower(op.request.Keep); op.request.Keep == "" {
				return usageErrorf("keep whose data? Name a member with --keep; reckon status shows the sides")
			}
			return a.resolve(command.Context(), op, yes)
		},
	}
	command.Flags().StringVar(&op.request.Keep, "keep", "", "a `node` on the side whose data is to be kept")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for the cluster's name")
	op.addDryRunFlag(command)
	addTimeoutFlag(command, &op.timeout)
	return a.printsData(command)
}

func (a *app) resolve(ctx context.Context, op operation, yes bool) error {
	draft, err := a.surveyOnce(ctx, "")
	if err != nil {
		return err
	}
	resolution, err := plan.Resolve(draft.State, op.request.Keep)
	if err != nil {
		return err
	}
	a.notef("%s", describeLoss(draft.State, resolution))
	op.cluster, op.request.GiveUp = draft.Cluster, resolution.GivenUp()
	if resolution.NeedsRestore {
		op.request = reconciler.Request{Op: reconciler.OpRestore}
		return (&restore{app: a, op: op, source: survivor, survivors: resolution.Kept.Hosts, yes: yes}).run(ctx)
	}
	if op.dryRun {
		return a.dryRun(ctx, draft, op.request)
	}
	if _, err := plan.AdmitResolve(draft.State, op.request.Keep, op.request.GiveUp, ""); err != nil {
		return err
	}
	if !yes {
		if err := a.askName(ctx, "", op.cluster, "given up"); err != nil {
			return err
		}
	}
	_, err = a.operate(ctx, op)
	return err
}

func describeLoss(s *fsm.State, r plan.Resolution) string {
	at := func(side plan.Side) string {
		switch {
		case side.Serving:
			return fmt.Sprintf("serving at revision %d", side.Revision)
		case side.Revision == 0:
			return "not serving, at a revision that is not known"
		}
		return fmt.Sprintf("not serving, at revision %d or later", side.Revision)
	}
	lines := []string{fmt.Sprintf("Kept: the data of %s, %s.", r.Kept.Names(), at(r.Kept))}
	for _, side := range r.Lost {
		lines = append(lines, fmt.Sprintf("Lost: every write that only %s took, %s. That data is set aside in %s, and each of those hosts joins again.",
			side.Names(), at(side), s.Spec().Etcd.DataDir))
	}
	for _, h := range r.Kept.Hosts {
		if dissent := h.Member.Dissent; dissent != nil && dissent.Setback != nil {
			lines = append(lines, fmt.Sprintf("Lost: the writes up to revision %d that %s no longer had when it was found at revision %d. Backups that hold them are pruned in their turn.",
				dissent.Setback.From.Revision, h.ID.Name, dissent.Setback.To.Revision))
			break
		}
	}
	if !r.Kept.Serving && !r.NeedsRestore {
		lines = append(lines, "The side that is kept does not serve now, so etcd is down until it does. If it does not come back by itself: reckon restore survivor")
	}
	if r.NeedsRestore {
		lines = append(lines, "That side is no quorum by itself, so the cluster is restored from its data.")
	} else if s.Spec().Kubernetes != nil {
		lines = append(lines, "Every control plane and kubelet restarts, so the API is down for a moment. Restart the controllers that run in pods afterwards.")
	}
	return strings.Join(lines, "\n")
}
