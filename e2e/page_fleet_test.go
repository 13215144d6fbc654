package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/plan"
	clusterstatus "github.com/reckon/reckon/reconciler/status"
	"github.com/reckon/reckon/reconciler/web"
)

// madeUpDaemon is a [web.Source] of clusters that no lab can hold. Their logs are all the same.
type madeUpDaemon struct {
	reports []clusterstatus.Report
	log     []events.Event
	changes []audit.Change
	files   []web.UnusedFile
	// running is read-locked by each request. A test locks it to change the daemon, or to have it hang.
	running sync.RWMutex
}

func (d *madeUpDaemon) change(do func()) {
	d.running.Lock()
	defer d.running.Unlock()
	do()
}

func (d *madeUpDaemon) Changes(context.Context, string, int) ([]audit.Change, bool, error) {
	return d.changes, true, nil
}

func (d *madeUpDaemon) UnusedFiles() []web.UnusedFile { return d.files }

func (d *madeUpDaemon) LookInterval() time.Duration { return time.Hour }

func (d *madeUpDaemon) Reports() []clusterstatus.Report { return d.reports }

func (d *madeUpDaemon) ReportAt(_ context.Context, cluster string, last events.Sequence) (clusterstatus.Report, error) {
	report := d.reports[slices.IndexFunc(d.reports, func(r clusterstatus.Report) bool { return r.Cluster == cluster })]
	report.Sequence, report.Live = uint64(last), false
	return report, nil
}

func (d *madeUpDaemon) Follow(ctx context.Context, _ string, after events.Sequence, handle func(events.Event) error) error {
	for _, event := range d.log[after:] {
		if err := handle(event); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return ctx.Err()
}

func (d *madeUpDaemon) Index(context.Context, string) (web.Index, error) { return web.Index{}, nil }

func (d *madeUpDaemon) Describe(event events.Event) (string, zerolog.Level) {
	var action events.Action
	_ = json.Unmarshal(event.Data, &action) // act wrote it
	return action.Action + ": " + action.Why + action.Error, zerolog.InfoLevel
}

// act appends an action that takes so long, and fails if there is a failure.
func (d *madeUpDaemon) act(host string, verb fsm.Verb, why, failure string, from time.Time, takes time.Duration) {
	add := func(kind events.Type, at time.Time, action events.Action) events.Sequence {
		data, _ := json.Marshal(action) // it is plain data
		sequence := events.Sequence(len(d.log) + 1)
		d.log = append(d.log, events.Event{Type: kind, Subject: host, Time: at, Sequence: sequence, Revision: 1, Data: data})
		return sequence
	}
	outcome := events.ActionSucceeded
	if failure != "" {
		outcome = events.ActionFailed
	}
	started := add(events.ActionStarted, from, events.Action{Action: string(verb), Why: why})
	add(outcome, from.Add(takes), events.Action{Action: string(verb), Started: started, Error: failure, Output: failure})
}

// addCluster makes up one that is converged, with three members and so many workers.
func (d *madeUpDaemon) addCluster(name string, workers int) *clusterstatus.Report {
	report := clusterstatus.New(fsm.NewState(name), plan.Plan{})
	report.Live, report.Revision, report.Converged, report.Sequence = true, 1, true, uint64(len(d.log))
	report.Etcd = clusterstatus.Etcd{ClusterID: 1, HasQuorum: true, Voters: 3, FailureTolerance: 1}
	report.Kubernetes = &clusterstatus.Kubernetes{APIServers: 3, DNSReady: true}
	machine := func(name string, i int) clusterstatus.Machine {
		return clusterstatus.Machine{
			Name: name, Address: fmt.Sprintf("2001:db8::%x", i), State: fsm.Healthy, Since: time.Now(), Observed: time.Now(), Wanted: true, Reachable: true,
		}
	}
	for i := 1; i <= 3; i++ {
		report.Members = append(report.Members, clusterstatus.Member{Machine: machine(fmt.Sprint("cp", i), workers+i), ID: fsm.ID(i), Voter: true, Serving: true})
	}
	for i := 1; i <= workers; i++ {
		report.Nodes = append(report.Nodes, clusterstatus.Node{Machine: machine(fmt.Sprint("w", i), i), Roles: []config.Role{config.RoleWorker}})
	}
	d.reports = append(d.reports, report)
	return &d.reports[len(d.reports)-1]
}

func (d *madeUpDaemon) browse(t *testing.T) (b *browser, url string) {
	page := web.New(d)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.running.RLock()
		defer d.running.RUnlock()
		page.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return newBrowser(t, thisMachine{}), server.URL
}

func TestSoakPageIsUsableByKeyboardAtAThousandNodes(t *testing.T) {
	waitForCPU(t, oneCore/2)
	d, began := new(madeUpDaemon), time.Now().Add(-time.Hour)
	for i := 1; i <= 1000; i++ {
		at := began.Add(time.Duration(i/50) * 30 * time.Second)
		for j, verb := range []fsm.Verb{fsm.CertifyNode, fsm.InstallNode, fsm.Pull, fsm.JoinNode, fsm.Label} {
			takes := time.Duration(1+(i+j*j)%9) * time.Second
			if i == 500 && verb == fsm.Pull {
				takes = 3 * time.Minute
			}
			d.act(fmt.Sprint("w", i), verb, "it is new", "", at, takes)
			at = at.Add(takes)
		}
	}
	big := d.addCluster("big", 1000)
	big.Converged, big.Stuck = false, true
	for i := 700; i < 740; i++ {
		node := &big.Nodes[i-1]
		node.State, node.Reachable = fsm.Degraded, false
		big.Blocked = append(big.Blocked, clusterstatus.Block{Name: node.Name, Address: node.Address, Block: events.Block{
			Reason: "Unreachable", Message: "the host does not answer", Fix: "bring it back, or drop it from the file",
		}})
	}
	for i := range 20 {
		d.addCluster(fmt.Sprint("edge-", i), 0)
	}
	d.reports[5].Etcd.HasQuorum = false
	small := d.addCluster("small", 2)
	small.Blocked = []clusterstatus.Block{{Name: "small", Block: events.Block{Reason: "ApprovalNeeded", Message: "revision 2 is held", Fix: "reckon approve 2"}}}
	d.reports = append(d.reports, clusterstatus.Report{Cluster: "unread", Trouble: "its log is damaged"})
	b, url := d.browse(t)
	timed := func(what string, do func()) {
		start := time.Now()
		do()
		t.Logf("%s took %s", what, time.Since(start).Round(time.Millisecond))
	}

	timed("loading", func() { b.open(url); b.shows("#glance", "960 of 1,000 healthy") })
	b.has(1003, ".fleet i")
	b.shows("#blocks", "Unreachable × 40")
	b.shows("#machines tbody tr:first-child", "w700")
	b.shows("#timeline", "5,000 actions")
	b.shows(".axis + .lane", "w500")
	b.screenshot("fleet", "footer")
	if elements := b.count("*"); elements > 3000 {
		t.Errorf("the page has %d elements, so something lists every node", elements)
	}

	b.tabTo("#machines [data-do=machinePage]")
	b.press(keyEnter + keyEnter)
	b.shows("#machines", "41–60 of 1,003")
	b.tabTo(".span")
	b.press(keyRight + keyRight)
	b.shows("#span", "w500 · pull: it is new · 3 min")

	timed("finding a node", func() { b.press("/w987"); b.has(1, "#machines tbody tr") })
	b.tabTo("#machines tbody .link")
	timed("narrowing to it", func() { b.press(keyEnter); b.has(1, ".lane") })
	b.has(10, "#feed tr")
	b.has(1, "#machines tbody .link:focus")
	b.press(keyEscape)
	b.has(20, ".lane")

	b.tabTo(".tab[data-value=small]")
	b.press(keyEnter)
	b.shows("#glance", "Cluster small", "Converged", "2 of 2 healthy")
	b.has(5, "#machines tbody tr")
	b.shows("#blocks code", "reckon approve 2 --cluster small")
	b.has(2, ".tab.warn[data-value=small], .tab.bad[data-value=edge-4]")

	b.resize(phoneWidth)
	b.emulate("setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": "dark"}}})
	b.screenshot("phone", "#cluster > :has(#timeline)")
	b.fits("#machines .state", "#feed .message")

	b.press(keyTab + keyEnter)
	b.shows("#notices", "its log is damaged")
	b.has(0, "#glance")
}

func TestPageEscapesAllText(t *testing.T) {
	waitForCPU(t, oneCore/2)
	const name = `"><b class=injected>`
	d := new(madeUpDaemon)
	d.act(name, markup, markup, markup, time.Now(), time.Second)
	report := d.addCluster("prod", 2)
	report.Trouble, report.Nodes[0].Name = markup, name
	host, other := report.Nodes[0], report.Nodes[1]
	report.Blocked = []clusterstatus.Block{{Name: host.Name, Address: host.Address, Block: events.Block{Reason: name, Message: markup, Fix: markup}}}
	report.Running = []clusterstatus.Action{{Name: host.Name, Address: host.Address, Action: markup, Why: markup, Since: time.Now()}}
	report.Waiting = []clusterstatus.Wait{{Name: other.Name, Address: other.Address, For: markup}}
	report.Addons = []clusterstatus.Addon{{Name: markup, Message: markup}}
	report.Held, report.Canaries = &events.Revision{Number: 2}, []string{markup}
	report.Blocked = append(report.Blocked, clusterstatus.Block{Name: "prod", Block: events.Block{Reason: "ApprovalNeeded"}})
	report.Notifications = []clusterstatus.Notification{{Name: markup, Error: markup}}
	d.changes, d.files = []audit.Change{{Path: markup, Kind: audit.Added}}, []web.UnusedFile{{Path: markup, Problem: markup}}
	b, url := d.browse(t)

	b.open(url)
	b.click("#feed summary")
	for _, part := range []string{
		".fact[data-key^=Cluster]", ".fact[data-key^=Kubernetes]", ".block .message", ".fix", "#machines", "#timeline", "#feed pre",
		".changes", "#files", ".fact[data-key=Canaries]", ".fact[data-key=Notifications]",
	} {
		b.shows(part, markup)
	}
	b.click("#blocks .link")
	b.shows("#notices", "Only "+name+" is shown")
	b.open(url + "/#cluster=" + name)
	b.shows("#notices", "there is no cluster", "<b class=injected>")
	if evaluate[bool](b, `document.querySelector(".injected") !== null`) {
		t.Error("text has become an element")
	}
	if foreign := evaluate[[]string](b, `performance.getEntriesByType("resource").map((r) => r.name).filter((name) => !name.startsWith(origin))`); len(foreign) > 0 {
		t.Errorf("the page has loaded %q", foreign)
	}
}
