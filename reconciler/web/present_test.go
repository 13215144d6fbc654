package web

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/status"
)

func TestHostsWithOldFactsAreUnconfirmed(t *testing.T) {
	f := newFixture(t)
	for _, machine := range []status.Machine{
		{Name: "fresh", Reachable: true, Observed: time.Now().Add(-30 * time.Minute)},
		{Name: "old", Reachable: true, Observed: time.Now().Add(-2 * time.Hour)},
		{Name: "unseen", Reachable: true},
		{Name: "unreachable"},
	} {
		f.report.Members = append(f.report.Members, status.Member{Machine: machine})
		f.report.Nodes = append(f.report.Nodes, status.Node{Machine: machine})
	}
	now := get[present](f, "/page/present?cluster=prod")
	expect(t, now.Unconfirmed, strings.ToLower, "old, unseen")
	expect(t, now.Clusters, func(c tab) string { return fmt.Sprint(c.Current, c.Unconfirmed) }, "true 2, false 0")

	f.report.Running = []status.Action{{Name: "old"}}
	expect(t, get[present](f, "/page/present?cluster=prod").Unconfirmed, strings.ToLower, "unseen")
}

func TestMomentEndsWithItsBatch(t *testing.T) {
	f := newFixture(t)
	began := f.now
	for i, kind := range []events.Type{events.HostUnreachable, events.HostObserved, events.MemberDegraded} {
		f.now = began.Add(time.Duration(i) * 50 * time.Microsecond)
		f.add(kind, "a", events.Action{})
	}
	f.converge()
	expect(t, []int{1, 2, 3, 4, 5}, func(at int) string {
		o := get[outline](f, fmt.Sprint("/page/prod/outline?at=", at))
		return fmt.Sprint(o.From, o.Moment.Sequence, o.Through)
	}, "1 1 1, 2 2 4, 2 3 4, 2 4 4, 5 5 5")
}

func TestChangesNameOnlySectionsWithoutAToken(t *testing.T) {
	f := newFixture(t)
	words := func(c audit.Change) string { return c.Path + c.Node + string(c.From) + string(c.To) }
	expect(t, get[changes](f, "/page/prod/changes?revision=2").First, words, `etcd.version"3.5.21""3.6.17", nodes[a].labels.racka"r1", nodes[b]{}`)
	f.handler = New(WithoutOutput(f))
	expect(t, get[changes](f, "/page/prod/changes?revision=2").First, words, "etcd, nodes")
	if response := f.ask(http.MethodGet, "/page/prod/changes?revision=3"); response.Code != http.StatusNotFound {
		t.Errorf("a revision that does not exist gave %d", response.Code)
	}
}
