package fsm

import "time"

// MostRepairs is how often in a row a task is run again for a check that soon fails again.
const MostRepairs = 4

// Repairs sums up the latest such runs of a task on a host, each within [StabilityWindow] of the one before.
type Repairs struct {
	Count int
	Last  time.Time
	// Futile says that the check has failed again after the last that is allowed. Neither it nor the task then runs unasked.
	Futile bool
}

// Recent returns how many runs count against the next.
func (r Repairs) Recent(now time.Time) int {
	if now.Sub(r.Last) > StabilityWindow {
		return 0
	}
	return r.Count
}

func (p *TaskHistory) countRepair(task string, now time.Time) {
	p.Repairs = with(p.Repairs, task, Repairs{Count: p.Repairs[task].Recent(now) + 1, Last: now})
}

func (p *TaskHistory) noteRelapses(failedChecks []string, now time.Time) {
	for _, task := range failedChecks {
		if repairs := p.Repairs[task]; repairs.Recent(now) >= MostRepairs {
			repairs.Futile = true
			p.Repairs[task] = repairs
		}
	}
}

// GaveUpRepairs reports whether some task's have been found futile.
func (h *Host) GaveUpRepairs() bool {
	for _, repairs := range h.TaskHistory.Repairs {
		if repairs.Futile {
			return true
		}
	}
	return false
}

func (s *State) forgetRepairs() {
	for _, h := range s.Hosts {
		if h.GaveUpRepairs() {
			// The last observation left that check out.
			s.outdate(h)
		}
		h.TaskHistory.Repairs = nil
	}
}
