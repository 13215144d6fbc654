package sim

import (
	"testing"

	"github.com/reckon/reckon/fsm"
)

func TestEveryVerbHasAModel(t *testing.T) {
	for _, verb := range fsm.Verbs() {
		if models[verb] == nil {
			t.Errorf("the simulator has no model of %s: add a row to models in e2e/sim/models.go", verb)
		}
	}
}
