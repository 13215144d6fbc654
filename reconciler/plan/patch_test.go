package plan_test

import (
	"testing"

	"github.com/reckon/reckon/fsm"
)

func TestCancelledRunWithdrawsOnlyItsOwnReboots(t *testing.T) {
	s := after(t, "built a b c", "task update at: manual", "file a b c", "patch a", "reboot b")
	s.Record(&fsm.RebootRequested{Host: s.host("a").ID, Run: s.Run.Sequence})
	s.Record(&fsm.RebootRequested{Host: s.host("b").ID, Run: s.Run.Sequence})
	if s.run([]string{"cancel-run"}); s.host("a").Reboot != nil || s.host("b").Reboot == nil {
		t.Errorf("the run's reboot is %v, and the operator's %v", s.host("a").Reboot, s.host("b").Reboot)
	}
}
