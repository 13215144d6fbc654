package fsm

import (
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// RolledTask is a task on its way through the hosts that serve: for the file, or for a run.
type RolledTask struct {
	Name string
	Run  events.Sequence
}

// Rolled returns the roll that the order is a part of.
func (o *TaskOrder) Rolled() RolledTask { return RolledTask{o.Name, o.Run} }

// TaskProof is what a first host has shown of a task.
type TaskProof int

// The proofs.
const (
	Unproved TaskProof = iota
	// Brief says that the host was healthy when the task had ended, and stayed so.
	Brief
	// Lingering says that it was seen down after the task had ended, as by a reboot that the task had only set off.
	// Another host that looks healthy after the task may then be about to go down.
	Lingering
)

// taskProofKey tells hosts apart by what they run. What a task does to a worker says nothing of a member.
type taskProofKey struct {
	RolledTask
	member, controlPlane, node bool
}

func proofKey(task RolledTask, h *Host) taskProofKey {
	return taskProofKey{task, h.Member.Wanted, h.WantsControlPlane(), h.Node.Wanted}
}

// ProofOf returns what is known of a task on hosts like this one.
func (s *State) ProofOf(task RolledTask, h *Host) TaskProof { return s.taskProofs[proofKey(task, h)] }

// InHealth reports whether the host's member, if it has a vote, and its node, if that has started, were last seen healthy.
// etcd goes on serving when its data folder is emptied or mounted over, but would not start again.
func (s *State) InHealth(h *Host) bool {
	return h.Identified() && (!h.Member.Voter || s.MemberHealthy(h) && s.DataOn(h) == OwnData) && (!h.Node.Started || s.nodeWorks(h))
}

// Settling reports whether the host is healthy after a task, and has yet to show that it stays so. It counts as down meanwhile.
func (h *Host) Settling() bool {
	return h.TaskHistory.Trial != nil && !h.TaskHistory.Trial.Since.IsZero()
}

// Tries reports whether the host is on trial for the task.
func (h *Host) Tries(task RolledTask) bool {
	if h.TaskHistory.Trial == nil {
		return false
	}
	_, tries := h.TaskHistory.Trial.Tasks[task]
	return tries
}

// beginGatedTask does not hold against a task what was down before it.
func (s *State) beginGatedTask(h *Host, order *TaskOrder) {
	h.Member.Disrupted = h.Member.Disrupted || h.Member.Voter && s.MemberHealthy(h)
	h.Node.Disrupted = h.Node.Disrupted || h.Node.Started && s.nodeWorks(h)
	if order.Settles && h.TaskHistory.Trial == nil {
		h.TaskHistory.Trial = &Trial{Tasks: map[RolledTask]bool{}}
	}
	if trial := h.TaskHistory.Trial; trial != nil {
		if trial.Since, trial.Suspended = (time.Time{}), true; order.Settles {
			trial.Tasks[order.Rolled()] = false
		}
	}
}

// endGatedTask gives the host its time to recover from here.
func (h *Host) endGatedTask(now time.Time) {
	if h.Acted, h.TaskHistory.Disturbed = now, now; h.Node.Disrupted {
		h.Node.Restarted = now
	}
	if trial := h.TaskHistory.Trial; trial != nil {
		trial.Suspended = false
	}
}

// judgeTrial is for a task that is done, or never began. One that did not run proves nothing, and needs no trial.
func (p *TaskHistory) judgeTrial(order *TaskOrder, ran bool) {
	if !order.Settles || p.Trial == nil {
		return
	}
	if _, stands := p.Trial.Tasks[order.Rolled()]; ran {
		if stands {
			p.Trial.Tasks[order.Rolled()] = true
		}
	} else if delete(p.Trial.Tasks, order.Rolled()); len(p.Trial.Tasks) == 0 {
		p.Trial = nil
	}
}

func (s *State) proveTasks(h *Host) {
	trial := h.TaskHistory.Trial
	if trial == nil {
		return
	}
	proof := Brief
	if trial.Broken {
		proof = Lingering
	}
	for task, done := range trial.Tasks {
		if key := proofKey(task, h); done {
			s.taskProofs[key] = max(s.taskProofs[key], proof)
		}
	}
	h.TaskHistory.Trial = nil
}

// forgetTaskProofs also keeps the trials under way from proving those tasks.
func (s *State) forgetTaskProofs(void func(RolledTask) bool) {
	maps.DeleteFunc(s.taskProofs, func(key taskProofKey, _ TaskProof) bool { return void(key.RolledTask) })
	for _, h := range s.Hosts {
		if trial := h.TaskHistory.Trial; trial != nil {
			maps.DeleteFunc(trial.Tasks, func(task RolledTask, _ bool) bool { return void(task) })
		}
	}
}

// noteTaskEdits is for a revision that changes the tasks or their variables.
func (s *State) noteTaskEdits(previous, next *config.Cluster) {
	named := func(spec *config.Cluster, name string) []config.Task {
		return slices.DeleteFunc(slices.Clone(spec.Tasks), func(task config.Task) bool { return task.Name != name })
	}
	s.forgetTaskProofs(func(task RolledTask) bool {
		return !equal(previous.Vars, next.Vars) || !equal(named(previous, task.Name), named(next, task.Name))
	})
	// Also those that are leaving, which may have tasks to do first.
	for _, h := range s.Hosts {
		s.reconsiderTasks(h)
	}
}

// reconsiderTasks is for a host whose tasks may have changed.
func (s *State) reconsiderTasks(h *Host) {
	s.outdate(h)
	h.TaskHistory.Joining, h.TaskHistory.Needed, h.TaskHistory.Approved = false, nil, nil
}

// noteJoin is for a machine that has just joined. A host that serves already is not new for getting another role.
func (h *Host) noteJoin(machine events.Kind) {
	other := h.Member.State
	if machine == events.KindMember {
		other = h.Node.State
	}
	h.TaskHistory.Joining = h.TaskHistory.Joining || slices.Contains([]MachineState{Absent, Certs, Installed}, other)
}

// putToUse takes the cluster, and each host that has joined it, to have users from now on.
func (s *State) putToUse() {
	s.Born = time.Time{}
	for _, h := range s.Hosts {
		h.TaskHistory.Joining = false
	}
}
