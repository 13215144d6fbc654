package metrics

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

func collectorOf(report status.Report) *Collector {
	return New("test", func() []status.Report { return []status.Report{report} })
}

func expect(t *testing.T, c *Collector, name, series string) {
	t.Helper()
	text, err := testutil.CollectAndFormat(c, expfmt.TypeTextPlain, name)
	if err != nil {
		t.Fatal(err)
	}
	if got := regexp.MustCompile(`(?m)^#.*\n`).ReplaceAllString(string(text), ""); got != series {
		t.Errorf("got:\n%swant:\n%s", got, series)
	}
}

func TestOneNameHasOneSeriesAndADepartedHostNone(t *testing.T) {
	c := collectorOf(status.Report{Cluster: "prod", Live: true, Members: []status.Member{
		{Machine: status.Machine{Name: "a", Address: "192.0.2.1", State: fsm.Degraded}},
		{Machine: status.Machine{Name: "a", Address: "192.0.2.2", State: fsm.Member, Wanted: true, Reachable: true}},
		{Machine: status.Machine{Name: "b", State: fsm.Absent, CleanupOwed: true}},
		{Machine: status.Machine{Name: "c", State: fsm.Leaving}},
	}})
	expect(t, c, "reckon_host_reachable", `reckon_host_reachable{cluster="prod",node="a"} 1
reckon_host_reachable{cluster="prod",node="c"} 0
`)
}

func TestBlocksAreCountedByReason(t *testing.T) {
	unreachable := events.Block{Reason: "Unreachable"}
	c := collectorOf(status.Report{Cluster: "prod", Live: true, Blocked: []status.Block{{Name: "a", Block: unreachable}, {Name: "b", Block: unreachable}}})
	expect(t, c, "reckon_blocked", `reckon_blocked{cluster="prod",reason="Unreachable"} 2`+"\n")
}

func TestDaemonThatCannotWriteItsLogDoesNotLead(t *testing.T) {
	c := collectorOf(status.Report{Cluster: "prod", Live: true, Trouble: "the disk is full"})
	expect(t, c, "reckon_leader", `reckon_leader{cluster="prod"} 0`+"\n")
}

func TestOutcomesAreCountedFromEvents(t *testing.T) {
	c := collectorOf(status.Report{Cluster: "prod"})
	for _, kind := range []events.Type{events.ActionStarted, events.ActionFailed, events.ActionFailed, events.HostDrifted} {
		c.Count(events.Event{Source: events.Source("prod"), Type: kind, Data: []byte(`{"action":"join","seconds":1.5}`)})
	}
	expect(t, c, "reckon_actions_total", `reckon_actions_total{action="join",cluster="prod",result="failed"} 2`+"\n")
	expect(t, c, "reckon_drift_total", `reckon_drift_total{cluster="prod"} 1`+"\n")
}

func TestHostsDriftGoesWithTheHost(t *testing.T) {
	report := status.Report{Cluster: "prod", Live: true, Nodes: []status.Node{{Machine: status.Machine{Name: "a", Wanted: true}}}}
	c := New("test", func() []status.Report { return []status.Report{report} })
	count := func(cluster string, kind events.Type) {
		c.Count(events.Event{Source: events.Source(cluster), Type: kind, Subject: "a"})
	}
	count("prod", events.HostDrifted)
	count("other", events.HostDrifted)
	expect(t, c, "reckon_host_drift_total", `reckon_host_drift_total{cluster="prod",node="a"} 1`+"\n")

	count("prod", events.HostForgotten)
	expect(t, c, "reckon_host_drift_total", `reckon_host_drift_total{cluster="prod",node="a"} 0`+"\n")
	report.Nodes = nil
	expect(t, c, "reckon_host_drift_total", "")
}

func TestVotersAreCountedByCondition(t *testing.T) {
	drained := status.Machine{Maintenance: fsm.Drained}
	c := collectorOf(status.Report{Cluster: "prod", Live: true, Etcd: status.Etcd{Voters: 5}, Members: []status.Member{
		{Voter: true, Serving: true},
		{Voter: true, Serving: true, Machine: drained},
		{Voter: true, Machine: status.Machine{Rebooting: true, Away: true}},
		{Voter: true, Machine: status.Machine{Rebooting: true}},
		{Voter: false},
	}})
	expect(t, c, "reckon_etcd_voters", `reckon_etcd_voters{cluster="prod",condition="down"} 2
reckon_etcd_voters{cluster="prod",condition="maintenance"} 2
reckon_etcd_voters{cluster="prod",condition="serving"} 1
`)
}

func TestOnlyAKeptClusterCanLackAQuorum(t *testing.T) {
	c := New("test", func() []status.Report {
		return []status.Report{
			{Cluster: "kept", Live: true, Phase: fsm.Kept},
			{Cluster: "destroying", Live: true, Phase: fsm.Destroying},
			{Cluster: "destroyed", Live: true, Phase: fsm.Destroyed},
			{Cluster: "elsewhere", Phase: fsm.Kept},
		}
	})
	expect(t, c, "reckon_etcd_has_quorum", `reckon_etcd_has_quorum{cluster="kept"} 0`+"\n")
}

func TestEveryMetricIsDocumented(t *testing.T) {
	page := read(t, "../../docs/metrics.md")
	for name := range labelsByMetric() {
		if !strings.Contains(page, "| `"+name+"`") {
			t.Errorf("docs/metrics.md lacks %s", name)
		}
	}
}

func TestOnlyTheLeaderReportsOnReceivers(t *testing.T) {
	const name = "reckon_notification_waiting_since_timestamp_seconds"
	report := status.Report{Cluster: "prod", Notifications: []status.Notification{{Name: "a", WaitingSince: time.Unix(600, 0)}, {Name: "b"}}}
	expect(t, collectorOf(report), name, "")
	report.Live = true
	expect(t, collectorOf(report), name, name+`{cluster="prod",receiver="a"} 600`+"\n"+name+`{cluster="prod",receiver="b"} 0`+"\n")
}
