package web

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/status"
)

var epoch = time.Date(2026, 1, 31, 14, 0, 0, 0, time.UTC)

// fixture is a daemon with the cluster prod, whose log a test writes, and the cluster unread.
type fixture struct {
	t       *testing.T
	handler http.Handler
	report  status.Report
	log     []events.Event
	logID   string
	now     time.Time
	// handed counts the events that have been read.
	handed int
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, logID: "first", now: epoch, report: status.Report{Cluster: "prod", Live: true}}
	f.handler = New(f)
	f.add(events.RevisionAccepted, "prod", events.Action{})
	return f
}

// add appends an event a second after the last.
func (f *fixture) add(kind events.Type, subject string, data any) events.Sequence {
	content, err := json.Marshal(data)
	if err != nil {
		f.t.Fatal(err)
	}
	f.report.Sequence++
	sequence := events.Sequence(f.report.Sequence)
	f.log = append(f.log, events.Event{ID: fmt.Sprintf("%s-%d", f.logID, sequence), Type: kind, Subject: subject, Time: f.now, Sequence: sequence, Revision: 1, Data: content})
	f.now = f.now.Add(time.Second)
	return sequence
}

func (f *fixture) start(action, host string) (end func(events.Type)) {
	started := f.add(events.ActionStarted, host, events.Action{Action: action})
	return func(outcome events.Type) { f.add(outcome, host, events.Action{Action: action, Started: started}) }
}

func (f *fixture) converge() { f.add(events.ClusterConverged, "prod", events.Action{}) }

func (f *fixture) Reports() []status.Report { return []status.Report{f.report, {Cluster: "unread"}} }

func (f *fixture) ReportAt(_ context.Context, cluster string, last events.Sequence) (status.Report, error) {
	return status.Report{Cluster: cluster, Sequence: uint64(last)}, nil
}

func (f *fixture) Follow(_ context.Context, _ string, after events.Sequence, handle func(events.Event) error) error {
	for _, event := range f.log[after:] {
		f.handed++
		if err := handle(event); err != nil {
			return err
		}
	}
	return fmt.Errorf("a request waits for an event after %d", len(f.log))
}

func (f *fixture) Describe(event events.Event) (string, zerolog.Level) {
	if event.Type == events.ActionFailed || event.Type == events.ClusterBlocked {
		return "failed", zerolog.WarnLevel
	}
	return string(event.Data), zerolog.InfoLevel
}

func (f *fixture) Changes(_ context.Context, _ string, revision int) ([]audit.Change, bool, error) {
	return []audit.Change{
		{Path: "etcd.version", Kind: audit.Changed, From: json.RawMessage(`"3.5.21"`), To: json.RawMessage(`"3.6.17"`)},
		{Path: "nodes[a].labels.rack", Kind: audit.Added, Node: "a", To: json.RawMessage(`"r1"`)},
		{Path: "nodes[b]", Kind: audit.Removed, From: json.RawMessage(`{}`)},
	}, revision == 2, nil
}

func (f *fixture) UnusedFiles() []UnusedFile { return nil }

func (f *fixture) LookInterval() time.Duration { return time.Hour }

func (f *fixture) ask(method, route string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	f.handler.ServeHTTP(response, httptest.NewRequest(method, route, nil))
	return response
}

func get[T any](f *fixture, route string) (value T) {
	f.t.Helper()
	response := f.ask(http.MethodGet, route)
	if err := json.Unmarshal(response.Body.Bytes(), &value); err != nil || response.Code != http.StatusOK {
		f.t.Fatalf("%s gave %d, %v:\n%s", route, response.Code, err, response.Body)
	}
	return value
}

// expect compares a list, each item of which is put in words, with one that is joined by commas.
func expect[T any](t *testing.T, list []T, words func(T) string, want string) {
	t.Helper()
	var got []string
	for _, item := range list {
		got = append(got, words(item))
	}
	if got := strings.Join(got, ", "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
