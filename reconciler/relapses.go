package reconciler

import (
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

// relapseTime is how soon a block must come back to count as a relapse, and how long its cause must then stay away.
const relapseTime = time.Minute

// relapses makes one steady block of a fault that comes and goes. It holds the blocks that have lately been lifted, or have come back.
type relapses map[blockKey]relapse

type blockKey struct {
	host   fsm.HostID
	reason string
}

type relapse struct {
	// gone is since when the cause has been, or zero. back says that the block stands again.
	gone time.Time
	back bool
}

// present notes that the cause of a block is there.
func (r relapses) present(block fsm.Block) {
	key := blockKey{block.Host, block.Reason}
	if _, known := r[key]; known {
		r[key] = relapse{back: true}
	}
}

// holds notes that the cause of a block is gone, and reports whether the block stands for a while yet.
func (r relapses) holds(block fsm.Block, now time.Time) bool {
	key := blockKey{block.Host, block.Reason}
	was := r[key]
	switch {
	case !was.back && plan.MayRelapse(block):
		r[key] = relapse{gone: now}
	case was.back && was.gone.IsZero():
		r[key] = relapse{gone: now, back: true}
	case was.back && now.Sub(was.gone) >= relapseTime:
		r[key] = relapse{gone: now}
	}
	return r[key].back
}

// forget drops the blocks that have stayed lifted.
func (r relapses) forget(now time.Time) {
	maps.DeleteFunc(r, func(_ blockKey, was relapse) bool { return !was.back && now.Sub(was.gone) >= relapseTime })
}

// due returns when the next of the blocks that are held is to be lifted, or zero.
func (r relapses) due(now time.Time) (first time.Time) {
	for _, was := range r {
		if was.back && now.Sub(was.gone) < relapseTime {
			first = plan.Earliest(first, was.gone.Add(relapseTime))
		}
	}
	return first
}

// retellings holds the messages that the blocks which stand have had.
type retellings map[fsm.Block]bool

// repeats notes a message, and reports whether it only takes turns with the one that stands.
func (r retellings) repeats(s *fsm.State, block fsm.Block) bool {
	if !plan.OneOfSeveral(block) {
		return false
	}
	known := r[block]
	r[block] = true
	return known && slices.ContainsFunc(s.Blocks, block.Same)
}
