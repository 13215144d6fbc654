package fsm

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
)

// ActionStarted is the intent that is durable before a host is touched.
type ActionStarted struct{ Action }

func (f *ActionStarted) about() (events.Type, HostID) { return events.ActionStarted, f.Host }

func (f *ActionStarted) apply(s *State, now time.Time) error {
	if f.Via != (HostID{}) && s.Host(f.Via) == nil {
		return noSuchHost(f.Via)
	}
	defer s.noteRollStep(f.Action, now)
	s.Open = append(s.Open, OpenAction{f.Action, s.Sequence, now})
	s.lastAction = s.Sequence
	for _, h := range s.involved(f.Action) {
		h.Busy++
	}
	if runner := s.Host(f.Runner()); runner != nil {
		if f.Verb.OfMember() {
			runner.touchMember(s.Spec().Etcd.DataDir)
		}
		// Every other action of a node needs the claim that this one takes, or only talks to the API.
		runner.Node.Touched = runner.Node.Touched || f.Verb == CertifyNode
		runner.changed, s.fences[runner.MachineID] = s.Sequence, s.Sequence
	}
	if (f.Verb == CreateCA || f.Verb == CreateKeys) && s.Unbuilt() {
		s.Born = now
	}
	if f.Verb.TakesDown() {
		s.Born = time.Time{}
	}
	s.takeUp(f.Defaults)
	if f.Founding != nil {
		s.Etcd.Founding, s.Etcd.Lineage = f.Founding, f.Founding.Token
	}
	if len(f.First) > 0 {
		s.Host(f.Host).standing(machineOf(f.Verb)).Trial = &Trial{Proves: f.First}
	}
	switch h := s.Host(f.Host); f.Verb {
	case Restart, Defragment:
		h.Member.Disrupted = true
	case Remove:
		h.Member.removing = true
	case Reboot:
		h.beginReboot(now)
	case RunTask, CheckTask, SkipTask:
		return s.taskStarted(f.Action, now)
	case ApplyAddon, PruneAddon:
		s.addonStarted(f.Action)
	case Backup:
		s.beginBackup(f.Action)
	case CommitRestore:
		s.commitRestore()
	case Found, Join, Restore:
		// The volume may be unmounted before an observation has seen the data on it.
		h.Member.Filesystem = h.Observation.Filesystem
	default:
		s.nodeActionStarted(f.Action, now)
	}
	return nil
}

func (s *State) involved(action Action) []*Host {
	var hosts []*Host
	for _, id := range []HostID{action.Host, action.Via} {
		if h := s.Host(id); h != nil {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// Outcome is what the two ends of an action have in common.
type Outcome struct {
	Verb    Verb            `json:"action"`
	Host    HostID          `json:"host,omitzero"`
	Started events.Sequence `json:"started"`
	Seconds float64         `json:"seconds"`
}

// Outcome returns the outcome of the action if it ends now.
func (a OpenAction) Outcome(now time.Time) Outcome {
	return Outcome{a.Verb, a.Host, a.Sequence, now.Sub(a.Since).Round(time.Millisecond).Seconds()}
}

// close ends an open action. Whatever its outcome, only an observation can tell what it did.
func (s *State) close(started events.Sequence, now time.Time) (OpenAction, error) {
	i := slices.IndexFunc(s.Open, func(open OpenAction) bool { return open.Sequence == started })
	if i < 0 {
		return OpenAction{}, fmt.Errorf("action %d is not open", started)
	}
	action := s.Open[i]
	s.Open = slices.Delete(s.Open, i, i+1)
	for _, h := range s.involved(action.Action) {
		h.Busy--
	}
	if h := s.Host(action.Host); h != nil && !action.Verb.OfNode() && action.Task == nil {
		h.Acted = now
	}
	s.noteRollStepEnded(action.Action, now)
	if action.Task != nil && action.Task.Gated {
		s.Host(action.Host).endGatedTask(now)
	}
	if h := s.Host(action.Host); len(action.First)+len(action.Services) > 0 && h.standing(machineOf(action.Verb)).Trial != nil {
		// An observation while the action was open may have found the old process healthy.
		h.standing(machineOf(action.Verb)).Trial.Since = time.Time{}
	}
	if runner := s.Host(action.Runner()); runner != nil {
		s.outdate(append(s.Twins(runner), runner)...)
		s.lastEnds[runner.MachineID] = s.Sequence
	}
	if action.Verb.changesMembership() {
		s.Etcd.Stale, s.Etcd.changed = true, s.Sequence
	}
	if action.Verb == Disarm {
		s.outdateMembers()
	}
	if action.Verb == Sweep {
		// It may have deleted the Node of any of them.
		s.outdate(Where(s.Hosts, func(h *Host) bool { return h.Node.Listed })...)
	}
	if action.Verb.changesSystem() || action.Addon != nil {
		s.doubtSystem()
	}
	return action, nil
}

// ActionSucceeded ends an action that did what it was meant to.
type ActionSucceeded struct {
	Outcome
	Yield
}

func (f *ActionSucceeded) about() (events.Type, HostID) { return events.ActionSucceeded, f.Host }

func (f *ActionSucceeded) apply(s *State, now time.Time) error {
	action, err := s.close(f.Started, now)
	if err != nil {
		return err
	}
	s.countTry(action, now, nil)
	switch h := s.Host(action.Host); action.Verb {
	case CreateCA:
		s.Etcd.Authority = f.Authority
	case Fetch:
		action.Release.Project = cmp.Or(action.Release.Project, ProjectEtcd)
		s.Releases[action.Release] = f.Programs
	case Snapshot:
		switch record := (SnapshotRecord{action.Member, action.Release.Version, now}); {
		case record.Member != 0:
			s.Etcd.BeforeRemoval = record
		case record.Version.Major != 0:
			s.Etcd.BeforeUpgrade = record
		case s.Restore != nil:
			s.Restore.Saved = true
		}
	case Defragment:
		h.Member.Defragmented = now
	case SetAside:
		if action.Damaged {
			h.Member.Rebuilt = append(h.Member.Rebuilt, now)
		}
	case Compact:
		s.noteCompaction(action.Action, now)
	case Reboot:
		if h.Reboot != nil {
			h.Reboot.Sent = true
		}
	case Backup:
		s.noteBackup(action, f.Yield)
	case RunTask, CheckTask, SkipTask:
		s.taskSucceeded(action, f.Task, now)
	case CheckReboot:
		s.noteRebootCheck(action, f.RebootFor)
	case FinishRun:
		s.finishRun(action)
	case ApplyAddon, PruneAddon:
		s.addonSucceeded(action, now)
	case Recover:
		s.finishRecovery(action, f.Recovery)
	case FinishRestore:
		s.finishRestore(action)
	case TakeClaim:
		h.Unclaimed, h.Node.Pinning = nil, PinningOf(s.Spec().Kubernetes, h.Config)
	case FinishAdoption:
		s.finishAdoption(action)
	case BindAdmins:
		if action.Group == s.AdminGroup() {
			s.Kubernetes.Admins = Admins{action.Group, true}
		}
	case Sweep:
		s.Kubernetes.Unswept = s.Kubernetes.Unswept && action.Sequence < s.Kubernetes.restored
	case AppointCA, HandOverCA, RetireCA, ReplaceCA, ConfirmCA:
		s.stepRotation(action, f.Authority)
	case AppointKey, HandOverKey, RewriteSecrets, RenewTokens, RetireKey, ReplaceKey, ConfirmKey:
		s.stepKeyRotation(action, f.Yield, now)
	case Drain:
		if h.Maintenance == Draining {
			h.Maintenance = Drained
		}
	case Clean:
		h.Member.Touched = false
		h.noteCleaned()
	default:
		s.noteTokens(action, now)
		s.nodeActionSucceeded(action.Action, f.Yield, now)
	}
	return nil
}

// ActionFailed ends an action that may have done some, all or none of its work.
type ActionFailed struct {
	Outcome
	Error string `json:"error"`
	// Output is the end of what the host printed.
	Output string `json:"output,omitempty"`
	// Fix is set where the cause is known, and will not pass by itself.
	Fix string `json:"fix,omitempty"`
	// Task is set if a task ran to its end, and failed.
	Task *events.Task `json:"task,omitempty"`
	// Refused says that the live gate has kept a task from beginning, which is not held against the task.
	Refused bool `json:"refused,omitempty"`
	// Interrupted says that the daemon stopped, which is not held against the action.
	Interrupted bool `json:"interrupted,omitempty"`
}

func (f *ActionFailed) about() (events.Type, HostID) { return events.ActionFailed, f.Host }

func (f *ActionFailed) apply(s *State, now time.Time) error {
	action, err := s.close(f.Started, now)
	if err != nil {
		return err
	}
	if !f.Interrupted && action.Sequence > s.attemptsReset {
		s.countTry(action, now, f)
	}
	if len(action.First) > 0 {
		if trial := s.Host(action.Host).standing(machineOf(action.Verb)).Trial; trial != nil {
			// The host may run the new files, or the old.
			trial.Proves = nil
		}
	}
	if action.Verb == Disarm && f.Interrupted {
		// It may have worked, and clients may have filled the database again since.
		s.Etcd.Compacted = time.Time{}
	}
	if action.Verb == Backup && !f.Interrupted {
		s.news = append(s.news, &backupFailed{events.Backup{Error: f.Error}})
	}
	if action.Addon != nil {
		s.addonFailed(action, f)
	}
	if action.Task != nil {
		s.taskFailed(action, f, now)
	}
	if action.Verb.takesClaim() || action.Task != nil && action.Task.Claims != "" && f.Task == nil {
		s.lateClaims[s.Host(action.Host).MachineID] = now.Add(action.Linger())
	}
	return nil
}
