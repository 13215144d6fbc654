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

func TestRestartDoesNotClearAMemberThatKeepsLosingItsLeader(t *testing.T) {
	at := func(seconds ...int64) (times []time.Time) {
		for _, second := range seconds {
			times = append(times, time.Unix(second, 0))
		}
		return times
	}
	for name, c := range map[string]struct {
		cutOff       []time.Time
		started, now int64
		want         fsm.Stability
	}{
		"one cut":                  {at(100), 0, 101, fsm.Steady},
		"two cuts":                 {at(100, 110), 0, 111, fsm.Interrupted},
		"restarted after two":      {at(100, 110), 112, 113, fsm.Steady},
		"restarted while unstable": {at(100, 110, 120), 128, 145, fsm.Unstable},
		"and has stayed in touch":  {at(100, 110, 120), 128, 149, fsm.Steady},
		"at a slow pace":           {at(0, 180, 360), 365, 530, fsm.Unstable},
		"restarted long after":     {at(100, 110, 120), 200, 201, fsm.Steady},
	} {
		if got := fsm.JudgeContact(c.cutOff, time.Unix(c.started, 0), time.Unix(c.now, 0)); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}
