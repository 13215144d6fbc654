package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/status"
)

// growLog adds enough events for two checkpoints, a second apart. Around the first, the clock is an hour ahead.
func (s *site) growLog() (all []events.Event) {
	s.must(s.ReadLog(s.Context(), "prod", func(log *store.Log) error {
		state, err := reconciler.Replay(s.Context(), "prod", log)
		s.must(err)
		draft, began := &fsm.Draft{State: state}, time.Now()
		for n := 0; state.Sequence < 2*store.CheckpointInterval+100; n++ {
			if draft.Now = began.Add(time.Duration(n) * time.Second); n > 1900 && n < 1950 {
				draft.Now = draft.Now.Add(time.Hour)
			}
			draft.Record([]fsm.Fact{&fsm.Paused{}, &fsm.Retried{}, &fsm.Resumed{}}[n%3])
		}
		batch, err := draft.Take()
		return errors.Join(err, log.Append(s.Context(), batch), log.Replay(s.Context(), func(event events.Event) error {
			all = append(all, event)
			return nil
		}))
	}))
	return all
}

func (s *site) checkpoints() []string {
	files, err := filepath.Glob(filepath.Join(s.Settings.StateDir, "checkpoints", "prod", "state", "*"))
	s.must(err)
	return files
}

func TestMomentsAreTheSameWithCheckpointsAndWithout(t *testing.T) {
	for _, where := range []string{"embedded", "outside"} {
		t.Run(where, func(t *testing.T) {
			s := newSite(t)
			if where == "outside" {
				s.useOutsideNATS()
			}
			s.serve(s.write("prod", ""))()
			all := s.growLog()
			moments := []client.Moment{{Sequence: store.CheckpointInterval}, {Sequence: 4100}, {Time: all[1930].Time.Add(time.Hour)}}
			for _, i := range []int{1000, 1930, store.CheckpointInterval - 1, 4150} {
				moments = append(moments, client.Moment{Time: all[i].Time}, client.Moment{Time: all[i].Time.Truncate(time.Second)})
			}
			var without []status.Report
			for _, at := range moments {
				s.must(os.RemoveAll(filepath.Join(s.Settings.StateDir, "checkpoints")))
				without = append(without, s.checkMoment(all, at))
			}
			_, _, err := s.Status(t.Context(), "", nil)
			if s.must(err); len(s.checkpoints()) != 2 {
				t.Fatalf("the checkpoints are %v", s.checkpoints())
			}
			for i, at := range moments {
				if diff := cmp.Diff(without[i], s.checkMoment(all, at), cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
					t.Errorf("at %v:\n%s", at, diff)
				}
			}
		})
	}
}

// checkMoment compares events --since and status --at with a scan of all events.
func (s *site) checkMoment(all []events.Event, at client.Moment) status.Report {
	var got, want []events.Sequence
	s.must(s.Events(s.Context(), at, nil, false, func(event events.Event) error {
		got = append(got, event.Sequence)
		return nil
	}))
	for _, event := range all {
		if at.Compare(event) >= 0 {
			want = append(want, event.Sequence)
		}
	}
	if !slices.Equal(got, want) {
		s.Errorf("since %v there are %d events, want %d", at, len(got), len(want))
	}
	report, _, err := s.Status(s.Context(), "", &at)
	s.must(err)
	last := slices.IndexFunc(all, func(event events.Event) bool { return at.Compare(event) > 0 })
	if last < 0 {
		last = len(all)
	}
	if report.Sequence != uint64(last) {
		s.Errorf("%v is event %d, want %d", at, report.Sequence, last)
	}
	return report
}

// An old revision is one thing that only a replay of the skipped part reads.
func TestDaemonFindsDamageBeforeItsCheckpoint(t *testing.T) {
	s := newSite(t)
	s.useOutsideNATS()
	s.serve(s.write("prod", "edit: first"))()
	path := s.write("prod", "edit: second")
	stop := s.serve(path)
	s.await("prod", func(report status.Report) bool { return report.Revision == 2 })
	stop()
	s.growLog()
	_, _, err := s.Status(t.Context(), "", nil)
	s.must(err)

	s.alterFirstRevision()
	if _, _, err := s.Status(t.Context(), "", nil); err != nil || len(s.checkpoints()) == 0 {
		t.Fatalf("the damage is not in a part that is skipped: %v", err)
	}
	s.serve(path)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if _, _, err := s.Status(ctx, "", nil); strings.Contains(fmt.Sprint(err), "the log of prod is damaged") {
			if len(s.checkpoints()) > 0 {
				t.Errorf("the next start would skip the damage again, by %v", s.checkpoints())
			}
			return
		}
	}
	t.Fatal("the daemon goes on with a damaged log")
}

// alterFirstRevision stores other content under its name, which leaves the stream with as many messages as it should have.
func (s *site) alterFirstRevision() {
	conn, err := nats.Connect(s.Settings.NATS.URL)
	s.must(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	s.must(err)
	stream, err := js.Stream(s.Context(), "reckon_revisions-prod")
	s.must(err)
	first, err := stream.GetMsg(s.Context(), 1)
	s.must(err)
	_, err = js.PublishMsg(s.Context(), &nats.Msg{Subject: first.Subject, Header: nats.Header{"Reckon-Last-Chunk": {"true"}}, Data: []byte("altered")})
	s.must(err)
}

func TestStatusSaysWhichTimeItShows(t *testing.T) {
	s := newSite(t)
	s.serve(s.write("prod", ""))()
	now := time.Now()
	for want, at := range map[string]time.Time{now.Format(time.DateTime+" MST") + ", after event": now, "is in the future": now.Add(time.Hour)} {
		var notes string
		s.Notef = func(format string, values ...any) { notes += fmt.Sprintf(format, values...) }
		if _, _, err := s.Status(t.Context(), "", &client.Moment{Time: at}); err != nil || !strings.Contains(notes, want) {
			t.Errorf("it says %q and %v, want %q", notes, err, want)
		}
	}
}
