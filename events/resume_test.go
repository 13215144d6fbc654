package events_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
)

// write appends events under a log's id, each later than any before.
func (d *daemon) write(log string, types ...events.Type) (last events.Event) {
	for _, kind := range types {
		d.last++
		last = healthy
		last.ID, last.Sequence, last.Type, last.Time = fmt.Sprintf("%s-%d", log, d.last), d.last, kind, time.Now().UTC()
		must(d.T, d.log.Append(d.Context(), []events.Event{last}))
	}
	return last
}

// backUp returns a function that loses the state folder, and serves the log as it is now from a new one, with more events under another id.
func (d *daemon) backUp() (restore func(log string, types ...events.Type)) {
	var archive bytes.Buffer
	_, err := d.log.Export(d.Context(), &archive)
	must(d.T, err)
	length := d.last
	return func(log string, types ...events.Type) {
		lost, listen := d.dir, strings.TrimPrefix(d.store.URL(), "nats://")
		must(d.T, d.store.Close())
		d.dir, d.last = d.TempDir(), length
		successor, err := store.Open(d.Context(), store.Options{Dir: d.dir})
		must(d.T, err)
		_, _, err = successor.Import(d.Context(), bytes.NewReader(archive.Bytes()), func(imported *store.Log) error {
			d.log = imported
			d.write(log, types...)
			return nil
		})
		must(d.T, errors.Join(err, successor.Close()))
		must(d.T, os.Rename(filepath.Join(lost, "reader.password"), filepath.Join(d.dir, "reader.password")))
		d.start(listen)
	}
}

// awaitReader returns once the reader's connection has found the daemon again.
func (d *daemon) awaitReader() {
	for d.reader.FlushTimeout(time.Second) != nil && !d.reader.IsClosed() {
		time.Sleep(10 * time.Millisecond)
	}
}

// restorations are what may follow event 3 in place of the lost events 4 to 6.
var restorations = map[string]struct {
	log   string
	types []events.Type
	want  []events.Sequence
}{
	"shorter": {"new", []events.Type{events.RevisionAccepted, events.ClusterImported}, []events.Sequence{4, 5}},
	"longer":  {"new", append([]events.Type{events.ClusterImported}, three...), []events.Sequence{4, 5, 6, 7}},
	"an old copy of the state folder, which keeps its id": {"old", append(three, events.ClusterAdopting), []events.Sequence{4, 5, 6, 7}},
}

func TestRunningSubscriberMissesNothingOfARestoredLog(t *testing.T) {
	for name, restored := range restorations {
		for kind, options := range map[string][]events.Option{"plain": nil, "durable": {events.Durable("pager")}} {
			t.Run(name+", "+kind, func(t *testing.T) {
				d := newDaemon(t)
				d.write("old", three...)
				restore := d.backUp()
				d.write("old", three...)
				done := false
				d.expect(append([]events.Sequence{1, 2, 3, 4, 5, 6}, restored.want...), func(got events.Sequence) {
					if got == 6 && !done {
						done = true
						restore(restored.log, restored.types...)
					}
				}, options...)
			})
		}
	}
}

func TestSubscriberThatComesBackMissesNothingOfARestoredLog(t *testing.T) {
	for name, restored := range restorations {
		t.Run(name, func(t *testing.T) {
			d := newDaemon(t)
			d.write("old", three...)
			d.expect([]events.Sequence{3}, nil, events.Durable("pager"), events.From(3))
			restore := d.backUp()
			last := d.write("old", three...)
			d.expect([]events.Sequence{4, 5, 6}, nil, events.Durable("pager"), events.OnlyNew())
			restore(restored.log, restored.types...)
			d.awaitReader()

			d.expect(restored.want, nil, events.Durable("pager"), events.OnlyNew())
			d.expect(restored.want, nil, events.After(last))
			if d.last < last.Sequence {
				d.expect(restored.want, nil, events.From(last.Sequence+1))
			}
		})
	}
}

func TestSubscriberGoesOnAfterAnEventThatTheLogHolds(t *testing.T) {
	d := newDaemon(t)
	last := d.write("old", three...)
	d.write("new", events.ClusterAdopting)
	d.expect([]events.Sequence{4}, nil, events.After(last))
}

func TestSubscriberStartsOverInALogThatSharesNothing(t *testing.T) {
	last := newDaemon(t).write("old", events.ClusterCreated, events.MemberCerts)
	d := newDaemon(t)
	d.write("new", three...)
	d.expect([]events.Sequence{1, 2, 3}, nil, events.After(last))
}

func TestSubscriberThatHasHadNoEventYetKeepsItsPlace(t *testing.T) {
	d := newDaemon(t)
	d.write("old", three...)
	restore := d.backUp()
	d.write("old", three...)
	// The server has handed over the event that marks the place once the consumer waits for more.
	subscribed := func() bool {
		info, err := d.store.Conn().Request("$JS.API.CONSUMER.LIST."+events.Stream("prod"), nil, time.Minute)
		must(t, err)
		return bytes.Contains(info.Data, []byte(`"num_waiting":1`))
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	first := make(chan error)
	go func() {
		first <- events.Subscribe(ctx, d.reader, "prod", func(event events.Event) error { return errors.New(event.ID) }, events.OnlyNew())
	}()
	for !subscribed() {
		time.Sleep(10 * time.Millisecond)
	}
	restore("new", append(three, three...)...)
	if got := <-first; got.Error() != "new-4" {
		t.Errorf("the first event is %v", got)
	}
}
