package events_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
)

// daemon is a store with the cluster "prod", and a connection with the reader's credentials.
type daemon struct {
	*testing.T
	dir    string
	store  *store.Store
	log    *store.Log
	reader *nats.Conn
	last   events.Sequence
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDaemon(t *testing.T, types ...events.Type) *daemon {
	d := &daemon{T: t, dir: t.TempDir()}
	d.start("127.0.0.1:0")
	d.append(types...)

	var err error
	d.reader, err = nats.Connect(d.store.URL(), nats.UserInfo(d.store.Reader().User, d.store.Reader().Password),
		nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond))
	must(t, err)
	t.Cleanup(d.reader.Close)
	return d
}

func (d *daemon) start(listen string) {
	opened, err := store.Open(d.Context(), store.Options{Dir: d.dir, Listen: listen})
	must(d.T, err)
	d.Cleanup(func() { must(d.T, opened.Close()) })
	d.store = opened
	d.log, err = opened.CreateLog(d.Context(), "prod")
	must(d.T, err)
}

func (d *daemon) append(types ...events.Type) {
	for _, kind := range types {
		d.last++
		event := healthy
		event.Sequence, event.Type = d.last, kind
		must(d.T, d.log.Append(d.Context(), []events.Event{event}))
	}
}

// expect subscribes until it has as many events as it wants, and calls after for each.
func (d *daemon) expect(want []events.Sequence, after func(events.Sequence), options ...events.Option) {
	d.Helper()
	ctx, cancel := context.WithTimeout(d.Context(), time.Minute)
	defer cancel()

	var got []events.Sequence
	err := events.Subscribe(ctx, d.reader, "prod", func(event events.Event) error {
		if got = append(got, event.Sequence); len(got) == len(want) {
			cancel()
		} else if after != nil {
			after(event.Sequence)
		}
		return nil
	}, options...)
	if !errors.Is(err, context.Canceled) || !slices.Equal(got, want) {
		d.Fatalf("got %v, then %v; want %v", got, err, want)
	}
}

var three = []events.Type{events.MemberCerts, events.MemberInstalled, events.MemberHealthy}

func TestSubscriberGetsOldEventsThenNew(t *testing.T) {
	d := newDaemon(t, three...)
	d.expect([]events.Sequence{1, 2, 3, 4}, func(got events.Sequence) {
		if got == 3 {
			d.append(events.MemberDegraded)
		}
	})
}

func TestSubscriberLeavesNoConsumerBehind(t *testing.T) {
	d := newDaemon(t, three...)
	d.expect([]events.Sequence{1, 2, 3}, nil)
	js, err := jetstream.New(d.reader)
	must(t, err)
	stream, err := js.Stream(t.Context(), events.Stream("prod"))
	must(t, err)
	if left := stream.CachedInfo().State.Consumers; left != 0 {
		t.Errorf("%d consumers are left", left)
	}
}

func TestSubscriberStartsFromSequence(t *testing.T) {
	newDaemon(t, three...).expect([]events.Sequence{2, 3}, nil, events.From(2))
}

func TestSubscriberGetsOnlyItsTypes(t *testing.T) {
	newDaemon(t, three...).expect([]events.Sequence{1, 3}, nil, events.OnlyTypes(events.MemberCerts, events.MemberHealthy))
}

// appendOnceSubscribed appends events as soon as the log has a consumer.
func (d *daemon) appendOnceSubscribed(types ...events.Type) (wait func()) {
	created, err := d.store.Conn().SubscribeSync("$JS.EVENT.ADVISORY.CONSUMER.CREATED.>")
	must(d.T, err)
	must(d.T, d.store.Conn().Flush())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if _, err := created.NextMsg(time.Minute); err == nil {
			d.append(types...)
		}
	}()
	return func() { <-done }
}

func TestSubscriberGetsOnlyNewEvents(t *testing.T) {
	d := newDaemon(t, three...)
	defer d.appendOnceSubscribed(events.MemberDegraded)()
	d.expect([]events.Sequence{4}, nil, events.OnlyNew())
}

func TestSubscriberMayStartBeyondTheEnd(t *testing.T) {
	d := newDaemon(t, three...)
	defer d.appendOnceSubscribed(three...)()
	d.expect([]events.Sequence{5, 6}, nil, events.From(5))
}

func TestDurableSubscriberResumes(t *testing.T) {
	d := newDaemon(t, three...)
	d.expect([]events.Sequence{2}, nil, events.Durable("pager"), events.From(2))
	d.append(events.MemberDegraded)
	d.expect([]events.Sequence{3, 4}, nil, events.Durable("pager"), events.OnlyNew())
}

func TestDurableSubscriberGetsAgainWhatItFailedOn(t *testing.T) {
	d := newDaemon(t, three...)
	failure := errors.New("the pager is down")
	for range 2 {
		err := events.Subscribe(t.Context(), d.reader, "prod", func(event events.Event) error {
			if event.Sequence == 1 {
				return nil
			}
			return failure
		}, events.Durable("pager"))
		if !errors.Is(err, failure) {
			t.Fatalf("got %v, want the handler's error", err)
		}
	}
	d.expect([]events.Sequence{2, 3}, nil, events.Durable("pager"))
}

func TestSubscriberMissesNothingWhenDaemonRestarts(t *testing.T) {
	for name, options := range map[string][]events.Option{"plain": nil, "durable": {events.Durable("pager")}} {
		t.Run(name, func(t *testing.T) {
			d := newDaemon(t, three...)
			d.expect([]events.Sequence{1, 2, 3, 4, 5, 6}, func(got events.Sequence) {
				if got == 2 {
					must(t, d.store.Close())
					d.start(strings.TrimPrefix(d.store.URL(), "nats://"))
					d.append(three...)
				}
			}, options...)
		})
	}
}

func TestSubscriptionEndsWithItsConnection(t *testing.T) {
	d := newDaemon(t, events.MemberCerts)
	err := events.Subscribe(t.Context(), d.reader, "prod", func(events.Event) error {
		d.reader.Close()
		return nil
	})
	if !errors.Is(err, nats.ErrConnectionClosed) {
		t.Errorf("got %v, want %v", err, nats.ErrConnectionClosed)
	}
}

// misdirecting sends a connection's first request about a consumer where no server listens.
type misdirecting struct {
	net.Conn
	done atomic.Bool
}

func (m *misdirecting) Dial(network, address string) (_ net.Conn, err error) {
	m.Conn, err = new(net.Dialer).DialContext(context.Background(), network, address)
	return m, err
}

func (m *misdirecting) Write(p []byte) (int, error) {
	if request := []byte("$JS.API.CONSUMER."); bytes.Contains(p, request) && m.done.CompareAndSwap(false, true) {
		p = bytes.Replace(p, request, []byte("$XX.API.CONSUMER."), 1)
	}
	return m.Conn.Write(p)
}

// In a NATS cluster, a server may not have heard yet who answers for a consumer.
func TestSubscriberGoesOnIfNoServerAnswersForItsConsumerYet(t *testing.T) {
	for name, options := range map[string][]events.Option{"ephemeral": nil, "durable": {events.Durable("pager")}} {
		t.Run(name, func(t *testing.T) {
			d, link := newDaemon(t, three...), new(misdirecting)
			own := d.store.Conn().Opts
			nc, err := nats.Connect(d.store.URL(), nats.UserInfo(own.User, own.Password), nats.SetCustomDialer(link))
			must(t, err)
			defer nc.Close()
			d.reader = nc
			d.expect([]events.Sequence{1, 2, 3}, nil, options...)
			if !link.done.Load() {
				t.Error("no request went astray")
			}
		})
	}
}

func TestSubscribingToUnknownClusterFails(t *testing.T) {
	err := events.Subscribe(t.Context(), newDaemon(t).reader, "staging", nil)
	if !errors.Is(err, events.ErrNoLog) {
		t.Errorf("got %v, want %v", err, events.ErrNoLog)
	}
}

// The store lets nobody delete an event, so this needs a server of its own.
func TestSubscriberStopsAtGap(t *testing.T) {
	plain, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	must(t, err)
	plain.Start()
	defer plain.Shutdown()
	nc, err := nats.Connect("", nats.InProcessServer(plain))
	must(t, err)
	defer nc.Close()
	js, err := jetstream.New(nc)
	must(t, err)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: events.Stream("prod"), Subjects: []string{"reckon.>"}})
	must(t, err)
	for range 3 {
		_, err := js.Publish(t.Context(), healthy.NATSSubject(), []byte(healthyJSON))
		must(t, err)
	}
	must(t, stream.DeleteMsg(t.Context(), 2))

	handled := 0
	err = events.Subscribe(t.Context(), nc, "prod", func(events.Event) error {
		handled++
		return nil
	})
	if !errors.Is(err, events.ErrDamaged) || handled != 1 {
		t.Errorf("got %v after %d events, want %v after 1", err, handled, events.ErrDamaged)
	}
}
