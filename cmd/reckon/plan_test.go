package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/client"
)

func TestUnfinishedPlanSaysSoAndFails(t *testing.T) {
	for _, steps := range [][]fsm.Action{nil, {{Verb: fsm.Install}}} {
		var text, data strings.Builder
		next := client.Plan{Cluster: "prod", Preview: reconciler.Preview{Unfinished: true, Steps: steps}}
		for _, a := range []*app{{stdout: &text}, {stdout: &data, output: outputJSON}} {
			if exit, _ := errors.AsType[exitError](a.showPlan(next, nil)); exit.status != exitFailed {
				t.Errorf("the exit status is %d", exit.status)
			}
		}
		if said := text.String(); !strings.Contains(said, "could not be finished") || strings.Contains(said, "nothing to do") {
			t.Errorf("it says:\n%s", said)
		}
		if !strings.Contains(data.String(), `"unfinished": true`) {
			t.Errorf("its JSON is:\n%s", &data)
		}
	}
}
