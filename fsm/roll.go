package fsm

import (
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
)

// Roll names a kind of planned disruption that goes from host to host, and that windows and canaries govern.
type Roll string

// The rolls. That of nodes is of containerd, the kubelet and the balancer, and that of tasks is of the file's own.
const (
	EtcdRoll         Roll = "etcd"
	ControlPlaneRoll Roll = "control-plane"
	NodeRoll         Roll = "node"
	TaskRoll         Roll = "tasks"
	RebootRoll       Roll = "reboot"
	RunRoll          Roll = "run"
)

// Rolls holds how far each has come since the cluster last converged.
type Rolls map[Roll]RollRecord

// OnlyCanariesTried reports whether any has reached its canaries, and not been released to the other hosts.
func (r Rolls) OnlyCanariesTried() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r)), func(record RollRecord) bool { return !record.Tried.IsZero() && !record.Released })
}

// RollRecord is how far a roll has come.
type RollRecord struct {
	// Begun holds the hosts on which it has, and is to finish whatever the time.
	Begun map[HostID]bool
	// Tried is when a canary last had a step of it. Released says that the other hosts may follow, whatever becomes of the canaries from then on.
	Tried    time.Time
	Released bool
	// Revised says that the file has changed since, so a canary that is out of reach may be due again.
	Revised bool
	// Waived says that an operator has released them, and so they wait for no canary that has yet to have its turn.
	Waived bool
	// Urgent says that it changes a quota which is filling up, and so keeps to no schedule.
	Urgent bool
}

func (s *State) noteRollStep(action Action, now time.Time) {
	if action.Verb == Uncordon {
		delete(s.Rolls[NodeRoll].Begun, action.Host)
	}
	h := s.Host(action.Host)
	if h != nil && s.Revision != nil && h.Wanted && s.Spec().Policy.Canary.Has(h.Config) {
		s.noteCanaryRepair(h, action, now)
	}
	if run := s.Run; run != nil && action.Verb == RunTask && action.Task.Run == run.Sequence && run.Reboots[action.Host] != RebootPending {
		// A host that was reinstalled runs the tasks again, and may then need another reboot.
		delete(run.Reboots, action.Host)
	}
	if action.Roll == "" || h == nil {
		return
	}
	record := s.Rolls[action.Roll]
	if record.Begun == nil {
		record.Begun = map[HostID]bool{}
	}
	// A restart is one step, unless the node is drained for it.
	if action.Roll != NodeRoll || h.Node.Eviction != nil {
		record.Begun[h.ID] = true
	}
	if action.Canary {
		record.Tried, record.Released, record.Waived = now, false, false
	} else if action.Follows {
		record.Released, record.Revised = true, false
	}
	s.Rolls[action.Roll] = record
}

// noteCanaryRepair starts the canaries' time with a repair or a join that brings one new files or a new task, since no step of the roll is then left for it.
func (s *State) noteCanaryRepair(h *Host, action Action, now time.Time) {
	brings := func(services ...Service) bool {
		return action.Verb == StartNode && len(action.Files) > 0 && slices.ContainsFunc(action.Services, func(service Service) bool { return slices.Contains(services, service) })
	}
	joins := s.Born.IsZero() && action.Verb == JoinNode
	isNewTask := func(task config.Task) bool {
		return task.Name == action.Task.Name && task.Disrupts() && h.Receipt(task.Name).Content != action.Task.Content
	}
	for roll, brought := range map[Roll]bool{
		EtcdRoll:         action.Verb == Promote || action.Verb == Install && h.Member.Voter && !h.Running() && slices.ContainsFunc(action.Files, func(file ManagedFile) bool { return slices.Contains(Loaded, file) }),
		ControlPlaneRoll: joins && h.WantsControlPlane() || brings(ControlPlane...),
		NodeRoll:         joins || brings(Containerd, Kubelet, Balancer),
		TaskRoll:         s.Born.IsZero() && action.Verb == RunTask && action.Task.Run == 0 && slices.ContainsFunc(s.Spec().Tasks, isNewTask),
	} {
		if record := s.Rolls[roll]; brought && (!record.Released || record.Revised) {
			record.Tried, record.Released, record.Waived = now, false, false
			s.Rolls[roll] = record
		}
	}
}

// noteRollStepEnded starts the canaries' time anew, since only what follows their last step shows anything.
func (s *State) noteRollStepEnded(action Action, now time.Time) {
	if record, known := s.Rolls[action.Roll]; known && action.Canary {
		record.Tried = now
		s.Rolls[action.Roll] = record
	}
}

func (s *State) release(rolls []Roll) {
	for _, roll := range rolls {
		record := s.Rolls[roll]
		record.Released, record.Waived, record.Revised = true, true, false
		s.Rolls[roll] = record
	}
}

// noteRevisionInRolls ends what was granted to the last revision's work.
func (s *State) noteRevisionInRolls(previous *config.Cluster) {
	const quota = "quota-backend-bytes"
	filling := func(h *Host) bool { return s.Serving(h) && h.Observation.Answer.Size > HalfQuota }
	if record, known := s.Rolls[EtcdRoll]; previous != nil {
		was, is := previous.Etcd, s.Spec().Etcd
		// What has begun on a host is not the upgrade that comes after it.
		if was.Version != is.Version {
			clear(record.Begun)
		}
		if before, now := previous.Kubernetes, s.Spec().Kubernetes; before != nil && now != nil && before.Version.Minor != now.Version.Minor {
			clear(s.Rolls[ControlPlaneRoll].Begun)
		}
		stillDue := record.Urgent && was.Version == is.Version && maps.Equal(was.Args, is.Args)
		if record.Urgent = (stillDue || was.Args[quota] != is.Args[quota]) && slices.ContainsFunc(s.Hosts, filling); known || record.Urgent {
			s.Rolls[EtcdRoll] = record
		}
	}
	s.Overridden = false
	clear(s.Rolls[TaskRoll].Begun)
	for roll, record := range s.Rolls {
		if roll != RunRoll && roll != RebootRoll {
			record.Waived, record.Revised = false, true
		}
		s.Rolls[roll] = record
	}
}

func (s *State) overrideRequests() {
	for _, h := range s.Hosts {
		if h.Reboot != nil {
			h.Reboot.Now = true
		}
	}
	if s.Run != nil {
		s.Run.Now = true
	}
}
