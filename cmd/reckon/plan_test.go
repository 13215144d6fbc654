package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/client"
)

func TestUnfinishedPlanSaysSoAndFails(t *testing.T) {
	for _, steps := range [][]client.Step{nil, {{Action: fsm.Install}}} {
		var text, data strings.Builder
		next := client.Plan{Cluster: "prod", Unfinished: true, Steps: steps}
		for _, a := range []*app{{stdout: &text}, {stdout: &data, sharedFlags: sharedFlags{output: outputJSON}}} {
			if err := a.showPlan(next, nil); !errors.Is(err, exitFailed) {
				t.Errorf("it ends with: %v", err)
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
