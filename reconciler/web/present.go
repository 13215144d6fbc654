package web

import (
	"net/http"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/status"
)

// UnusedFile is a watched file that has yet to become a revision, so that no cluster's report can name it.
type UnusedFile struct {
	Path    string `json:"path"`
	Problem string `json:"problem"`
}

// present is all that the page asks for each second. It needs no log, so it is quick while the daemon is well.
type present struct {
	Time     time.Time    `json:"time"`
	Clusters []tab        `json:"clusters"`
	Files    []UnusedFile `json:"files,omitempty"`
	// Report is that of the cluster that was asked for, if there is one of that name.
	Report *status.Report `json:"report,omitempty"`
	// Unconfirmed names its hosts whose facts may be out of date.
	Unconfirmed []string `json:"unconfirmed,omitempty"`
}

type tab struct {
	summary
	// Current says that a loop runs the cluster, here or in a leader that answers, and can record what it finds.
	Current     bool `json:"current"`
	Unconfirmed int  `json:"unconfirmed"`
	// Approvals counts the blocks that are no fault.
	Approvals int `json:"approvals"`
}

func (s *server) present(r *http.Request) (present, error) {
	p := present{Time: time.Now(), Clusters: []tab{}, Files: s.source.UnusedFiles()}
	for _, report := range s.source.Reports() {
		names := unconfirmed(report, p.Time.Add(-s.source.LookInterval()-observationTime))
		running := report.Live || report.Leader != "" && report.Sequence > 0
		t := tab{summary: summaryOf(report), Current: running && report.Trouble == "", Unconfirmed: len(names)}
		for _, block := range report.Blocked {
			if isApproval(block.Block) {
				t.Approvals++
			}
		}
		if p.Clusters = append(p.Clusters, t); report.Cluster == r.URL.Query().Get("cluster") {
			p.Report, p.Unconfirmed = &report, names
		}
	}
	return p, nil
}

// isApproval reports whether a block waits for consent that the file asks for, which is no fault.
func isApproval(block events.Block) bool {
	return block.Reason == "ApprovalNeeded" || block.Reason == "CanaryHeld"
}

// observationTime is ample for an observation of a host that is well.
const observationTime = 20 * time.Second

// unconfirmed names the hosts that count as reachable, although this loop has never observed them, or not since a time.
func unconfirmed(report status.Report, since time.Time) (names []string) {
	for _, machine := range report.Machines() {
		// A host is not observed while it runs an action, which may be one about another host.
		if machine.Reachable && (machine.Observed.IsZero() || len(report.Running) == 0 && machine.Observed.Before(since)) {
			names = append(names, machine.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
