package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

// The commands here start an operation and follow it to its end. Where no
// daemon is running, they run the loop themselves.

// operation is a request, and how to tell from its reply and the report after it when it is done.
type operation struct {
	cluster string
	request reconciler.Request
	timeout time.Duration
	goal    func(reconciler.Reply, plan.Report) goal
	dryRun  bool
}

func (op *operation) addDryRunFlag(command *cobra.Command) {
	command.Flags().BoolVar(&op.dryRun, "dry-run", false, "list the steps, and change nothing")
}

// operateOrList is operate for a command that has --dry-run.
func (a *app) operateOrList(ctx context.Context, op operation) error {
	if !op.dryRun {
		_, err := a.operate(ctx, op)
		return err
	}
	s, err := a.open(ctx, op.cluster, visit)
	defer s.close()
	if err != nil {
		return err
	}
	draft, world, err := s.survey(ctx)
	if err != nil {
		return err
	}
	world.Close()
	return a.dryRun(ctx, draft, op.request)
}

func (a *app) operate(ctx context.Context, op operation) (plan.Report, error) {
	ctx, cancel := withTimeout(ctx, op.timeout)
	defer cancel()
	stance := act
	if op.request.Op == reconciler.OpRestore {
		stance = lead // The snapshot lies on this machine.
	}
	s, err := a.open(ctx, op.cluster, stance)
	defer s.close()
	if err != nil {
		return plan.Report{}, err
	}
	before, err := s.current(ctx)
	if err != nil {
		return before, err
	}
	if op.request.Op == reconciler.OpRestore {
		// It is judged on which hosts are within reach.
		if err := s.lookAfresh(ctx); err != nil {
			return before, err
		}
	}
	op.request.Look = s.attached()
	reply, err := s.send(ctx, op.request)
	if err != nil {
		return before, err
	}
	after, err := s.current(ctx)
	if err != nil {
		return before, err
	}
	return s.follow(ctx, before.Sequence, unlessStuck(op.goal(reply, after)))
}

func (a *app) approveCommand() *cobra.Command {
	op := operation{
		request: reconciler.Request{Op: reconciler.OpApprove},
		goal:    func(_ reconciler.Reply, after plan.Report) goal { return convergedOn(after.Digest) },
	}
	command := &cobra.Command{
		Use: "approve REVISION", Short: "Release a held revision, and follow it", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if op.request.Revision, err = strconv.Atoi(args[0]); err != nil {
				return usageErrorf("%q is not a revision's number; reckon status shows the one that is held", args[0])
			}
			_, err = a.operate(command.Context(), op)
			return err
		},
	}
	addTimeoutFlag(command, &op.timeout)
	return a.printsData(command)
}

func (a *app) drainCommand() *cobra.Command {
	op := operation{request: reconciler.Request{Op: reconciler.OpDrain}, goal: drained}
	command := &cobra.Command{
		Use:   "drain NODES",
		Short: "Make hosts safe to take down, and leave them alone",
		Long: `Put hosts into maintenance. Each waits until the cluster can do without it, has
its pods evicted, and hands over etcd's leadership. From then on it counts as
down, and reckon leaves it alone until "reckon uncordon". etcd and the control
plane keep running on it. A cluster of one or two voters, or one control plane,
cannot spare any, and pauses when you take the host down.

--force also frees a node that is stuck on its way out of the cluster.

NODES is names, globs, a role, or -l labels.`,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := a.operate(command.Context(), op)
			if errors.Is(err, errBlocked) || errors.Is(err, errTimedOut) {
				return fmt.Errorf("%w\nThe drain is still asked for; reckon uncordon withdraws it", err)
			}
			return err
		},
	}
	addSelector(command, &op.request.Nodes)
	command.Flags().BoolVar(&op.request.Force, "force", false, "delete pods whatever their disruption budgets, and pods that have no controller")
	addTimeoutFlag(command, &op.timeout)
	return a.printsData(command)
}

func drained(reply reconciler.Reply, _ plan.Report) goal {
	return func(report plan.Report) (bool, error) {
		done := report.Live && !report.Looking
		for _, machine := range report.Machines() {
			if !slices.Contains(reply.Hosts, machine.Host()) || machine.CleanupOwed {
				continue
			}
			if machine.Maintenance == fsm.InService {
				return false, fmt.Errorf("%s was uncordoned meanwhile", machine.Name)
			}
			done = done && machine.Maintenance == fsm.Drained
		}
		return done, nil
	}
}

func (a *app) destroyCommand() *cobra.Command {
	var yes bool
	op := operation{request: reconciler.Request{Op: reconciler.OpDestroy}, goal: destroyed}
	command := &cobra.Command{
		Use:   "destroy",
		Short: "Take the cluster down, and clean its hosts",
		Long: `Stop every pod and etcd on every host, and remove all that reckon put there. Each
member's data is set aside in its data folder, not deleted, and the log is kept.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if !yes {
				if op.cluster, err = a.confirmDestroy(command.Context()); err != nil {
					return err
				}
			}
			report, err := a.operate(command.Context(), op)
			if err == nil && len(report.Machines()) > 0 {
				err = fmt.Errorf("the cluster may still be running on %s, which could not be reached; a running daemon cleans each as it returns, or run reckon destroy again",
					hostNames(report))
			}
			return err
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for the cluster's name")
	addTimeoutFlag(command, &op.timeout)
	return a.printsData(command)
}

func destroyed(reconciler.Reply, plan.Report) goal {
	return func(report plan.Report) (bool, error) {
		return report.Phase == fsm.Destroyed && !report.Looking && len(report.Running)+len(report.Waiting)+len(report.Blocked) == 0, nil
	}
}

// confirmDestroy asks for the cluster's name, and returns it.
func (a *app) confirmDestroy(ctx context.Context) (string, error) {
	report, _, err := a.readLog(ctx, "")
	if err != nil {
		return "", err
	}
	answer, err := a.ask(ctx, fmt.Sprintf("This takes down the cluster on: %s.\nTo go on, type the cluster's name, %s: ", hostNames(report), report.Cluster))
	if err == nil && answer != report.Cluster {
		err = errors.New("that is not the cluster's name, so nothing was destroyed; in a script, pass --yes")
	}
	return report.Cluster, err
}

func hostNames(report plan.Report) string {
	var names []string
	for _, machine := range report.Machines() {
		names = append(names, machine.Name)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}
