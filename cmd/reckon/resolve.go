package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/client"
)

func (a *app) resolveCommand() *cobra.Command {
	var keep string
	command := &cobra.Command{
		Use:   "resolve --keep NODE",
		Short: "Choose whose data to keep when etcd's members disagree",
		Long: `Clear the block SplitBrain or RevisionWentBack. The cluster keeps the data of the
named node, and of the members that agree with it. Every other member's data is set
aside, and it joins again. The command first says what would be lost, and asks.`,
		Example: `  reckon resolve --keep cp1 --dry-run
  reckon resolve --keep cp1`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if keep == "" {
				return usageErrorf("keep whose data? Name a member with --keep; reckon status shows the sides")
			}
			return a.resolve(command.Context(), strings.ToLower(keep))
		},
	}
	command.Flags().StringVar(&keep, "keep", "", "a `node` on the side whose data is to be kept")
	return with(command, a.yesFlag, a.dryRunFlag, a.operationFlags)
}

func (a *app) resolve(ctx context.Context, keep string) error {
	resolution, err := a.client.PrepareResolution(ctx, keep)
	if err != nil {
		return err
	}
	a.notef("%s", describeLoss(resolution))
	switch {
	case resolution.NeedsRestore:
		restore, err := resolution.PrepareRestore(ctx)
		if err != nil {
			return err
		}
		return a.restore(ctx, restore)
	case a.dryRun:
		return a.showPlan(resolution.Plan(ctx))
	}
	if err = resolution.Check(); err == nil && !a.yes {
		err = a.askName(ctx, "", resolution.Spec.Name, "given up")
	}
	if err != nil {
		return err
	}
	return a.finish(resolution.Run(ctx, a.progress()))
}

func describeLoss(r *client.Resolution) string {
	at := func(side fsm.Side) string {
		switch {
		case side.Serving:
			return fmt.Sprintf("serving at revision %d", side.Revision)
		case side.Revision == 0:
			return "not serving, at a revision that is not known"
		}
		return fmt.Sprintf("not serving, at revision %d or later", side.Revision)
	}
	lines := []string{fmt.Sprintf("Kept: the data of %s, %s.", fsm.Names(r.Kept.Hosts), at(r.Kept))}
	for _, side := range r.Lost {
		lines = append(lines, fmt.Sprintf("Lost: every write that only %s took, %s. That data is set aside in %s, and each of those hosts joins again.",
			fsm.Names(side.Hosts), at(side), r.Spec.Etcd.DataDir))
	}
	for _, h := range r.Kept.Hosts {
		if dissent := h.Member.Dissent; dissent != nil && dissent.Setback != nil {
			lines = append(lines, fmt.Sprintf("Lost: the writes up to revision %d that %s no longer had when it was found at revision %d. Backups that hold them are pruned in their turn.",
				dissent.Setback.From.Revision, h.ID.Name, dissent.Setback.To.Revision))
			break
		}
	}
	if !r.Kept.Serving && !r.NeedsRestore {
		lines = append(lines, "The side that is kept is not serving now, so etcd is down until it is. If it does not come back by itself: reckon restore survivor")
	}
	if r.NeedsRestore {
		lines = append(lines, "That side has no quorum by itself, so the cluster is restored from its data.")
	} else if r.Spec.Kubernetes != nil {
		lines = append(lines, "Every control plane and kubelet restarts, so the API is down for a moment. Restart the controllers that run in pods afterwards.")
	}
	return strings.Join(lines, "\n")
}
