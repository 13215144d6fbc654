package forecast

import (
	"testing"

	"github.com/reckon/reckon/fsm"
)

func TestEveryVerbHasAForecast(t *testing.T) {
	for _, verb := range fsm.Verbs() {
		if _, ok := effects[verb]; !ok {
			t.Errorf("reckon plan cannot forecast %s: add a row to effects in reconciler/forecast/effects.go", verb)
		}
	}
}
