package e2e

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/plan"
	clusterstatus "github.com/reckon/reckon/reconciler/status"
)

func TestSoakPageShowsRoutineWork(t *testing.T) {
	waitForCPU(t, oneCore/2)
	d, now := new(madeUpDaemon), time.Now()
	d.act("w1", fsm.JoinNode, "it is new, and a reason that is long enough to need more than one line on a phone", "", now.Add(-time.Hour), time.Second)
	report, opens := d.addCluster("prod", 22), now.Add(5*time.Hour+59*time.Minute)
	report.Converged, report.Scheduled = false, true
	report.Window, report.Canaries = &clusterstatus.Window{Changes: opens, TimeZone: "Asia/Kathmandu"}, []string{"w1", "w2"}
	for _, node := range report.Nodes[:4] {
		report.Waiting = append(report.Waiting, clusterstatus.Wait{Name: node.Name, Address: node.Address, For: "the next window", Until: opens})
	}
	report.Notifications = []clusterstatus.Notification{{Name: "chat"}, {Name: "pager"}}
	report.Kubernetes.VirtualAddress, report.Kubernetes.Holders = netip.MustParseAddr("192.0.2.9"), []string{"w3"}
	report.Backups = &clusterstatus.Backups{
		Every: config.Duration{Duration: time.Hour}, Last: &fsm.BackupRecord{Backup: events.Backup{Taken: now.Add(-time.Minute), To: "s3://backups/prod"}}, Opened: true, Continuous: true,
		Recording: &clusterstatus.Recording{Spans: []clusterstatus.Span{
			{From: now.Add(-5 * time.Hour), Until: now.Add(-3 * time.Hour), FirstRevision: 1, LastRevision: 5},
			{From: now.Add(-2 * time.Hour), Until: now, FirstRevision: 9, LastRevision: 20},
		}},
	}
	b, url := d.browse(t)

	t.Log("work that waits for a window is no fault")
	b.open(url)
	b.shows("#glance", "Scheduled", "Closed", "Waiting work starts in 5 h 5", "Canaries go first: w1, w2", "Up to date", "192.0.2.9 is on w3", "Can be restored", "Gap of 1 h")
	inZone := opens.In(time.FixedZone("", 5*3600+45*60)).Format("2006-\u206001-\u206002\u00a015:04:05") + " Asia/Kathmandu"
	b.shows("#glance", "Opens at "+inZone, " min, at "+inZone)
	b.shows("#tallies", "4 scheduled", "2 canary")
	b.shows("#machines", "waits for the next window", "virtual address", "s ago")
	b.hasTitle("prod: Scheduled · reckon")
	b.has(0, ".bad, .fact.warn, .tab.warn")
	b.screenshot("scheduled", "footer")

	t.Log("nor is an approval after the canaries")
	d.change(func() {
		report.Scheduled, report.Stuck, report.Window, report.Waiting = false, true, &clusterstatus.Window{Open: true, Changes: opens, TimeZone: "Not/Known"}, []clusterstatus.Wait{}
		report.Blocked = []clusterstatus.Block{{Name: "prod", Block: events.Block{Reason: "CanaryHeld", Message: "the canaries are healthy", Fix: "reckon approve 1 --only canary"}}}
	})
	b.shows("#glance", "Awaits approval", "Open", "Closes at", opens.UTC().Format("15:04:05 UTC"))
	b.shows("#blocks code", "reckon approve 1 --only canary")
	b.has(0, ".bad, .fact.warn, .tab.warn")

	t.Log("a held edit, an offer, a recovery, an operation and a dead receiver")
	d.change(func() {
		report.Held = &events.Revision{Number: 2}
		report.Blocked = []clusterstatus.Block{{Name: "prod", Block: events.Block{Reason: "ApprovalNeeded", Message: "revision 2 is held", Fix: "reckon approve 2"}}}
		d.changes = []audit.Change{{Path: "etcd.version", Kind: audit.Changed, From: json.RawMessage(`"3.5.21"`), To: json.RawMessage(`"3.6.17"`)}}
		report.Offers = []plan.Offer{{Name: "hardening", Message: "restarts each API server"}}
		report.Recovered = &clusterstatus.Recovered{Recovery: events.Recovery{
			Namespace: "shop", Moment: now, Totals: &events.RecoveryTotals{Created: 12, Failed: 1, Notes: []string{"Service web: its address is taken"}},
		}}
		report.Operations = []clusterstatus.Operation{{Name: "rotate-ca etcd", Stage: "stage 2 of 3", Held: true}}
		report.Notifications[1] = clusterstatus.Notification{Name: "pager", WaitingSince: now.Add(-time.Hour), Error: "503 Service Unavailable"}
	})
	b.shows("#blocks", "~ etcd.version: 3.5.21 → 3.6.17", "reckon diff 2", "hardening", "reckon approve 1 --only defaults")
	b.click("#glance summary")
	b.shows("#glance", "12 created, 1 failed", "Namespace shop", "its address is taken", "stage 2 of 3 · waits for an operator",
		"1 of 2 behind", "pager: has events waiting for 1 h · 503")
	b.screenshot("routine", "#blocks")

	d.change(func() { report.Live, report.Leader = false, "other:/"+strings.Repeat("folder", 20) })
	b.shows("#notices", "This daemon stands by")
	b.resize(phoneWidth)
	b.fits("#machines .state", "#machines .observed", "#machines .badge", "#feed .message", ".changes", ".copy")
	b.screenshot("routine-phone", "#machines tbody tr:nth-child(6)")
}

func TestSoakPageShowsNoOldFactsAsCurrent(t *testing.T) {
	waitForCPU(t, oneCore/2)
	d := new(madeUpDaemon)
	d.act("w1", fsm.JoinNode, "it is new", "", time.Date(2026, 1, 15, 12, 0, 0, 0, time.UTC), time.Second)
	d.addCluster("edge", 0)
	report := d.addCluster("prod", 22)
	b, url := d.browse(t)

	t.Log("a link names its cluster, and one that does not is not guessed at")
	b.open(url + "/#at=1")
	b.shows("#notices", "This link names no cluster")
	b.has(0, "#glance")
	b.open(url + "/")
	b.await("the address to name the cluster", func() bool { return evaluate[string](b, "location.hash") == "#cluster=edge" })
	b.click(".tab[data-value=prod]")
	b.shows("#glance", "Cluster prod", "Converged")
	b.has(1, "#live.good")

	t.Log("a refused search concerns the events alone")
	b.press("e" + strings.Repeat("a ", 17))
	b.shows("#feed", "takes at most 16")
	b.has(0, ".stale, .pending, .notice")
	b.press(keyEscape + keyEscape)
	b.shows("#feed", "it is new")

	t.Log("a hung daemon")
	d.change(func() {
		b.within(5*time.Second, "going stale", func() { b.shows("#live", "Stale") })
		b.shows("#notices", "The daemon does not answer. What is shown is from")
		b.hasTitle("prod: no answer · reckon")
		b.has(0, ".tab.good, #live.good")
		b.screenshot("stale", "#machines")
	})
	b.has(1, "#live.good")

	t.Log("a past view keeps its own time meanwhile")
	b.press("[")
	b.shows("#notices", "As it was at 2026-01-1")
	d.change(func() {
		b.shows("#notices", "The daemon does not answer", "As it was at 2026-01-1")
		if text, clock := b.text("#notices"), evaluate[string](b, "clock.value"); strings.Contains(text, "What is shown") || !strings.HasPrefix(clock, "2026-01-1") {
			t.Errorf("the clock says %s, and the notices: %s", clock, text)
		}
	})
	b.press("l")

	t.Log("a host that the loop has not observed for long")
	d.change(func() { report.Nodes[21].Observed = time.Now().Add(-2 * time.Hour) })
	b.shows("#glance", "Checking hosts", "The facts of 1 host may be out of date")
	b.shows("#machines tbody tr:first-child", "w22", "2 h ago", "unconfirmed")
	b.has(0, "#live.good")

	t.Log("a hidden tab keeps its title current")
	b.do("/window/minimize", object{})
	b.await("the tab to be hidden", func() bool { return evaluate[bool](b, "document.hidden") })
	d.change(func() { report.Etcd.HasQuorum = false })
	b.hasTitle("prod: No quorum in sight · reckon")
	d.change(func() { b.hasTitle("prod: no answer · reckon") })
}
