package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon/reckon/events"
)

func TestReplayGivesWhatWasAppended(t *testing.T) {
	log := prod(t, open(t, Options{Dir: t.TempDir()}))
	wantEvents(t, log, 0)
	for _, batch := range [][]events.Event{nil, span(1, 1), span(2, 3), span(4, 2004)} {
		must(t, log.Append(t.Context(), batch))
	}
	wantEvents(t, log, 2004)
}

func TestOnlyOneOfTwoRacingWritersWins(t *testing.T) {
	daemon := openDaemon(t)
	logs := []*Log{prod(t, daemon), prod(t, attach(t, daemon))}

	last := 0
	for _, size := range []int{1, 5, 1, 5} {
		var (
			racing   sync.WaitGroup
			outcomes [2]error
		)
		for i, log := range logs {
			batch := span(last+1, last+size)
			for j := range batch {
				batch[j].Revision = i
			}
			racing.Go(func() { outcomes[i] = log.Append(t.Context(), batch) })
		}
		racing.Wait()

		winner := slices.Index(outcomes[:], nil)
		if winner < 0 {
			t.Fatalf("nobody won: %v", outcomes)
		}
		wantIs(t, outcomes[1-winner], ErrFenced)
		got, err := replayed(t, logs[0])
		must(t, err)
		if len(got) != last+size || slices.ContainsFunc(got[last:], func(e events.Event) bool { return e.Revision != winner }) {
			t.Fatalf("the log does not end with the winner's batch: %v", got[last:])
		}
		last += size
	}
}

func TestMalformedBatchStoresNothing(t *testing.T) {
	log := prod(t, open(t, Options{Dir: t.TempDir()}))
	for want, spoil := range map[string]func(*events.Event){
		"where event 2 belongs": func(e *events.Event) { e.Sequence = 3 },
		"not from":              func(e *events.Event) { e.Source = events.Source("staging") },
		"malformed subject":     func(e *events.Event) { e.Subject = "cp *" },
		"the most is":           func(e *events.Event) { e.ID = strings.Repeat("x", maxEventSize) },
		"encode event 2":        func(e *events.Event) { e.Data = []byte("{") },
	} {
		batch := span(1, 2)
		spoil(&batch[1])
		wantMessage(t, log.Append(t.Context(), batch), want)
	}
	wantEvents(t, log, 0)
}

func TestAppendingStoredBatchAgainAddsNothing(t *testing.T) {
	log := prod(t, open(t, Options{Dir: t.TempDir()}))
	for range 2 {
		must(t, log.Append(t.Context(), span(1, 3)))
	}
	wantEvents(t, log, 3)
}

// ackLoser spoils each acknowledgement's address, so that it reaches no one.
type ackLoser struct {
	net.Conn
	lost *atomic.Int32
}

func (a ackLoser) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return ackLoser{conn, a.lost}, err
}

func (a ackLoser) Read(buffer []byte) (int, error) {
	n, err := a.Conn.Read(buffer)
	if bytes.Contains(buffer[:n], []byte(`{"stream":"reckon-prod","seq":`)) {
		address := buffer[bytes.Index(buffer, []byte("_INBOX.")):]
		address[bytes.IndexByte(address, ' ')-1] = '~'
		a.lost.Add(1)
	}
	return n, err
}

func TestLostAcknowledgementIsResolvedByReadingBack(t *testing.T) {
	daemon := openDaemon(t)
	prod(t, daemon)
	lossy, lost := attach(t, daemon), new(atomic.Int32)
	for _, js := range lossy.js {
		js.Conn().Close()
	}
	must(t, lossy.connect(func(options ...nats.Option) (*nats.Conn, error) {
		return nats.Connect(daemon.URL(), append(options, nats.SetCustomDialer(ackLoser{lost: lost}))...)
	}))
	lossy.ackTimeout = 2 * time.Second

	must(t, prod(t, lossy).Append(t.Context(), span(1, 3)))
	if lost.Load() != 1 {
		t.Fatalf("%d acknowledgements were lost, want 1", lost.Load())
	}
	wantEvents(t, prod(t, daemon), 3)
}

func TestAttachedReplaySeesWholeBatchesWhileDaemonAppends(t *testing.T) {
	const size, batches = 50, 20
	daemon := openDaemon(t)
	writer, reader := prod(t, daemon), prod(t, attach(t, daemon))

	failed := make(chan error, 1)
	go func() {
		for n := range batches {
			if err := writer.Append(t.Context(), span(n*size+1, (n+1)*size)); err != nil {
				failed <- err
				return
			}
		}
	}()
	for seen := 0; seen < size*batches; {
		got, err := replayed(t, reader)
		must(t, err)
		if len(failed) > 0 {
			t.Fatal(<-failed)
		}
		if len(got) < seen || len(got)%size != 0 {
			t.Fatalf("saw %d events after %d", len(got), seen)
		}
		seen = len(got)
	}
	must(t, writer.Append(t.Context(), span(size*batches+1, size*batches+1)))
}

func TestReplayOutlivesItsConsumer(t *testing.T) {
	s := open(t, Options{Dir: t.TempDir()})
	log := prod(t, s)
	must(t, log.Append(t.Context(), span(1, fetchSize+10)))
	stream, err := log.events.open(t.Context())
	must(t, err)

	count := 0
	must(t, log.Replay(t.Context(), func(events.Event) error {
		if count++; count == fetchSize {
			return stream.DeleteConsumer(t.Context(), <-stream.ConsumerNames(t.Context()).Name())
		}
		return nil
	}))
	if count != fetchSize+10 {
		t.Errorf("got %d events, want %d", count, fetchSize+10)
	}
}

func TestReplayStopsWhenToldTo(t *testing.T) {
	log := prod(t, open(t, Options{Dir: t.TempDir()}))
	must(t, log.Append(t.Context(), span(1, 3)))
	wantIs(t, log.Replay(t.Context(), func(events.Event) error { return io.EOF }), io.EOF)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wantIs(t, log.Replay(ctx, func(events.Event) error { cancel(); return nil }), context.Canceled)
}

func TestFollowGoesOnFromSequence(t *testing.T) {
	log := prod(t, open(t, Options{Dir: t.TempDir()}))
	must(t, log.Append(t.Context(), span(1, 3)))

	var got []events.Sequence
	err := log.Follow(t.Context(), 2, func(event events.Event) error {
		if got = append(got, event.Sequence); event.Sequence == 5 {
			return io.EOF
		}
		return log.Append(t.Context(), span(int(event.Sequence)+1, int(event.Sequence)+1))
	})
	if !errors.Is(err, io.EOF) || !slices.Equal(got, []events.Sequence{3, 4, 5}) {
		t.Errorf("got %v, then %v", got, err)
	}
}

func BenchmarkReplay(b *testing.B) {
	const count = 50_000
	s, err := Open(b.Context(), Options{Dir: b.TempDir()})
	must(b, err)
	defer func() { must(b, s.Close()) }()
	log, err := s.CreateLog(b.Context(), "prod")
	must(b, err)
	must(b, log.Append(b.Context(), span(1, count)))

	for b.Loop() {
		must(b, log.Replay(b.Context(), func(events.Event) error { return nil }))
	}
	b.ReportMetric(float64(count*b.N)/b.Elapsed().Seconds(), "events/s")
}
