package fsm

import (
	"cmp"
	"time"

	"github.com/reckon/reckon/events"
)

// RebootTime is how long a host may take to reboot. A large server spends minutes on testing its memory.
const RebootTime = 15 * time.Minute

// RebootRecord is how far a reboot has come.
type RebootRecord struct {
	// From is the boot that the host is to leave, and Since when it was told to. Both are empty until then.
	From  string
	Since time.Time
	// Sent says that it has taken the command.
	Sent bool
	// Now says that it need not wait for a window. Run is the run that has asked for it, if one has.
	Now bool
	Run events.Sequence
	// Asked says that an operator has asked for it, and so it outlasts that run.
	Asked bool
}

// Rebooting reports whether the host has been told to reboot, and is not yet back in health.
func (h *Host) Rebooting() bool { return h.Reboot != nil && !h.Reboot.Since.IsZero() }

// AwaitsBoot reports whether it has been told to, and has yet to be seen in a new boot.
// What it was last seen to serve may stop at any moment.
func (h *Host) AwaitsBoot() bool { return h.Rebooting() && h.Observation.Boot == h.Reboot.From }

func (h *Host) beginReboot(now time.Time) {
	asked := cmp.Or(h.Reboot, new(RebootRecord))
	h.Reboot = &RebootRecord{From: h.Observation.Boot, Since: now, Now: asked.Now, Run: asked.Run, Asked: asked.Asked}
	// One in maintenance counts as down already, and is not waited for.
	if h.Maintenance != Drained {
		h.disruptByReboot(now)
	}
}

func (h *Host) disruptByReboot(now time.Time) {
	h.Member.Disrupted = h.Member.Voter
	h.Node.Disrupted, h.Node.Restarted = h.Node.Started, now
}

func (h *Host) backFromReboot() bool {
	return h.Rebooting() && h.Known() && !h.AwaitsBoot() && !h.Member.Disrupted && !h.Node.Disrupted
}

// RebootRequested asks for a host to be drained and rebooted.
type RebootRequested struct {
	Host HostID          `json:"host"`
	By   string          `json:"by"`
	Now  bool            `json:"now,omitempty"`
	Run  events.Sequence `json:"run,omitempty"`
	Motive
}

func (f *RebootRequested) about() (events.Type, HostID) { return events.HostRebooting, f.Host }

func (f *RebootRequested) apply(s *State, _ time.Time) error {
	if h := s.Host(f.Host); !h.Rebooting() {
		was := cmp.Or(h.Reboot, new(RebootRecord))
		h.Reboot = &RebootRecord{Now: f.Now || was.Now, Run: max(f.Run, was.Run), Asked: was.Asked || f.Run == 0}
	}
	delete(s.Rolls[RebootRoll].Begun, f.Host)
	return nil
}

type hostRebooted struct {
	Host HostID `json:"host"`
}

func (f *hostRebooted) about() (events.Type, HostID) { return events.HostRebooted, f.Host }

func (f *hostRebooted) apply(s *State, _ time.Time) error {
	h := s.Host(f.Host)
	if run := s.Run; run != nil && run.Reboots[f.Host] == RebootPending {
		run.Reboots[f.Host] = Rebooted
	}
	h.Reboot, h.TaskHistory.Returned = nil, s.Sequence
	return nil
}
