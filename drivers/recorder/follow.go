package recorder

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sourcegraph/conc"
	"github.com/sourcegraph/conc/pool"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/etcd"
)

const (
	// askTimeout is how long a member may be silent before the next is tried.
	askTimeout = 3 * time.Second
	// valueTimeout lets etcd's largest value cross a slow link that is shared.
	valueTimeout = 30 * time.Second
	// maxBacklog is in revisions. etcd reads all of a watcher's backlog for each thousand revisions that it sends, and holds up writes meanwhile.
	maxBacklog = 100_000
	// maxBacklogBytes is for few writes that are large. Only receiving them shows their size.
	maxBacklogBytes = 256 << 20
)

func ask[T any](ctx context.Context, question func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return question(ctx)
}

func authOf(ctx context.Context, member Member) (backup.Auth, error) {
	return ask(ctx, func(ctx context.Context) (auth backup.Auth, err error) {
		auth.Revision, auth.Enabled, err = member.Auth(ctx)
		return auth, err
	})
}

// sampleAt gives a value time to arrive for as long as the member answers.
func sampleAt(ctx context.Context, member Member, key []byte, revision int64) (backup.Sample, error) {
	var watcher conc.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithTimeout(ctx, valueTimeout)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	watcher.Go(func() {
		for Sleep(ctx, time.Second) {
			if _, err := ask(ctx, member.Revision); err != nil {
				fail(err)
			}
		}
	})
	kv, err := member.ReadAt(ctx, key, revision)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return sampleOf(key, kv), err
}

// Join is as [Begin], for a backup. That is of the tail's chain if there is one, and the member has the history that it ends in.
func Join(ctx context.Context, tail backup.Content, otherwise backup.Chain, member Member) (backup.Content, error) {
	if tail.Chain != "" && checkContinues(ctx, member, tail.Last, tail.Samples) == nil {
		return Begin(ctx, tail.Chain, member)
	}
	return Begin(ctx, otherwise, member)
}

// Begin returns the first segment of a chain, which is empty, and says where the cluster is now.
func Begin(ctx context.Context, chain backup.Chain, member Member) (backup.Content, error) {
	asked := now().Add(-time.Millisecond)
	revision, err := ask(ctx, member.Revision)
	if err != nil {
		return backup.Content{}, err
	}
	reached := now()
	first := backup.Content{
		Segment: backup.Segment{Chain: chain, After: revision, Last: revision, From: reached, Until: reached},
		Closed:  reached, Checkpoints: []backup.Checkpoint{{Revision: revision, Asked: asked, Reached: reached}},
	}
	// No write has made the revision of a new cluster, or of one that has just been restored and so is compacted.
	if _, err := sampleAt(ctx, member, []byte{0}, revision-1); err == nil && revision > 1 {
		// Without a sample, the replay and the proof still check that the segments continue the backup.
		if key, err := ask(ctx, func(ctx context.Context) ([]byte, error) { return member.KeyChangedAt(ctx, revision) }); err == nil {
			if sample, err := sampleAt(ctx, member, key, revision); err == nil {
				first.Samples = []backup.Sample{sample}
			}
		}
	}
	first.Auth, err = authOf(ctx, member)
	return first, err
}

// follow records from one member until that fails. It calls works each time that the member has answered.
func (r *Recorder) follow(ctx context.Context, member Member, works func()) error {
	var last int64
	var samples []backup.Sample
	r.locked(func() { last, samples = r.segments.open.Last, r.segments.samples() })
	err := checkContinues(ctx, member, last, samples)
	if err == nil {
		work := pool.New().WithContext(ctx).WithCancelOnError().WithFirstError()
		work.Go(func(ctx context.Context) error { return member.Watch(ctx, last, r.take) })
		work.Go(func(ctx context.Context) error { return r.keepChecking(ctx, member, works) })
		for range leaseAskers {
			work.Go(func(ctx context.Context) error { return r.leases.keepAsking(ctx, member) })
		}
		err = work.Wait()
	}
	if errors.Is(err, etcd.ErrCompacted) {
		r.locked(func() { last = r.segments.open.Last })
		return broken("etcd was compacted beyond revision %d before the later writes could be recorded", last)
	}
	return err
}

// checkContinues compares the keys that were written last. A cluster that was forced or rolled back keeps its id, and soon passes its old revision.
func checkContinues(ctx context.Context, member Member, last int64, samples []backup.Sample) error {
	revision, err := ask(ctx, member.Revision)
	if err == nil {
		err = checkDistance(revision, last)
	}
	for i := 0; i < len(samples) && err == nil; i++ {
		var found backup.Sample
		if found, err = sampleAt(ctx, member, samples[i].Key, last); err == nil && found.Digest != samples[i].Digest {
			err = broken("etcd has other data at revision %d than was recorded, so it has lost writes", last)
		}
	}
	return err
}

// checkDistance takes a revision that was read after the last had been recorded.
func checkDistance(revision, last int64) error {
	switch {
	case revision < last:
		return broken("etcd is at revision %d, and %d had been recorded, so it has lost writes", revision, last)
	case revision > last+maxBacklog:
		return broken("recording was %d revisions behind, and catching up would have slowed etcd", revision-last)
	}
	return nil
}

func (r *Recorder) take(events []*mvccpb.Event) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.segments.held() > maxHeld {
		return errQueueFull
	}
	if r.segments.behind > maxBacklogBytes {
		return broken("recording was over %d MiB behind, and catching up would have slowed etcd", maxBacklogBytes>>20)
	}
	return r.segments.add(events, now(), r.leases.named)
}

// keepChecking also notices a member that hangs, which a watch alone would take for a quiet cluster.
func (r *Recorder) keepChecking(ctx context.Context, member Member, works func()) error {
	var authAsked time.Time
	for {
		var last int64
		r.locked(func() { last = r.segments.open.Last })
		asked := now().Add(-time.Millisecond)
		revision, err := ask(ctx, member.Revision)
		if err == nil && revision < last {
			err = checkDistance(revision, last)
		}
		if err != nil {
			return err
		}
		r.locked(func() {
			r.segments.expect(backup.Checkpoint{Revision: revision, Asked: asked}, now())
			last = r.segments.open.Last
		})
		if err := checkDistance(max(revision, last), last); err != nil {
			return err
		}
		// This question goes through Raft, so it is asked less often.
		if time.Since(authAsked) >= Interval {
			auth, err := authOf(ctx, member)
			if err != nil {
				return err
			}
			authAsked = time.Now()
			r.locked(func() { r.segments.open.NoteAuth(auth, asked) })
		}
		if works(); r.held() > maxHeld {
			return errQueueFull
		}
		if !Sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
}
