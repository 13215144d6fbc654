package plan

import (
	"cmp"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// cluster is the host id of what concerns the whole cluster.
var cluster fsm.HostID

// obstacle is why something cannot be done now, or nil if it can. The view's checks and gates
// return one, and it has no effect until a rule records it. An empty one holds back in silence.
type obstacle struct {
	waits  []Wait
	blocks []fsm.Block
	// watch holds the hosts on which its end will show.
	watch []fsm.HostID
	// deadline is when it ends or changes by time alone, or zero.
	deadline time.Time
}

// waiting is a wait that ends in bounded time, if only by turning into a block.
func waiting(host fsm.HostID, why string) *obstacle {
	return &obstacle{waits: []Wait{{Host: host, Why: why, bounded: true}}}
}

// waitingBehind is a wait for something that has its own action, wait or block.
func waitingBehind(host fsm.HostID, why string) *obstacle {
	return &obstacle{waits: []Wait{{Host: host, Why: why}}}
}

// watching is a wait for the host to change by itself.
func watching(h *fsm.Host, why string) *obstacle { return waiting(h.ID, why).shownBy(h.ID) }

// blocked takes what reckon saw, and the command or edit that fixes it.
func blocked(host fsm.HostID, why reason, message, fix string) *obstacle {
	return &obstacle{blocks: []fsm.Block{{Host: host, Block: events.Block{Reason: string(why), Message: message, Fix: fix}}}}
}

// inMaintenance blocks a drained host that the cluster needs. The need is a clause, as in "it needs a restart".
func inMaintenance(h *fsm.Host, need string) *obstacle {
	return blocked(h.ID, reasonInMaintenance, need+", and it is in maintenance", uncordonCommand(h))
}

func uncordonCommand(h *fsm.Host) string { return "reckon uncordon " + h.ID.Name }

// shownBy has a host observed often while the obstacle lasts.
func (o *obstacle) shownBy(host fsm.HostID) *obstacle {
	o.watch = append(o.watch, host)
	return o
}

// and adds another obstacle to a new one. Either may be nil.
func (o *obstacle) and(other *obstacle) *obstacle {
	if o == nil || other == nil {
		return cmp.Or(o, other)
	}
	o.waits, o.blocks, o.watch = append(o.waits, other.waits...), append(o.blocks, other.blocks...), append(o.watch, other.watch...)
	o.deadline = Earliest(o.deadline, other.deadline)
	return o
}
