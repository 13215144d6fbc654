package notify

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

func TestSlackNamesTheHostsOfAFailedRun(t *testing.T) {
	s, texts := newSite(t), make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message slackMessage
		_ = json.NewDecoder(r.Body).Decode(&message)
		texts <- message.Text
	}))
	t.Cleanup(server.Close)
	failed := func(run events.Sequence, reason string) events.Task {
		return events.Task{Name: "patch", Run: run, Outcome: events.OutcomeFailed, Reason: reason, Output: "hunter2"}
	}
	s.addAbout("earlier", events.TaskFailed, failed(s.add(events.TaskRequested, struct{}{}), "of another run"))
	run := s.add(events.TaskRequested, struct{}{})
	s.addAbout("w1", events.TaskFailed, events.Task{Run: run, Reason: "the first attempt", Retrying: true})
	s.addAbout("w1", events.TaskFailed, failed(run, "it ended with status 2"))
	// The receiver's position is after that failure, as it may be after a restart.
	s.revise(config.Receiver{Name: "chat", URL: secretOf(t, server.URL), Format: config.FormatSlack})
	s.addAbout("outside", events.TaskFailed, failed(0, "of no run"))
	s.addAbout("w2", events.TaskFailed, failed(run, "<!channel>\n@here: hunter2"))
	s.add(events.TaskFinished, fsm.RunFinished{TaskTotals: events.TaskTotals{Skipped: 1, Failed: 4}, Untried: []fsm.RunResult{
		{Node: "w3", Task: failed(0, "it has not come back from its reboot")},
		{Node: "w4", Task: failed(0, "not run: no such key: hunter2")},
		{Node: "w5", Task: events.Task{Outcome: events.OutcomeSkipped}},
	}})
	s.run()
	s.eventually("a message", func() bool { return len(texts) > 0 })
	const want = "prod: the run has ended: 0 succeeded, 1 skipped, 0 ignored, 4 failed (1 of them not run)\n" +
		"w1: patch: it ended with status 2\nw2: patch: &lt;!channel&gt; @\u200bhere\nw3: patch: it has not come back from its reboot\nnot run on w4"
	if got := <-texts; got != want {
		t.Errorf("the text is:\n%s", got)
	}
}

func TestFailuresOfALargeRunFitInOneMessage(t *testing.T) {
	var failures runFailures
	for i := range 1000 {
		failures = append(failures, fsm.RunResult{Node: fmt.Sprint("w", i), Task: events.Task{Name: "patch", Reason: strings.Repeat("é", 5000)}})
	}
	text := slackText(eventOf(events.TaskFinished, events.TaskTotals{Failed: 1000}), failures)
	if strings.Count(text, "é…\n") != maxFailures || !strings.HasSuffix(text, "w14 and 985 more") {
		t.Errorf("the text is:\n%s", text)
	}
}
