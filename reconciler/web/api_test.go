package web

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

func sequenceOf(event events.Event) string { return fmt.Sprint(uint64(event.Sequence)) }

func TestEveryClusterIsListed(t *testing.T) {
	f := newFixture(t)
	f.report.Blocked = make([]status.Block, 2)
	words := func(s summary) string { return fmt.Sprint(s.Cluster, " ", s.Live, s.Blocks) }
	expect(t, get[[]summary](f, "/api/v1/clusters"), words, "prod true 2, unread false 0")
}

func TestEventsAreFilteredAndPaged(t *testing.T) {
	f := newFixture(t)
	f.start("join", "w01")(events.ActionFailed)
	f.start("join", "cp1")(events.ActionSucceeded)
	f.converge()
	for query, want := range map[string]string{
		"":                             "1, 2, 3, 4, 5, 6",
		"after=2&limit=2":              "3, 4",
		"after=00000000000000000005":   "6",
		"after=6":                      "",
		"after=99":                     "",
		"node=W0*":                     "2, 3",
		"type=action&node=cp1":         "4, 5",
		"type=*.failed,cluster":        "3, 6",
		"type=reckon.action.succeeded": "5",
		"type=reckon.Action&node=w01":  "2, 3",
		"type=re*":                     "1",
	} {
		t.Run(query, func(t *testing.T) {
			expect(t, get[[]events.Event](f, "/api/v1/clusters/prod/events?"+query), sequenceOf, want)
		})
	}
}

func TestPollerMissesNothingOfARestoredLog(t *testing.T) {
	f := newFixture(t)
	f.converge()
	f.logID = "second"
	f.add(events.RevisionAccepted, "prod", events.Action{})
	f.add(events.ClusterImported, "prod", events.Action{})
	f.converge()
	for after, want := range map[string]string{
		"first-1": "2, 3, 4, 5", "first-4": "3, 4, 5", "first-99": "3, 4, 5", "99": "3, 4, 5",
		"second-4": "5", "second-5": "", "5": "", "unknown-3": "1, 2, 3, 4, 5",
	} {
		t.Run(after, func(t *testing.T) {
			expect(t, get[[]events.Event](f, "/api/v1/clusters/prod/events?after="+after), sequenceOf, want)
		})
	}
}

func TestMomentIsASequenceOrATime(t *testing.T) {
	f := newFixture(t)
	f.start("join", "w01")(events.ActionFailed)
	for at, want := range map[string]uint64{"2": 2, "2026-01-31T14:00:01Z": 2, "2026-01-31T15:00:00.5%2B01:00": 1, "2030-01-01T00:00:00Z": 3} {
		if got := get[status.Report](f, "/api/v1/clusters/prod?at="+at); got.Sequence != want || got.Live {
			t.Errorf("at=%s is event %d, want %d", at, got.Sequence, want)
		}
	}
}

func TestBadRequestIsToldItsFix(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		route       string
		status      int
		containsAll string
	}{
		{"/api", 404, "the API at /api/v1/clusters"},
		{"/api/v1/clusters/prd", 404, "/api/v1/clusters lists them"},
		{"/api/v1/clusters/prod?at=noon", 400, "give an event's sequence"},
		{"/api/v1/clusters/prod?at=0", 404, "to event 1"},
		{"/api/v1/clusters/prod?at=2", 404, "to event 1"},
		{"/api/v1/clusters/prod?at=2020-01-01T00:00:00Z", 404, "at 2026-01-31T14:00:00Z"},
		{"/api/v1/clusters/prod/events?nodes=a", 400, "takes after, limit, node, type"},
		{"/api/v1/clusters/prod/events?after=-1", 400, "not a whole number"},
		{"/api/v1/clusters/prod/events?limit=1001", 400, "ask again with after="},
		{"/api/v1/clusters/prod/events?node=w[", 400, "malformed glob"},
		{"/api/v1/clusters/prod/events?type=acton", 400, "matches no type"},
		{"/page/prod/feed?level=loud", 400, "not debug, info or warn"},
		// An empty list would have Prometheus drop every member.
		{"/api/v1/clusters/unread/targets", 503, "has not read the log"},
		{"/api/v1/clusters/unread/events", 503, "has not read the log"},
		{"/page/unread/outline", 503, "has not read the log"},
	} {
		if got := f.ask(http.MethodGet, c.route); got.Code != c.status || !strings.Contains(got.Body.String(), c.containsAll) {
			t.Errorf("%s gave %d %s, want %d and %q", c.route, got.Code, got.Body, c.status, c.containsAll)
		}
	}
	if got := f.ask(http.MethodPost, "/api/v1/clusters/prod"); got.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST gave %d", got.Code)
	}
}

func TestTargetsAreTheListedMembersAtTheirMetricsPort(t *testing.T) {
	f := newFixture(t)
	member := func(id fsm.ID, name, address string, state fsm.MachineState) status.Member {
		return status.Member{ID: id, Machine: status.Machine{Name: name, Address: address, State: state}}
	}
	f.report.Members = []status.Member{
		member(1, "up", "192.0.2.1", fsm.Healthy), member(2, "down", "2001:db8::2", fsm.Degraded),
		member(0, "to-join", "192.0.2.3", fsm.Installed), member(4, "gone", "192.0.2.4", fsm.Absent),
	}
	words := func(g targetGroup) string {
		return g.Labels["member"] + " " + g.Labels["__scheme__"] + "://" + g.Targets[0]
	}
	for listen, want := range map[string]string{
		"":                                       "up https://192.0.2.1:2379, down https://[2001:db8::2]:2379",
		"http://127.0.0.1:2381":                  "up https://192.0.2.1:2379, down https://[2001:db8::2]:2379",
		"http://127.0.0.1:1,http://0.0.0.0:2381": "up http://192.0.2.1:2381, down http://[2001:db8::2]:2381",
	} {
		f.report.Etcd.MetricsURLs = listen
		expect(t, get[[]targetGroup](f, "/api/v1/clusters/prod/targets"), words, want)
	}
}
