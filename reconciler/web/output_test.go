package web

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

func TestNoRouteShowsWhatATaskPrinted(t *testing.T) {
	const planted = "planted-secret"
	f := newFixture(t)
	outcome := &events.Task{Name: "greet", Reason: "it ended with status 3", Output: planted, Stdout: planted}
	receipt := fsm.Receipt{TaskResult: fsm.TaskResult{Stdout: planted}}
	untried := []fsm.RunResult{{Task: events.Task{Reason: "not run: no such key: " + planted}}}
	block := events.Block{Reason: "TaskFailed", Message: "the task greet has failed: it ended with status 3: " + planted}
	for _, event := range []struct {
		kind events.Type
		data any
	}{
		{events.ActionStarted, fsm.Action{Verb: fsm.SkipTask, Task: &fsm.TaskOrder{Skip: &receipt}}},
		{events.ActionSucceeded, fsm.ActionSucceeded{Yield: fsm.Yield{Task: outcome}}},
		{events.ActionFailed, events.Action{Action: string(fsm.RunTask), Error: "it ended with status 3: " + planted, Output: planted}},
		{events.ActionStarted, fsm.Action{Verb: fsm.FinishRun, Untried: untried}},
		{events.TaskFailed, outcome},
		{events.TaskFinished, fsm.RunFinished{Untried: untried}},
		{events.HostObserved, fsm.Observation{Receipts: map[string]fsm.Receipt{"stdout": receipt}}},
		{events.HostBlocked, block},
		{events.HostBlocked, events.Block{Reason: "TaskInvalid", Message: "the task x cannot be rendered for this host: no such key: " + planted}},
		{events.ActionFailed, events.Action{Action: "install", Error: "tar: disk full", Output: "what reckon's own script printed"}},
	} {
		f.add(event.kind, "h1", events.Action{})
		f.log[len(f.log)-1].Data, _ = json.Marshal(event.data)
	}
	f.report.Blocked = []status.Block{{Block: block}}

	everything := func() (all string) {
		for _, route := range []string{"/api/v1/clusters/prod", "/api/v1/clusters/prod/events", "/page/prod/feed", "/page/prod/timeline", "/page/prod/outline?at=6"} {
			response := f.ask(http.MethodGet, route)
			if response.Code != http.StatusOK {
				t.Fatalf("%s gives %d", route, response.Code)
			}
			all += response.Body.String()
		}
		return all
	}
	f.handler = New(WithoutOutput(f))
	shown := everything()
	if strings.Contains(shown, planted) {
		t.Errorf("it is in:\n%s", shown)
	}
	for _, kept := range []string{"it ended with status 3", "the task greet has failed", "--token-file", "tar: disk full", "own script printed"} {
		if !strings.Contains(shown, kept) {
			t.Errorf("%q is not shown", kept)
		}
	}
	if found := get[feed](f, "/page/prod/feed?find=planted"); len(found.Lines) > 0 {
		t.Errorf("a search finds %v", found.Lines)
	}
	if f.handler = New(f); !strings.Contains(everything(), block.Message) {
		t.Error("the source itself has lost it")
	}
}
