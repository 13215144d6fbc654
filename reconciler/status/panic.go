package status

import (
	"slices"

	"github.com/reckon/reckon/events"
)

// AfterPanic returns the last report of a loop that a bug has since stopped. The block
// is in no log, since writing the log may be what fails.
func (r Report) AfterPanic(message string) Report {
	earlier := slices.DeleteFunc(slices.Clone(r.Blocked), func(block Block) bool { return reason(block.Reason) == reasonInternalError })
	r.Blocked = slices.Insert(earlier, 0, Block{Name: r.Cluster, Block: events.Block{
		Reason: string(reasonInternalError), Message: message,
		Fix: "report it with the stack from reckon's own log, and revert the last edit if that set it off; to try again now: reckon retry",
	}})
	r.Trouble, r.Stuck, r.Converged, r.Observing = message, true, false, false
	r.Running, r.Waiting = []Action{}, []Wait{}
	return r
}
