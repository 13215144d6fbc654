package fsm

import (
	"slices"
	"time"

	"github.com/reckon/reckon/events"
)

// EtcdService stands for a member, where a roll is told apart by the services that it restarts.
const EtcdService Service = "etcd"

// Trial is the time in which the first host of a roll must stay healthy.
type Trial struct {
	// Proves are the services that may roll on to the other hosts once it has.
	Proves []Service
	// Since is from when it has been healthy without a break, or zero.
	Since time.Time
}

var machineKinds = []events.Kind{events.KindMember, events.KindNode}

func machineOf(verb Verb) events.Kind {
	if verb.OfNode() {
		return events.KindNode
	}
	return events.KindMember
}

// Trials returns the kinds of the host's machines that are on trial.
func (h *Host) Trials() []events.Kind {
	if h.Member.Trial == nil && h.Node.Trial == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(machineKinds), func(machine events.Kind) bool { return h.standing(machine).Trial == nil })
}

// TrialEnds returns when a machine's trial ends if it stays healthy, or zero if it is not healthy now.
func (s *State) TrialEnds(h *Host, machine events.Kind) time.Time {
	if since := h.standing(machine).Trial.Since; !since.IsZero() {
		return since.Add(s.Spec().Policy.SettleTime())
	}
	return time.Time{}
}

// noteTrials starts the clock of a machine that is healthy, and resets that of one that is not.
func (s *State) noteTrials(h *Host, now time.Time) {
	for _, machine := range h.Trials() {
		healthy := s.MemberHealthy(h)
		if machine == events.KindNode {
			healthy = s.nodeWorks(h)
		}
		switch trial := h.standing(machine).Trial; {
		case !healthy:
			trial.Since = time.Time{}
		case trial.Since.IsZero():
			trial.Since = now
		}
	}
}

// endTrials comes after a look, since time alone shows nothing. It goes by when that began.
func (d *Draft) endTrials(h *Host, began time.Time) {
	for _, machine := range h.Trials() {
		if ends := d.TrialEnds(h, machine); !ends.IsZero() && !began.Before(ends) && h.Busy == 0 {
			d.Record(&HostSettled{h.ID, machine})
		}
	}
}

// forgetProofs is for when hosts are to run something new. A trial under way goes on, and proves nothing of that.
func (s *State) forgetProofs() {
	s.Proved = nil
	for _, h := range s.Hosts {
		for _, machine := range h.Trials() {
			h.standing(machine).Trial.Proves = nil
		}
	}
}

// HostSettled says that the first host of a roll has stayed healthy for policy.settle.
type HostSettled struct {
	Host    HostID      `json:"host"`
	Machine events.Kind `json:"machine"`
}

func (f *HostSettled) about() (events.Type, HostID) { return events.HostSettled, f.Host }

func (f *HostSettled) apply(s *State, _ time.Time) error {
	h := s.Host(f.Host)
	if standing := h.standing(f.Machine); standing.Trial != nil {
		s.Proved, standing.Trial = append(s.Proved, standing.Trial.Proves...), nil
	}
	s.noteMember(h)
	if f.Machine == events.KindNode {
		h.noteProven()
	}
	return nil
}
