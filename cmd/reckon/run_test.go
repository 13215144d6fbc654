package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/client"
)

func TestHostsThatARunLeftOutAreWordedApart(t *testing.T) {
	const cancelled = "not run: the run was cancelled"
	result := func(node, task string, outcome events.TaskOutcome, reason string) fsm.RunResult {
		return fsm.RunResult{Node: node, Task: events.Task{Name: task, Outcome: outcome, Reason: reason}}
	}
	run := client.RunResult{
		Totals: events.TaskTotals{Succeeded: 1, Skipped: 1, Failed: 3},
		Results: []fsm.RunResult{
			result("w1", "patch", events.OutcomeFailed, "it ended with status 1"),
			result("w2", "patch", events.OutcomeSucceeded, ""),
			result("w2", "tidy", events.OutcomeFailed, cancelled),
			result("w3", "patch", events.OutcomeFailed, cancelled),
			result("w4", "patch", events.OutcomeSkipped, "not run: it was waiting for w1"),
		},
		Hosts: []fsm.RunHost{{Node: "w1", Healthy: true}, {Node: "w2", Healthy: true}, {Node: "w3", Healthy: true}, {Node: "w4", Healthy: true}},
	}
	var printed strings.Builder
	a := &app{stdout: &printed}
	a.printOutcome(run.Results[3])
	if err := a.showRun(run, nil); !errors.Is(err, exitFailed) {
		t.Errorf("it ends with %v", err)
	}
	for _, want := range []string{
		"w3 patch " + cancelled,
		"w1 failed - healthy patch: it ended with status 1",
		"w2 not finished - healthy tidy: " + cancelled,
		"w3 not begun - healthy patch: " + cancelled,
		"w4 skipped",
		"1 succeeded, 1 skipped, 0 ignored, 3 failed (2 of them not run)",
	} {
		if !strings.Contains(strings.Join(strings.Fields(printed.String()), " "), want) {
			t.Errorf("%q is missing from:\n%s", want, &printed)
		}
	}
}
