package recorder

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"filippo.io/age"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/etcd"
)

// world is an etcd, the link to it and a destination, in a bubble's time.
type world struct {
	t         *testing.T
	key       *age.X25519Identity
	inventory *backup.Inventory

	mu sync.Mutex
	// writes holds one put for each revision from 2 on, and made when each was.
	writes    []*mvccpb.KeyValue
	made      []time.Time
	compacted int64
	// lag delays the watch alone.
	lag          time.Duration
	silent, full bool
	// mute says that no lease is answered for.
	mute   bool
	stored []backup.Content
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		key, errKey := age.GenerateX25519Identity()
		destination, errOpen := backup.Open(&config.Cluster{Name: "test"}, t.TempDir())
		w := &world{t: t, key: key, inventory: destination.Inventory("log")}
		w.put("first", "", 0)
		first, errBegin := Begin(t.Context(), "log-1", w)
		if err := errors.Join(errKey, errOpen, errBegin); err != nil {
			t.Fatal(err)
		}
		w.stored = append(w.stored, first)
		test(w)
	})
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) put(key, value string, lease int64) {
	w.locked(func() {
		w.writes = append(w.writes, &mvccpb.KeyValue{Key: []byte(key), Value: []byte(value), ModRevision: int64(len(w.writes) + 2), Lease: lease})
		w.made = append(w.made, time.Now())
	})
}

// answer hangs while the member is silent.
func (w *world) answer(ctx context.Context, do func()) error {
	for silent := true; ; {
		w.locked(func() {
			if silent = w.silent; !silent {
				do()
			}
		})
		if !silent || !Sleep(ctx, 50*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func (w *world) Revision(ctx context.Context) (revision int64, err error) {
	err = w.answer(ctx, func() { revision = int64(len(w.writes) + 1) })
	return revision, err
}

func (w *world) Watch(ctx context.Context, after int64, take func([]*mvccpb.Event) error) (err error) {
	for err == nil && Sleep(ctx, 20*time.Millisecond) {
		var events []*mvccpb.Event
		_ = w.answer(ctx, func() {
			if after+1 < w.compacted {
				err = etcd.ErrCompacted
			}
			for ; err == nil && int(after-1) < len(w.writes) && time.Since(w.made[after-1]) >= w.lag; after++ {
				events = append(events, &mvccpb.Event{Kv: w.writes[after-1]})
			}
		})
		if len(events) > 0 {
			err = take(events)
		}
	}
	return errors.Join(err, ctx.Err())
}

func (w *world) ReadAt(ctx context.Context, key []byte, revision int64) (found *mvccpb.KeyValue, err error) {
	silence := w.answer(ctx, func() {
		if revision < w.compacted {
			err = etcd.ErrCompacted
		}
		for _, kv := range w.writes[:revision-1] {
			if slices.Equal(kv.Key, key) {
				found = kv
			}
		}
	})
	return found, errors.Join(silence, err)
}

func (w *world) KeyChangedAt(_ context.Context, revision int64) ([]byte, error) {
	return w.writes[revision-2].Key, nil
}

// TTL knows the leases with an even id.
func (w *world) TTL(ctx context.Context, lease int64) (int64, error) {
	var mute bool
	if w.locked(func() { mute = w.mute }); mute {
		<-ctx.Done()
	}
	return 100 * lease * (1 - lease%2), w.answer(ctx, func() {})
}

func (w *world) Auth(context.Context) (uint64, bool, error) { return 1, false, nil }

func (w *world) store(ctx context.Context, sealed backup.Sealed) (err error) {
	w.locked(func() {
		if w.full {
			err = errors.New("it is full")
			return
		}
		var content backup.Content
		if err = w.inventory.Store(ctx, sealed); err == nil {
			content, err = w.inventory.ReadSegment(ctx, sealed.Segment, w.key)
		}
		w.stored = append(w.stored, content)
	})
	return err
}

// start continues the chain. Its stop is as a kill, if the destination is full meanwhile.
func (w *world) start() (stop func() error) {
	ctx, cancel := context.WithCancel(w.t.Context())
	connect := func(ctx context.Context, use func(context.Context, Member) error) error { return use(ctx, w) }
	recorder := New(w.stored[len(w.stored)-1], Options{connect, w.store, []age.Recipient{w.key.Recipient()}})
	ended := make(chan error, 1)
	go func() { ended <- recorder.Run(ctx) }()
	return func() error {
		cancel()
		return <-ended
	}
}

func (w *world) covers(moment time.Time) bool {
	return slices.ContainsFunc(w.stored, func(c backup.Content) bool { return c.Covers(moment) })
}

// check fails unless the segments hold each write once, and every moment that they cover has no later write and all but the latest.
func (w *world) check() {
	last := int64(2)
	for _, segment := range w.stored {
		arrivals := map[int64]time.Time{}
		if segment.After != last {
			w.t.Fatalf("segment %d comes after revision %d, and the last ended at %d", segment.Number, segment.After, last)
		}
		_ = segment.Changes.Each(func(change backup.Change) error {
			if last++; change.ModRevision != last || !slices.Equal(change.Value, w.writes[last-2].Value) {
				w.t.Fatalf("revision %d is in the place of %d", change.ModRevision, last)
			}
			arrivals[last] = change.Arrived
			return nil
		})
		for moment := segment.From; !moment.IsZero() && segment.Covers(moment); moment = moment.Add(70 * time.Millisecond) {
			chosen := segment.After
			for chosen < segment.Last && !arrivals[chosen+1].After(moment) {
				chosen++
			}
			if w.made[chosen-2].After(moment) || int(chosen-1) < len(w.made) && moment.Sub(w.made[chosen-1]) > maxLag {
				w.t.Fatalf("segment %d gives revision %d for %s", segment.Number, chosen, moment)
			}
		}
	}
	if int(last) != len(w.writes)+1 {
		w.t.Fatalf("%d of %d revisions are recorded", last, len(w.writes)+1)
	}
}

func TestSegmentsAreWholeAndHonestThroughAnyFaults(t *testing.T) {
	for seed := range uint64(30) {
		inWorld(t, func(w *world) {
			random, stop := rand.New(rand.NewPCG(seed, 0)), w.start()
			for range 25 {
				killed := false
				w.locked(func() {
					w.lag, w.silent, w.full = 0, false, false
					switch random.IntN(7) {
					case 0:
						w.lag = time.Duration(random.Int64N(int64(12 * time.Second)))
					case 1:
						w.silent = true
					case 2, 3:
						w.full, killed = true, random.IntN(2) == 0
					}
				})
				if killed && stop() != nil {
					t.Fatalf("with seed %d the chain broke", seed)
				}
				quiet := random.IntN(3) == 0
				for range random.IntN(40) {
					if time.Sleep(time.Duration(random.Int64N(int64(time.Second)))); !quiet {
						w.put(fmt.Sprint(random.IntN(30)), fmt.Sprint(random.Int()), 0)
					}
				}
				if killed {
					stop = w.start()
				}
			}
			w.locked(func() { w.lag, w.silent, w.full = 0, false, false })
			time.Sleep(time.Minute)
			if err := stop(); err != nil || !w.covers(time.Now().Add(-Interval)) {
				t.Fatalf("with seed %d, it ended with %v, or does not cover the end", seed, err)
			}
			w.check()
		})
	}
}

func TestOutageLeavesAGapOnlyIfItIsLongAndHasWrites(t *testing.T) {
	for _, outage := range []struct {
		length          time.Duration
		writes, covered bool
	}{{2 * time.Second, true, true}, {time.Hour, false, true}, {20 * time.Second, true, false}} {
		inWorld(t, func(w *world) {
			stop := w.start()
			w.put("a", "", 0)
			time.Sleep(3 * time.Second)
			_ = stop()
			if outage.writes {
				w.put("b", "", 0)
			}
			moment := time.Now().Add(outage.length / 2)
			time.Sleep(outage.length)
			stop = w.start()
			time.Sleep(time.Minute)
			if _ = stop(); w.covers(moment) != outage.covered {
				t.Errorf("in %+v, covered is %t", outage, !outage.covered)
			}
			w.check()
		})
	}
}

func TestChainEndsWhereTheClusterDoesNotContinueIt(t *testing.T) {
	for reason, meanwhile := range map[string]func(*world){
		"4 had been recorded, so it has lost writes": func(w *world) { w.writes = w.writes[:2] },
		// The last write is the same, as a heartbeat's would be.
		"other data at revision 4": func(w *world) {
			w.writes[1] = &mvccpb.KeyValue{Key: []byte("rare"), Value: []byte("other"), ModRevision: 3}
		},
		"compacted beyond revision 4": func(w *world) {
			w.put("x", "", 0)
			w.compacted = 5
		},
		"revision 6 where 5 was due": func(w *world) {
			w.put("x", "", 0)
			w.writes[3].ModRevision++
		},
		"100001 revisions behind": func(w *world) {
			for range maxBacklog + 1 {
				w.put("x", "", 0)
			}
		},
	} {
		inWorld(t, func(w *world) {
			stop := w.start()
			w.put("rare", "", 0)
			w.put("heartbeat", "", 0)
			time.Sleep(time.Second)
			_ = stop()
			meanwhile(w)
			stop = w.start()
			time.Sleep(time.Minute)
			if err := stop(); !errors.As(err, new(*BrokenError)) || !strings.Contains(err.Error(), reason) || w.stored[len(w.stored)-1].Last != 4 {
				t.Errorf("it ended with %v at revision %d, want %q", err, w.stored[len(w.stored)-1].Last, reason)
			}
		})
	}
}

func TestFullQueueMakesTheRecorderWaitAndCatchUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.full = true
		stop, random := w.start(), rand.NewChaCha8([32]byte{})
		value := make([]byte, 1<<20)
		for range 40 {
			_, _ = random.Read(value)
			w.put("large", string(value), 0)
			time.Sleep(time.Second)
		}
		moment := time.Now()
		time.Sleep(time.Minute)
		w.locked(func() { w.full = false })
		time.Sleep(time.Minute)
		if err := stop(); err != nil || w.covers(moment) || !w.covers(moment.Add(-30*time.Second)) {
			t.Fatalf("it ended with %v; the first writes are to keep their times, and the last not", err)
		}
		w.check()
	})
}

func TestSegmentHasTheTTLOfEachLeaseThatItNames(t *testing.T) {
	inWorld(t, func(w *world) {
		stop := w.start()
		for range 2 {
			w.put("a", "", 2)
			w.put("b", "", 3)
			time.Sleep(Interval + time.Second/2)
		}
		_ = stop()
		for _, segment := range w.stored[1:3] {
			if fmt.Sprint(segment.Leases) != "map[2:200]" {
				t.Errorf("segment %d has the leases %v", segment.Number, segment.Leases)
			}
		}
	})
}

func TestClockThatIsSetBackPutsNoWriteInAnEarlierMoment(t *testing.T) {
	noon := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	s := newSegmenter(backup.Content{Segment: backup.Segment{After: 1, Last: 1}}, noon)
	check := func(revision int64, at time.Time) { s.expect(backup.Checkpoint{Revision: revision, Asked: at}, at) }
	check(1, noon)
	check(1, noon.Add(time.Second))
	back := noon.Add(-time.Hour)
	if err := s.add([]*mvccpb.Event{{Kv: &mvccpb.KeyValue{ModRevision: 2}}}, back, nil); err != nil {
		t.Fatal(err)
	}
	check(2, back)
	closed := s.take(back.Add(time.Second), true)
	if len(closed) != 2 || !closed[1].Covers(back) || closed[1].Covers(noon) {
		t.Fatalf("the segments are %+v", closed)
	}
	_ = closed[0].Changes.Each(func(change backup.Change) error {
		if !change.Arrived.After(closed[0].Until) {
			t.Errorf("the write is at %s, in a segment that covers up to %s", change.Arrived, closed[0].Until)
		}
		return nil
	})
}

func TestTTLThatComesLateIsInTheNextSegment(t *testing.T) {
	inWorld(t, func(w *world) {
		w.mute = true
		stop := w.start()
		w.put("a", "", 2)
		time.Sleep(Interval + 5*time.Second)
		w.locked(func() { w.mute = false })
		time.Sleep(3 * Interval)
		w.put("b", "", 0)
		time.Sleep(time.Second)
		_ = stop()
		if first, last := w.stored[1], w.stored[len(w.stored)-1]; len(first.Leases) > 0 || last.Empty() || last.Leases[2] != 200 {
			t.Errorf("the leases are %v, and then %v", first.Leases, last.Leases)
		}
	})
}

func TestBacklogIsLimitedInBytes(t *testing.T) {
	for _, current := range []bool{true, false} {
		r, value := New(backup.Content{}, Options{}), make([]byte, 1<<20)
		var err error
		for revision := int64(1); revision < maxBacklogBytes>>20+5 && err == nil; revision++ {
			err = r.take([]*mvccpb.Event{{Kv: &mvccpb.KeyValue{ModRevision: revision, Value: value}}})
			if r.segments.take(now(), true); current {
				r.segments.expect(backup.Checkpoint{Revision: revision, Asked: now()}, now())
			}
		}
		if errors.As(err, new(*BrokenError)) == current {
			t.Errorf("where keeping up is %t, it ends with %v", current, err)
		}
	}
}

func TestBackupJoinsAChainOnlyIfEtcdContinuesIt(t *testing.T) {
	inWorld(t, func(w *world) {
		joins := func(tail backup.Content, want backup.Chain) {
			if first, err := Join(w.t.Context(), tail, "log-2", w); err != nil || first.Chain != want {
				t.Errorf("it is of chain %s, with %v; want %s", first.Chain, err, want)
			}
		}
		w.put("later", "", 0)
		joins(w.stored[0], "log-1")
		joins(backup.Content{}, "log-2")
		w.writes[0].Value = []byte("of another history")
		joins(w.stored[0], "log-2")
	})
}
