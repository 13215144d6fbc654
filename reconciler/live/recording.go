package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"filippo.io/age"
	"github.com/sourcegraph/conc"

	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/recorder"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/status"
)

const (
	// stallTime is how old the last moment that can be restored may get before the log hears of it.
	stallTime = 3 * recorder.Interval
	// checkTime is how soon the last backup, or a segment after it, is missed if someone else removes it. relistTime is for all others.
	checkTime, relistTime = time.Minute, 10 * time.Minute
	// A backup is taken early once a restore would have to replay more than this.
	maxReplayRevisions, maxReplayBytes = 10_000_000, 1 << 30
)

// recording is one call of [World.Record].
type recording struct {
	*World
	order func() reconciler.RecordingOrder
	tell  func(reconciler.RecordingNews)
	chain string

	// inventory and key are set once the destination has been listed, and recorder once the chain's end has been read.
	inventory *backup.Inventory
	key       *age.X25519Identity
	recorder  atomic.Pointer[recorder.Recorder]
	// listed is the last backup as of the last listing.
	listed atomic.Pointer[string]
	// reached is the last moment that can be restored, or when the call began.
	reached atomic.Pointer[time.Time]
	// unready is why there is no recorder yet.
	unready atomic.Pointer[error]
}

// Record is the [reconciler.Recorder].
func (w *World) Record(ctx context.Context, order func() reconciler.RecordingOrder, tell func(reconciler.RecordingNews)) {
	r := &recording{World: w, order: order, tell: tell, chain: order().Chain}
	r.reached.Store(new(time.Now()))
	r.unready.Store(new(error))
	var work conc.WaitGroup
	defer work.Wait()
	work.Go(func() { every(ctx, time.Second, r.checkProgress) })
	if !r.retry(ctx, r.open) {
		return
	}
	work.Go(func() { r.keepListing(ctx) })
	work.Go(func() { every(ctx, recorder.Interval, func() { r.prove(ctx) }) })
	if r.chain != "" && r.retry(ctx, r.resume) {
		r.noteBreak(r.recorder.Load().Run(ctx))
	}
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for recorder.Sleep(ctx, interval) {
		do()
	}
}

// retry reports whether the step has succeeded before the context or the chain ended.
func (r *recording) retry(ctx context.Context, step func(context.Context) error) bool {
	for delay := 50 * time.Millisecond; ; delay = min(delay*3/2, recorder.Interval) {
		err := step(ctx)
		if r.unready.Store(&err); err == nil || r.noteBreak(err) || !recorder.Sleep(ctx, delay) {
			return err == nil
		}
	}
}

func (r *recording) say(kind events.Type, chain, reason, since string) {
	r.tell(reconciler.RecordingNews{ChainNews: fsm.ChainNews{Type: kind, Chain: events.Chain{Chain: chain, Reason: reason}}, Since: since})
}

func (r *recording) noteBreak(err error) bool {
	end, broke := errors.AsType[*recorder.BrokenError](err)
	if broke {
		r.say(events.BackupChainBroke, r.chain, end.Reason, "")
	}
	return broke
}

func (r *recording) open(ctx context.Context) error {
	destination, err := OpenDestination(r.order().Spec, r.settings)
	if err != nil {
		return err
	}
	if r.key, err = store.ReadKeyFile(r.settings.KeyFile); err != nil {
		return err
	}
	r.inventory = destination.Inventory(r.order().Claim.Log)
	return r.list(ctx)
}

func (r *recording) list(ctx context.Context) error {
	last := r.order().LastBackup
	if err := r.inventory.Refresh(ctx); err != nil {
		return err
	}
	r.listed.Store(&last)
	r.show()
	r.checkBacklog()
	return nil
}

// resume reads the end of the chain.
func (r *recording) resume(ctx context.Context) error {
	tail, err := r.inventory.Tail(ctx, backup.Chain(r.chain), r.key)
	if errors.Is(err, backup.ErrNoSegments) || errors.As(err, new(*backup.SegmentError)) {
		return &recorder.BrokenError{Reason: err.Error()}
	} else if err != nil {
		return err
	}
	recipients, err := job{World: r.World, Order: r.order().Order}.recipientsOfChain(ctx)
	if err != nil {
		return err
	}
	connect := r.connector(func() reconciler.Order { return r.order().Order })
	r.recorder.Store(recorder.New(tail, recorder.Options{Connect: connect, Store: r.store, Recipients: backup.Readers(r.key, recipients)}))
	return nil
}

func (r *recording) store(ctx context.Context, segment backup.Sealed) error {
	last := *r.listed.Load()
	err := r.inventory.Store(ctx, segment)
	if err == nil && !segment.Until.IsZero() {
		r.reached.Store(new(segment.Until))
	}
	if full, ok := errors.AsType[*backup.NoRoomError](err); ok {
		if r.show(); full.BackupHelps {
			r.say(events.BackupDue, r.chain, "the writes since the last one take more room than the disk can spare", last)
		}
	}
	if err != nil {
		return err
	}
	if r.show(); time.Since(segment.Until) < recorder.Interval {
		r.say(events.BackupChainResumed, r.chain, "", "")
	}
	r.checkBacklog()
	return nil
}

// checkBacklog says if the last backup and the writes after it no longer do for a restore.
func (r *recording) checkBacklog() {
	last, following := *r.listed.Load(), r.recorder.Load()
	var backlog backup.Backlog
	r.inventory.Read(func(c *backup.Catalog) { backlog = c.Since(last) })
	switch {
	case following == nil || last != r.order().LastBackup:
	case backlog.Lost:
		r.say(events.BackupDue, r.chain, fmt.Sprintf("backup %s is missing from %s or is damaged", last, r.inventory), last)
	case backlog.Broken:
		r.say(events.BackupChainBroke, r.chain, fmt.Sprintf("a segment after backup %s is missing from %s or is damaged", last, r.inventory), "")
	case following.Auth().After(backlog.Auth):
		r.say(events.BackupDue, r.chain, fsm.DueForAuth, last)
	case backlog.Revisions > maxReplayRevisions || backlog.Bytes > maxReplayBytes:
		r.say(events.BackupDue, r.chain, "so much has been written since the last one that a restore would be slow", last)
	}
}

// show tells the loop what can be restored.
func (r *recording) show() {
	shown, order := &status.Recording{}, r.order()
	r.inventory.Read(func(c *backup.Catalog) {
		shown.Spans = spansToShow(c.Before(order.Forks).Of(append(slices.Clone(order.Inherited), order.Claim.Log)...).Spans())
	})
	if err := r.inventory.Unproven(); err != nil {
		shown.Unproven = err.Error()
	}
	r.tell(reconciler.RecordingNews{Status: shown})
}

// spansToShow gives none until they hold a whole second, since a status rounds their ends inwards.
func spansToShow(spans []backup.Span) []status.Span {
	shown := []status.Span{}
	if len(spans) > 0 && !spans[len(spans)-1].Until.Truncate(time.Second).Before(spans[0].From) {
		for _, span := range spans {
			shown = append(shown, status.Span(span))
		}
	}
	return shown
}

func (r *recording) checkProgress() {
	if r.chain == "" || time.Since(*r.reached.Load()) < stallTime {
		return
	}
	stalled := *r.unready.Load()
	if following := r.recorder.Load(); following != nil {
		stalled = cmp.Or(following.Trouble(), errors.New("the writes arrive late, or the destination is slow"))
	}
	if stalled != nil {
		r.say(events.BackupChainStalled, r.chain, stalled.Error(), "")
	}
}

// keepListing lists the destination after each backup, every so often, and when something that the last backup needs is gone.
func (r *recording) keepListing(ctx context.Context) {
	listed, checked := time.Now(), time.Now()
	every(ctx, time.Second, func() {
		last := *r.listed.Load()
		due := time.Since(listed) > relistTime || last != r.order().LastBackup
		if !due && time.Since(checked) > checkTime {
			holds, err := r.inventory.Holds(ctx, last)
			due, checked = err == nil && !holds, time.Now()
		}
		if !due {
			return
		}
		if listed = time.Now(); r.list(ctx) != nil {
			recorder.Sleep(ctx, recorder.Interval)
		}
	})
}

func (r *recording) prove(ctx context.Context) {
	tried, err := r.inventory.Prove(ctx, r.settings.StateDir, r.key)
	if failed, ok := errors.AsType[*backup.ProofError](err); ok {
		r.say(events.BackupChainBroke, string(failed.Chain), "it has failed its proof: "+failed.Error(), "")
	}
	if tried && ctx.Err() == nil {
		r.show()
	}
}
