package backup

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sourcegraph/conc"
)

// faulty is a destination whose calls fail where fault says so.
type faulty struct {
	destination
	fault func(verb, name string) error
}

func (f faulty) within(name string) destination { return faulty{f.destination.within(name), f.fault} }

func (f faulty) get(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := f.fault("get", name); err != nil {
		return nil, err
	}
	return f.destination.get(ctx, name)
}

func (f faulty) list(ctx context.Context, prefix string) ([]object, error) {
	objects, err := f.destination.list(ctx, prefix)
	return objects, errors.Join(err, f.fault("list", prefix))
}

func (f faulty) remove(ctx context.Context, name string) error {
	if err := f.fault("remove", name); err != nil {
		return err
	}
	return f.destination.remove(ctx, name)
}

func (h *history) archive(m Manifest) string { return filepath.Join(h.dir, m.ID+archiveSuffix) }

func (h *history) damage(m Manifest) {
	content, err := os.ReadFile(h.archive(m))
	must(h.t, err)
	content[len(content)-1] ^= 1
	must(h.t, os.WriteFile(h.archive(m), content, 0o600))
}

func TestCloneHasNothingThatTheOriginalStoredAfterTheFork(t *testing.T) {
	h := newHistory(t)
	h.backUp(5, false)
	h.record(5, 10, 20, 30, 50)
	h.backUp(25, false)
	forks := Forks{"log": second(22)}
	equal(t, h.list().Before(forks).Of("log").Spans(), []Span{{second(5), second(20), 5, 20}})

	h.log, h.chain, h.forks = "clone", NewChain("clone", 1), forks
	h.backUp(40, false)
	clone := h.list().Of("log", "clone")
	equal(t, clone.Spans(), []Span{{second(5), second(20), 5, 20}, {second(40), second(40), 40, 40}})
	equal(t, len(clone.Recorded()), 2)
	for _, moment := range []Moment{{Time: second(23)}, {Time: second(45)}, {Revision: 25}, {Revision: 45}} {
		_, err := h.Find(t.Context(), clone, moment, h.key)
		is(t, err, ErrNotCovered)
	}
	equal(t, h.list().Of("log").Spans(), []Span{{second(5), second(50), 5, 50}})
}

func TestWhatTheLastBackupNeedsIsMissedWithoutAFullListing(t *testing.T) {
	for i := range 3 {
		h := newHistory(t)
		m := h.backUp(5, false)
		paths := h.record(5, 10, 20, 30)
		before, errBefore := h.Holds(t.Context(), m.ID)
		must(t, os.Truncate([]string{paths[0], paths[1], h.archive(m)}[i], 1))
		after, errAfter := h.Holds(t.Context(), m.ID)
		must(t, errors.Join(errBefore, errAfter))
		equal(t, []bool{before, after}, []bool{true, false})
	}
}

func TestDamagedBackupFailsNoChain(t *testing.T) {
	h := newHistory(t)
	h.backUp(5, false)
	damaged := h.backUp(15, false)
	h.backUp(25, false)
	h.record(5, 10, 20, 30)
	h.damage(damaged)
	is(t, h.proveNext(), ErrCutShort)
	must(t, h.Refresh(t.Context()))
	must(t, h.proveNext())
	is(t, h.proveNext(), io.EOF)
	failsWith(t, h.Unproven(), damaged.ID)
	h.Read(func(c *Catalog) { equal(t, c.Since(damaged.ID).Lost, true) })
	h.hasSpans("5-30")
	h.restores(Moment{Revision: 12}, "12: v10 v11 v12")
}

func TestProofThatCannotBeMadeHoldsUpNoOther(t *testing.T) {
	for _, fault := range []error{os.ErrPermission, ErrNotFound} {
		h := newHistory(t)
		h.backUp(5, false)
		h.backUp(15, false)
		h.backUp(25, false)
		unreadable, sound := filepath.Base(h.record(5, 10, 20, 30)[0]), h.to
		h.to = faulty{sound, func(_, name string) error { return map[string]error{unreadable: fault}[name] }}
		if err := h.proveNext(); err == nil || errors.As(err, new(*ProofError)) {
			t.Fatalf("the proof gives %v", err)
		}
		must(t, h.proveNext())
		is(t, h.proveNext(), io.EOF)
		equal(t, h.Unproven() != nil, true)
		h.to, h.now = sound, func() time.Time { return time.Now().Add(proofDelay) }
		must(t, errors.Join(h.proveNext(), h.Unproven()))
		h.hasSpans("5-30")
	}
}

func TestReadingAKeyspaceCanBeCancelled(t *testing.T) {
	h := newHistory(t)
	file := h.scratch()
	must(t, h.unpackSnapshot(t.Context(), h.backUp(5, false).ID, file, h.key))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := ReadKeyspace(ctx, file, 5)
	is(t, err, context.Canceled)
}

func TestLatestPassesOverALostBackupOnlyWithinItsChain(t *testing.T) {
	h := newHistory(t)
	h.backUp(5, false)
	h.record(5, 10, 20)
	must(t, os.Remove(h.archive(h.backUp(15, false))))
	h.restores(Moment{}, "20: v18 v19 v20")
	h.chain = NewChain("log", 9)
	must(t, os.Remove(h.archive(h.backUp(30, true))))
	h.restores(Moment{}, "do not lead up to it")
	h.restores(Moment{Time: second(18)}, "18: v16 v17 v18")
}

func TestHistoryGoesOnlyForALastingShortageThatThisEnds(t *testing.T) {
	h := newHistory(t)
	h.backUp(5, false)
	h.record(5, 6, 7, 8, 9, 20)
	reserve := 2 * h.backUp(15, false).Size
	h.record(20, 30)
	now := time.Now()
	h.now = func() time.Time { return now }
	try := func(after time.Duration, spareBlocks int64) error {
		now = now.Add(after)
		return h.makeRoom(t.Context(), Segment{Chain: h.chain, Size: 1}, reserve+spareBlocks*blockSize)
	}
	failsWith(t, try(0, -1), "too full")
	must(t, try(time.Minute, 1))
	must(t, try(time.Minute, 100))
	must(t, try(time.Hour, 1))
	failsWith(t, try(shortageTime, -2), "too full")
	h.hasSpans("5-30")
	must(t, try(0, 1))
	h.hasSpans("5-5 15-30")
}

func TestEarlyBackupThatBeginsAChainOutlastsThoseThatContinueOne(t *testing.T) {
	h := newHistory(t)
	h.backUp(5, false)
	h.chain = NewChain("log", 2)
	h.backUp(10, true)
	continues := h.backUp(15, true)
	h.backUp(20, true)
	equal(t, prune(t, h.Destination, 2), []string{continues.ID})
}

func TestBackupThatIsJustAheadOfItsChainMakesNoGap(t *testing.T) {
	h := newHistory(t)
	h.backUp(5, false)
	h.record(5, 10)
	h.backUp(15, false)
	h.hasSpans("5-10")
	h.record(10, 20)
	h.hasSpans("5-20")
	h.backUp(500, false)
	h.hasSpans("5-20 500-500")
}

func TestEmptySegmentsAreRareWhereNoneCanBeRemoved(t *testing.T) {
	h := newHistory(t)
	h.backUp(5, false)
	h.to = faulty{h.to, func(verb, _ string) error { return map[string]error{"remove": os.ErrPermission}[verb] }}
	for n := range int64(30) {
		sealed, err := Seal(Content{Segment: Segment{h.chain, n, 5, 5, second(5), second(10 * (n + 1)), 0}}, h.key.Recipient())
		must(t, errors.Join(err, h.Store(t.Context(), sealed)))
	}
	equal(t, len(h.list().chains[h.chain]), 4)
	h.restores(Moment{Time: second(250)}, "5: v3 v4 v5")
}

func TestListingsAtOnceLoseNoSegment(t *testing.T) {
	h := newHistory(t)
	m := h.backUp(5, false)
	listed, goOn := make(chan struct{}, 2), make(chan struct{})
	h.to = faulty{h.to, func(verb, prefix string) error {
		if verb == "list" && prefix == "" {
			listed <- struct{}{}
			<-goOn
		}
		return nil
	}}
	var listings conc.WaitGroup
	for range 2 {
		listings.Go(func() { equal(t, h.Refresh(t.Context()), nil) })
	}
	<-listed
	time.Sleep(50 * time.Millisecond)
	h.record(5, 10)
	close(goOn)
	listings.Wait()
	h.Read(func(c *Catalog) { equal(t, c.Since(m.ID).Revisions, 5) })
}

func TestTailIsTheLastSegmentThatIsStored(t *testing.T) {
	h := newHistory(t)
	_, err := h.Tail(t.Context(), h.chain, h.key)
	is(t, err, ErrNoSegments)
	paths := h.record(5, 10, 20)
	must(t, os.Rename(paths[1], strings.Replace(paths[1], "log-1_", "log-11_", 1)))
	tail, err := h.Tail(t.Context(), h.chain, h.key)
	must(t, err)
	equal(t, tail.Last, 10)
}
