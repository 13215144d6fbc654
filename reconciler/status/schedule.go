package status

import (
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

// Window says where the cluster stands in policy.windows.
type Window struct {
	Open bool `json:"open"`
	// Changes is when it next closes or opens. It is zero if the windows leave no gap.
	Changes time.Time `json:"changes,omitzero"`
	// TimeZone is that of the first window, in which waits tell the time.
	TimeZone string `json:"timeZone"`
	// Overridden says that an operator has let the present work go on outside them.
	Overridden bool `json:"overridden,omitempty"`
}

func (r *Report) addSchedule(s *fsm.State, decision plan.Plan) {
	if s.Revision == nil || s.Phase != fsm.Kept {
		return
	}
	policy := s.Spec().Policy
	if r.Scheduled = decision.Scheduled(s); len(policy.Windows) > 0 && !decision.Made.IsZero() {
		r.Window = &Window{TimeZone: policy.Windows.Zone().String(), Overridden: s.Overridden}
		r.Window.Open, r.Window.Changes = policy.Windows.At(decision.Made)
	}
	for _, node := range s.Spec().Nodes {
		if policy.Canary.Has(node) {
			r.Canaries = append(r.Canaries, node.Name)
		}
	}
}

// Resumes returns when the first of the work that waits for the schedule may start, or the zero time if none does.
func (r Report) Resumes() (first time.Time) {
	for _, wait := range r.Waiting {
		first = plan.Earliest(first, wait.Until)
	}
	return first
}

// AwaitsCanaryApproval reports whether it is the block that follows the canaries.
func (b Block) AwaitsCanaryApproval() bool { return b.Reason == plan.CanaryHeld }

// OnSchedule returns a moment in the zone that the report's waits use, so that one time is not told in two ways.
func (r Report) OnSchedule(moment time.Time) time.Time {
	if r.Window != nil {
		if zone, err := time.LoadLocation(r.Window.TimeZone); err == nil {
			return moment.In(zone)
		}
	}
	return moment.UTC()
}
