package fsm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon/reckon/fsm"
)

func TestCostOfADrainNamesOnlySoManyPods(t *testing.T) {
	var cost fsm.DrainCost
	for i := range 500 {
		cost.Scratch = append(cost.Scratch, fmt.Sprintf("shop/cache-%03d", i))
	}
	if text := cost.Describe(false); !strings.HasSuffix(text, "shop/cache-019 and 480 more") {
		t.Errorf("it says %q", text)
	}
}
