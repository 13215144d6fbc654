package reconciler

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

// Recorder records etcd's writes between backups. It runs beside the loop, which never waits for it.
type Recorder interface {
	// Record runs until the context ends. The order is the present one, whose chain and destination stay the same for
	// the whole call. Without a chain, it only keeps track of what can be restored. Both functions are safe for concurrent use.
	Record(ctx context.Context, order func() RecordingOrder, tell func(RecordingNews))
}

// RecordingOrder is an order whose Chain is to be recorded, from one of the members in Through.
type RecordingOrder struct {
	Order
	// LastBackup is the id of the last one.
	LastBackup string
}

// RecordingNews says what can be restored now, if Status is set, and what has become of a chain, if Type is.
type RecordingNews struct {
	Status *status.Recording
	fsm.ChainNews
	// Since is the backup after which one is due.
	Since string
}

// recording is a call of the recorder.
type recording struct {
	key   recordingKey
	order atomic.Pointer[RecordingOrder]
	stop  context.CancelFunc
}

// recordingKey is what a call of the recorder must not outlast.
type recordingKey struct {
	wanted    bool
	chain, to string
	s3        config.S3
}

func (e *epoch) recordingKey() recordingKey {
	spec := e.Spec()
	if e.options.Recorder == nil || spec == nil || !spec.Etcd.Backup.Continuous() || e.Phase != fsm.Kept || e.Backups.Last == nil {
		return recordingKey{}
	}
	key := recordingKey{true, e.Recording(), spec.Etcd.Backup.To, *cmp.Or(spec.Etcd.Backup.S3, new(config.S3))}
	if e.Disputed() {
		key.chain = ""
	}
	return key
}

// keepRecording starts the recorder anew when its key has changed, but only once the last call has stored what it had.
func (e *epoch) keepRecording() {
	key := e.recordingKey()
	switch {
	case e.recording != nil && e.recording.key != key:
		e.recording.stop()
	case e.recording != nil:
		e.recording.order.Store(e.recordingOrder(key.chain))
	case key.wanted:
		e.startRecording(key)
	default:
		e.recorded = nil
	}
}

func (e *epoch) startRecording(key recordingKey) {
	ctx, stop := context.WithCancel(e.ctx)
	this := &recording{key: key, stop: stop}
	this.order.Store(e.recordingOrder(key.chain))
	e.recording = this
	tell := func(news RecordingNews) {
		select {
		case e.results <- func() { e.noteRecording(news) }:
		case <-e.ctx.Done():
		}
	}
	e.spawn(func() func() {
		defer stop()
		e.options.Recorder.Record(e.underLease(ctx), func() RecordingOrder { return *this.order.Load() }, tell)
		return func() {
			e.recording = nil
			e.keepRecording()
		}
	})
}

func (e *epoch) recordingOrder(chain string) *RecordingOrder {
	// A follower is asked first, since the leader has more to do.
	rank := func(h *fsm.Host) int {
		return slices.Index([]bool{e.Live(h) && !h.Leads(), e.Live(h), true}, true)
	}
	voters := fsm.Where(e.Hosts, func(h *fsm.Host) bool { return h.Member.Voter && h.Identified() && !e.ClaimedByOther(h) })
	slices.SortStableFunc(voters, func(a, b *fsm.Host) int { return rank(a) - rank(b) })
	action := fsm.OpenAction{Action: fsm.Action{Verb: fsm.Backup, Chain: chain, Through: fsm.IDs(voters)}}
	return &RecordingOrder{orderFor(e.State, nil, action, e.options.Holder), e.Backups.Last.ID}
}

func (e *epoch) noteRecording(news RecordingNews) {
	if news.Status != nil {
		e.recorded = news.Status
	}
	before := e.Sequence
	// A backup that has been taken meanwhile may be the one that was due.
	if last := e.Backups.Last; news.Type != "" && last != nil && (news.Type != events.BackupDue || news.Since == last.ID) {
		e.NoteChain(news.ChainNews)
	}
	e.outdated = e.outdated || e.Sequence != before
}
