package live

import (
	"testing"

	"github.com/reckon/reckon/fsm"
)

func TestEveryVerbHasAnExecutor(t *testing.T) {
	for _, verb := range fsm.Verbs() {
		if executors[verb] == nil {
			t.Errorf("%s has no executor: add a row to executors in reconciler/live/do.go", verb)
		}
	}
}
