package fsm_test

import (
	"testing"
	"time"

	"github.com/reckon/reckon/fsm"
)

func TestStabilityFollowsTheLatestInterruptions(t *testing.T) {
	now := time.Unix(1e6, 0)
	for name, c := range map[string]struct {
		secondsAgo []int
		want       fsm.Stability
	}{
		"never down":                      {nil, fsm.Steady},
		"just back":                       {[]int{14}, fsm.Interrupted},
		"back for a while":                {[]int{15}, fsm.Steady},
		"twice, far apart":                {[]int{400, 60}, fsm.Steady},
		"a quick loop":                    {[]int{6, 3, 0}, fsm.Unstable},
		"a quick loop that has ended":     {[]int{21, 18, 15}, fsm.Steady},
		"a slow loop, just before a fall": {[]int{179, 119, 59}, fsm.Unstable},
		"a very slow loop":                {[]int{530, 350, 170}, fsm.Unstable},
		"before the clock was set back":   {[]int{-3600}, fsm.Steady},
		"long ago, and once just now":     {[]int{900, 800, 1}, fsm.Interrupted},
	} {
		var times []time.Time
		for _, seconds := range c.secondsAgo {
			times = append(times, now.Add(-time.Duration(seconds)*time.Second))
		}
		if got := fsm.JudgeStability(times, now); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}
