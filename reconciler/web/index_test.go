package web

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/status"
)

// addRepairs adds about so many events, under a clock that jumps both ways.
func (f *fixture) addRepairs(count int) {
	random := rand.New(rand.NewPCG(1, 2))
	for len(f.log) < count {
		end := f.start([]string{"start", "backup"}[random.IntN(2)], fmt.Sprint("h", random.IntN(9)))
		f.start("pull", "h0")(events.ActionSucceeded)
		end([]events.Type{events.ActionSucceeded, events.ActionFailed}[random.IntN(2)])
		if random.IntN(2) == 0 {
			f.converge()
		}
		if random.IntN(20) == 0 {
			f.now = f.now.Add(time.Duration(random.IntN(3000)-1500) * time.Second)
		}
	}
}

func TestTimeIsFoundAsAScanWouldThoughTheClockJumps(t *testing.T) {
	f := newFixture(t)
	f.addRepairs(10 * pageLength)
	f.indexed = len(f.log)
	for _, event := range f.log {
		want := slices.IndexFunc(f.log, func(e events.Event) bool { return e.Time.After(event.Time) })
		if want < 0 {
			want = len(f.log)
		}
		if want == 0 {
			continue
		}
		if got := get[status.Report](f, "/api/v1/clusters/prod?at="+event.Time.Format(time.RFC3339)); got.Sequence != uint64(want) {
			t.Fatalf("%s is event %d, want %d", event.Time, got.Sequence, want)
		}
	}
}

func TestPastLooksAsItDidWhenTheLogEndedThere(t *testing.T) {
	f := newFixture(t)
	f.addRepairs(5 * pageLength)
	f.indexed = 3*pageLength + 7
	for at := 1; at < len(f.log); at += 13 {
		then := &fixture{t: t, log: f.log[:at], report: status.Report{Cluster: "prod", Sequence: uint64(at)}}
		then.handler = New(then)
		for _, route := range []string{"timeline?", "timeline?host=h3&", "timeline?stretch=2&", "feed?", "feed?level=warn&"} {
			route = fmt.Sprint("/page/prod/", route, "at=", at)
			f.handler = New(f)
			if got, want := f.ask(http.MethodGet, route).Body.String(), then.ask(http.MethodGet, route).Body.String(); got != want {
				t.Fatalf("%s gives\n%s\nwant\n%s", route, got, want)
			}
		}
	}
}

func TestMomentOfALongLogTakesFewEvents(t *testing.T) {
	f := newFixture(t)
	f.addRepairs(50_000)
	f.indexed = len(f.log)
	for _, route := range []string{"/page/prod/outline", "/api/v1/clusters/prod", "/page/prod/timeline", "/page/prod/feed"} {
		get[struct{}](f, route+"?at=30000")
	}
	if f.handed > 10*pageLength {
		t.Errorf("%d events were read", f.handed)
	}
}
