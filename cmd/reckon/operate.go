package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/plan"
)

// operation is a request, and how to tell from its reply and the report after it when it is done.
type operation struct {
	cluster string
	request reconciler.Request
	timeout time.Duration
	goal    func(reconciler.Reply, plan.Report) goal
	dryRun  bool
	// snapshot is set for a restore.
	snapshot *openedSnapshot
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
	draft, err := a.surveyOnce(ctx, op.cluster)
	if err != nil {
		return err
	}
	return a.dryRun(ctx, draft, op.request)
}

// surveyOnce is [session.survey] for a caller that has no more use for the hosts.
func (a *app) surveyOnce(ctx context.Context, cluster string) (*fsm.Draft, error) {
	s, err := a.open(ctx, cluster, visit)
	defer s.close()
	if err != nil {
		return nil, err
	}
	draft, world, err := s.survey(ctx)
	if err == nil {
		world.Close()
	}
	return draft, err
}

// operate starts an operation and follows it to its end. Where no daemon is running, it runs the loop itself.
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
	if op.request.Op == reconciler.OpResolve {
		// It is judged on what the members say.
		if err := s.observeAfresh(ctx); err != nil {
			return before, err
		}
	}
	op.request.Observe = s.attached()
	var reply reconciler.Reply
	if op.snapshot == nil {
		reply, err = s.send(ctx, op.request)
	} else {
		reply, err = s.requestRestore(ctx, op.request, op.snapshot)
	}
	if err != nil {
		return before, err
	}
	after, err := s.current(ctx)
	if err != nil {
		return before, err
	}
	return s.follow(ctx, before.Sequence, unlessStuck(op.goal(reply, after)))
}

// survey looks at every host, and changes nothing. The world is the caller's to close.
func (s *session) survey(ctx context.Context) (*fsm.Draft, *live.World, error) {
	log, err := s.log(ctx)
	if err != nil {
		return nil, nil, err
	}
	world := live.New(log, s.app.settings)
	draft, err := reconciler.Survey(ctx, s.cluster, log, world)
	if err != nil {
		world.Close()
	}
	return draft, world, err
}

// dryRun prints the steps that a request would lead to.
func (a *app) dryRun(ctx context.Context, draft *fsm.Draft, request reconciler.Request) error {
	preview, err := reconciler.PreviewRequest(ctx, draft, request)
	if err != nil {
		return err
	}
	return a.showPlan(resultOf(draft.Cluster, preview))
}
