package metrics

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

func collectorOf(report plan.Report) *Collector {
	return New("test", func() []plan.Report { return []plan.Report{report} })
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
	c := collectorOf(plan.Report{Cluster: "prod", Live: true, Members: []plan.MemberReport{
		{MachineReport: plan.MachineReport{Name: "a", Address: "192.0.2.1", State: fsm.Degraded}},
		{MachineReport: plan.MachineReport{Name: "a", Address: "192.0.2.2", State: fsm.Member, Wanted: true, Reachable: true}},
		{MachineReport: plan.MachineReport{Name: "b", State: fsm.Absent, CleanupOwed: true}},
		{MachineReport: plan.MachineReport{Name: "c", State: fsm.Leaving}},
	}})
	expect(t, c, "reckon_host_reachable", `reckon_host_reachable{cluster="prod",node="a"} 1
reckon_host_reachable{cluster="prod",node="c"} 0
`)
}

func TestBlocksAreCountedByReason(t *testing.T) {
	unreachable := events.Block{Reason: "Unreachable"}
	c := collectorOf(plan.Report{Cluster: "prod", Live: true, Blocked: []plan.BlockReport{{Name: "a", Block: unreachable}, {Name: "b", Block: unreachable}}})
	expect(t, c, "reckon_blocked", `reckon_blocked{cluster="prod",reason="Unreachable"} 2`+"\n")
}

func TestDaemonThatCannotWriteItsLogDoesNotLead(t *testing.T) {
	c := collectorOf(plan.Report{Cluster: "prod", Live: true, Trouble: "the disk is full"})
	expect(t, c, "reckon_leader", `reckon_leader{cluster="prod"} 0`+"\n")
}

func TestOutcomesAreCountedFromEvents(t *testing.T) {
	c := collectorOf(plan.Report{Cluster: "prod"})
	for _, kind := range []events.Type{events.ActionStarted, events.ActionFailed, events.ActionFailed, events.HostDrifted} {
		c.Count(events.Event{Source: events.Source("prod"), Type: kind, Data: []byte(`{"action":"join","seconds":1.5}`)})
	}
	expect(t, c, "reckon_actions_total", `reckon_actions_total{action="join",cluster="prod",result="failed"} 2`+"\n")
	expect(t, c, "reckon_drift_total", `reckon_drift_total{cluster="prod"} 1`+"\n")
}

func TestEveryMetricIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	descriptions := make(chan *prometheus.Desc, 100)
	collectorOf(plan.Report{}).Describe(descriptions)
	close(descriptions)
	for description := range descriptions {
		if name := regexp.MustCompile(`reckon_\w+`).FindString(description.String()); !strings.Contains(string(page), "| `"+name+"`") {
			t.Errorf("docs/metrics.md lacks %s", name)
		}
	}
}
