package reconciler

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/forecast"
	"github.com/reckon/reckon/reconciler/plan"
	"github.com/reckon/reckon/reconciler/status"
)

// Preview is what applying a file would do.
type Preview struct {
	// Refusal says why the file would not be taken. Nothing else is set then.
	Refusal string
	// Hold says why it would need approval.
	Hold string
	// NewRevision says that it differs from the revision in force.
	NewRevision bool
	// Before is the revision in force. It is nil for a request, and for a new cluster.
	Before *fsm.Revision
	Paused bool
	Steps  []fsm.Action
	// Rest is the decision at which the steps end.
	Rest plan.Plan
	// Offers are the new defaults that would still wait for approval then, under the revision of that number.
	Offers   []plan.Offer
	Revision int
	// Unfinished says that the steps were cut off, and more would follow.
	Unfinished bool
	// UnknownKeys are those of hosts that are met for the first time.
	UnknownKeys []HostKey
}

// NewPreview observes every host and runs the planner forward, changing
// nothing. The log is nil for a cluster that has none yet.
func NewPreview(ctx context.Context, log Log, world World, file File) (Preview, error) {
	var preview Preview
	draft, err := preview.admit(ctx, log, file)
	if err != nil || preview.Refusal != "" {
		return preview, err
	}
	results := survey(ctx, draft.State, world)
	if err := ctx.Err(); err != nil {
		return preview, err
	}
	recordSurvey(draft, results)
	if slices.ContainsFunc(draft.Hosts, func(h *fsm.Host) bool { return h.Ahead }) {
		// A daemon may have acted since the log was read, so read it again.
		if draft, err = preview.admit(ctx, log, file); err != nil || preview.Refusal != "" {
			return preview, err
		}
		recordSurvey(draft, results)
	}
	if _, err := draft.Take(); err != nil {
		return preview, err
	}
	preview.UnknownKeys = unknownKeys(draft.State)
	err = preview.forecast(draft.State)
	return preview, err
}

// Survey returns a draft, never to be committed, that holds a fresh observation of every host.
func Survey(ctx context.Context, cluster string, log Log, world World) (*fsm.Draft, error) {
	state, err := Replay(ctx, cluster, log)
	if err != nil {
		return nil, err
	}
	draft := begin(state)
	recordSurvey(draft, survey(ctx, state, world))
	return draft, ctx.Err()
}

// PreviewRequest is [NewPreview] for a request, on a draft from [Survey], which it uses up.
func PreviewRequest(ctx context.Context, draft *fsm.Draft, request Request) (preview Preview, err error) {
	if _, err = handle(ctx, draft, nil, request); err == nil {
		preview.Paused = draft.Paused
		err = preview.forecast(draft.State)
	}
	return preview, err
}

func (p *Preview) forecast(state *fsm.State) (err error) {
	p.Steps, p.Rest, err = forecast.Run(state, time.Now())
	if p.Offers = plan.Offers(state); state.Revision != nil {
		p.Revision = state.Revision.Number
	}
	if p.Unfinished = errors.Is(err, forecast.ErrUnfinished); p.Unfinished {
		return nil
	}
	return err
}

// admit returns a draft, never to be committed, in which the file is in force.
func (p *Preview) admit(ctx context.Context, log Log, file File) (*fsm.Draft, error) {
	state := fsm.NewState(file.Spec.Name)
	if log != nil {
		var err error
		if state, err = Replay(ctx, file.Spec.Name, log); err != nil {
			return nil, err
		}
	}
	return p.admitTo(state, file), nil
}

// admitTo returns nil if the file is refused.
func (p *Preview) admitTo(state *fsm.State, file File) *fsm.Draft {
	draft := begin(state)
	p.Before = state.Revision
	submission := file.submission("")
	fact, refusal := admit.Revision(state, submission)
	if refusal != nil {
		p.Refusal = refusal.Error()
		return nil
	}
	if fact != nil {
		draft.Record(fact)
	}
	if held := state.Held; held != nil && held.Digest == submission.Digest {
		p.Hold = held.Reason
		draft.Record(&fsm.RevisionAccepted{RevisionRecord: held.RevisionRecord})
	}
	trustKeys(draft, file.HostKeys, "")
	p.NewRevision, p.Paused = state.Revision != p.Before, state.Paused
	return draft
}

func survey(ctx context.Context, state *fsm.State, world World) map[fsm.HostID]VisitResult {
	results := make([]VisitResult, len(state.Hosts))
	var group sync.WaitGroup
	for i, h := range state.Hosts {
		visit := VisitTo(state, h)
		visit.Preview = true
		group.Go(func() { results[i] = world.Observe(ctx, visit) })
	}
	group.Wait()
	byHost := map[fsm.HostID]VisitResult{}
	for i, h := range state.Hosts {
		byHost[h.ID] = results[i]
	}
	return byHost
}

func recordSurvey(draft *fsm.Draft, results map[fsm.HostID]VisitResult) {
	began := draft.ObservationStart()
	for _, h := range draft.Hosts {
		observe(draft, h, began, results[h.ID])
		h.Node.DrainCost = results[h.ID].DrainCost
	}
}

// Describe reports on a cluster from its log alone, as of its last event.
func Describe(ctx context.Context, cluster string, log Log) (status.Report, error) {
	return newFold(ctx, cluster, log).describe(nil)
}

// DescribeAt is [Describe] as of a past moment: just before the first event that is after it.
func DescribeAt(ctx context.Context, cluster string, log Log, at Moment) (status.Report, error) {
	return newFold(ctx, cluster, log).describe(&at)
}

func (f *fold) describe(until *Moment) (status.Report, error) {
	if err := f.run(until); err != nil {
		return status.Report{}, err
	}
	return status.New(f.State, plan.Next(f.State, f.last)), nil
}
