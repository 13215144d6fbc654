package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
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
	// relistTime is how soon a segment that someone else has removed is missed.
	relistTime = 10 * time.Minute
	// A backup is taken early once a restore would have to replay more than this.
	maxReplayRevisions, maxReplayBytes = 10_000_000, 1 << 30
)

// recording is one call of [World.Record].
type recording struct {
	*World
	order func() reconciler.RecordingOrder
	tell  func(reconciler.RecordingNews)
	chain string

	mu sync.Mutex
	// inventory and key are set once the destination has been listed, and recorder once the chain's end has been read.
	inventory *backup.Inventory
	key       *age.X25519Identity
	recorder  *recorder.Recorder
	// listed is the last backup as of the last listing.
	listed string
	// reached is the last moment that can be restored, or when the call began.
	reached time.Time
	// unready is why there is no recorder yet, and unproven why the last proof could not be made.
	unready, unproven error
}

// Record is the [reconciler.Recorder].
func (w *World) Record(ctx context.Context, order func() reconciler.RecordingOrder, tell func(reconciler.RecordingNews)) {
	r := &recording{World: w, order: order, tell: tell, chain: order().Chain, reached: time.Now()}
	var work conc.WaitGroup
	defer work.Wait()
	work.Go(func() { every(ctx, time.Second, r.checkProgress) })
	if !r.retry(ctx, r.open) {
		return
	}
	work.Go(func() { r.keepProving(ctx) })
	if r.chain != "" && r.retry(ctx, r.resume) {
		r.noteBreak(r.recorder.Run(ctx))
	}
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for pause(ctx, interval) {
		do()
	}
}

func pause(ctx context.Context, duration time.Duration) (passed bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

func (r *recording) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// retry reports whether the step has succeeded before the context or the chain ended.
func (r *recording) retry(ctx context.Context, step func(context.Context) error) bool {
	for delay := 50 * time.Millisecond; ; delay = min(delay*3/2, recorder.Interval) {
		err := step(ctx)
		if r.locked(func() { r.unready = err }); err == nil || r.noteBreak(err) || !pause(ctx, delay) {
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
	r.locked(func() { r.listed = last })
	r.show()
	return nil
}

// resume reads the end of the chain.
func (r *recording) resume(ctx context.Context) error {
	var last backup.Segment
	found := false
	r.inventory.Read(func(c *backup.Catalog) { last, found = c.Tail(backup.Chain(r.chain)) })
	if !found {
		return &recorder.BrokenError{Reason: "its segments are not in " + r.inventory.String()}
	}
	tail, err := r.inventory.ReadSegment(ctx, last, r.key)
	if errors.As(err, new(*backup.SegmentError)) && last.Empty() && r.replaced(ctx, last) {
		return err
	} else if errors.As(err, new(*backup.SegmentError)) {
		return &recorder.BrokenError{Reason: err.Error()}
	} else if err != nil {
		return err
	}
	recipients, err := job{World: r.World, Order: r.order().Order}.recipientsOfChain(ctx)
	if err != nil {
		return err
	}
	connect := r.connector(func() reconciler.Order { return r.order().Order })
	r.locked(func() {
		r.recorder = recorder.New(tail, recorder.Options{Connect: connect, Store: r.store, Recipients: backup.Readers(r.key, recipients)})
	})
	return nil
}

// replaced reports whether the last leader has stored a later segment since the listing.
func (r *recording) replaced(ctx context.Context, last backup.Segment) (replaced bool) {
	if r.list(ctx) != nil {
		return true
	}
	r.inventory.Read(func(c *backup.Catalog) {
		tail, _ := c.Tail(last.Chain)
		replaced = tail.Number > last.Number
	})
	return replaced
}

func (r *recording) store(ctx context.Context, segment backup.Sealed) error {
	err := r.inventory.Store(ctx, segment)
	var last string
	r.locked(func() {
		if last = r.listed; err == nil && !segment.Until.IsZero() {
			r.reached = segment.Until
		}
	})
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
	var backlog backup.Backlog
	r.inventory.Read(func(c *backup.Catalog) { backlog = c.Since(last) })
	switch {
	case last != r.order().LastBackup:
	case backlog.Broken:
		r.say(events.BackupChainBroke, r.chain, fmt.Sprintf("backup %s, or a segment after it, is missing from %s or is damaged", last, r.inventory), "")
	case r.recorder.Auth().After(backlog.Auth):
		r.say(events.BackupDue, r.chain, fsm.DueForAuth, last)
	case backlog.Revisions > maxReplayRevisions || backlog.Bytes > maxReplayBytes:
		r.say(events.BackupDue, r.chain, "so much has been written since the last one that a restore would be slow", last)
	}
	return nil
}

// show tells the loop what can be restored.
func (r *recording) show() {
	shown, order := &status.Recording{Spans: []status.Span{}}, r.order()
	r.inventory.Read(func(c *backup.Catalog) {
		for _, span := range c.Of(append(slices.Clone(order.Inherited), order.Claim.Log)...).Spans() {
			shown.Spans = append(shown.Spans, status.Span(span))
		}
	})
	r.locked(func() {
		if r.unproven != nil {
			shown.Unproven = r.unproven.Error()
		}
	})
	r.tell(reconciler.RecordingNews{Status: shown})
}

func (r *recording) checkProgress() {
	var stalled error
	r.locked(func() {
		switch {
		case r.chain == "" || time.Since(r.reached) < stallTime:
		case r.recorder == nil:
			stalled = r.unready
		default:
			if stalled = r.recorder.Trouble(); stalled == nil {
				stalled = errors.New("the writes arrive late, or the destination is slow")
			}
		}
	})
	if stalled != nil {
		r.say(events.BackupChainStalled, r.chain, stalled.Error(), "")
	}
}

// keepProving lists the destination after each backup and every so often, and makes each proof once its last segment is stored.
func (r *recording) keepProving(ctx context.Context) {
	listed, proofAt := time.Now(), time.Now()
	for pause(ctx, time.Second) {
		var last string
		r.locked(func() { last = r.listed })
		if age := time.Since(listed); age > relistTime || last != r.order().LastBackup {
			if listed = time.Now(); r.list(ctx) != nil {
				pause(ctx, recorder.Interval)
			}
		}
		if time.Now().Before(proofAt) {
			continue
		}
		if proofAt = time.Now().Add(recorder.Interval); r.prove(ctx) != nil {
			proofAt = time.Now().Add(relistTime)
		}
	}
}

func (r *recording) prove(ctx context.Context) error {
	var proof backup.Proof
	found := false
	r.inventory.Read(func(c *backup.Catalog) { proof, found = c.Unproven(r.order().Claim.Log) })
	var err error
	if found {
		err = r.inventory.Prove(ctx, proof, r.settings.StateDir, r.key)
	}
	if failed, ok := errors.AsType[*backup.ProofError](err); ok {
		r.say(events.BackupChainBroke, string(failed.Chain), "it has failed its proof: "+failed.Error(), "")
		err = nil
	}
	if r.locked(func() { r.unproven = err }); found && ctx.Err() == nil {
		r.show()
	}
	return err
}
