package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

var errPeerPort = &reconciler.Fault{Err: errors.New("a peer port cannot be reached"), Fix: "open it"}

// job is the daemon's side of an action: the live gate, and the commands that it sends.
type job struct {
	*sim
	reconciler.Order
	// from is the daemon that drives it.
	from *daemon
	task *task
	ctx  context.Context
	// subject is the machine that the action is about, and runner the one that its commands run on.
	subject, runner *machine
	// gated is when the job last began to make sure of live etcd.
	gated time.Time
	// observations and served are the run's told and the ledger's served as the action began.
	observations map[fsm.HostID]telling
	served       map[fsm.HostID]bool
	// answer ends the daemon's call. Only the first answer counts, and a command may outlive it.
	answer   func(fsm.Yield, error)
	answered bool
}

func (j *job) finish(yield fsm.Yield, err error) {
	if !j.answered {
		j.answered = true
		j.answer(yield, err)
	}
}

// hangUp ends the call without knowing what becomes of the command.
func (j *job) hangUp() {
	j.finish(fsm.Yield{}, &reconciler.Fault{Err: errors.New("the connection was lost"), Unsettled: true})
}

// orphaned reports whether the daemon has stopped driving the job.
func (j *job) orphaned() bool { return j.answered || j.from.frozen() || j.ctx.Err() != nil }

func (j *job) do() {
	j.gated = time.Now()
	j.after(j.Timeout()-time.Millisecond, j.hangUp)
	if j.Host == (fsm.HostID{}) {
		j.finish(j.actOnCluster())
		return
	}
	j.subject, j.runner = j.machineAt(j.Host.Address), j.machineAt(j.Runner().Address)
	j.observations, j.served = maps.Clone(j.told), maps.Clone(j.ledger.served)
	if j.Task != nil {
		outcome, err := j.doTask()
		j.finish(fsm.Yield{Task: outcome}, err)
		return
	}
	if j.Verb.OfNode() {
		j.finish(j.actOnNode())
		return
	}
	j.finish(fsm.Yield{}, j.act())
}

func (j *job) actOnCluster() (yield fsm.Yield, err error) {
	if j.task.sleep(j.latency()); j.Verb != fsm.CommitRestore && j.Verb != fsm.FinishRun && j.chance(j.weather.failedCommand) {
		return yield, errors.New("it failed by chance")
	}
	switch j.Verb {
	case fsm.CreateCA:
		name := fsm.Digest(fmt.Sprint("ca-", j.Claim.Fence))
		yield.Authority = etcdAuthority(name, name)
	case fsm.CreateKeys:
		name := fsm.Digest(fmt.Sprint("keys-", j.Claim.Fence))
		yield.Authority = kubeAuthority(name, name)
	case fsm.Fetch:
		yield.Programs = fsm.Digests{}
		for _, part := range j.Release.Project.Programs() {
			yield.Programs[part] = programOf(j.Release.Version)
		}
	case fsm.Backup:
		return j.backUp()
	case fsm.AppointCA, fsm.HandOverCA, fsm.RetireCA, fsm.ReplaceCA:
		yield.Authority = j.rotate()
	case fsm.ConfirmCA:
		err = j.confirmRotation()
	case fsm.CommitRestore, fsm.FinishRun, fsm.TakeDefaults:
		// These are all in the log.
	case fsm.ApplyAddon:
		err = j.withAPI(j.applyAddon)
	case fsm.PruneAddon:
		err = j.withAPI(j.pruneAddon)
	case fsm.FinishRestore:
		clear(j.copies)
	case fsm.BindAdmins:
		err = j.withAPI(j.bindAdmins)
	case fsm.Sweep:
		err = j.withAPI(j.sweep)
	default:
		panic("the model has no action " + j.Verb)
	}
	return yield, err
}

func (j *job) act() error {
	switch j.Verb {
	case fsm.IssueCerts:
		return j.run((*command).certify)
	case fsm.Install:
		return j.runSlowly((*command).install)
	case fsm.Found:
		return j.run((*command).found)
	case fsm.AddLearner:
		return j.runGated((*command).addLearner)
	case fsm.Join:
		return j.join()
	case fsm.Promote:
		return j.runGated((*command).promote)
	case fsm.Start:
		return j.run((*command).start)
	case fsm.Restart:
		if len(j.Files) > 0 {
			if err := j.runSlowly((*command).checkFlags); err != nil {
				return err
			}
		}
		return j.runGated((*command).restart)
	case fsm.Snapshot:
		return j.runSlowly((*command).snapshot)
	case fsm.Remove:
		return j.runGated((*command).remove)
	case fsm.SetAside:
		return j.runGated((*command).setAside)
	case fsm.Clean:
		return j.run((*command).clean)
	case fsm.Schedule:
		return j.run((*command).schedule)
	case fsm.PrepareRestore:
		return j.prepareRestore()
	case fsm.Restore:
		return j.run((*command).restore)
	case fsm.Defragment:
		return j.runGated((*command).defragment)
	case fsm.Compact:
		return j.runGated((*command).compact)
	case fsm.Disarm:
		return j.run((*command).disarm)
	case fsm.Reboot:
		return j.reboot()
	case fsm.Drain:
		err := j.passGate()
		if err == nil && !j.orphaned() && j.ledger.asked[j.Host] {
			j.checkDrain()
		}
		return err
	default:
		panic("the model has no action " + j.Verb)
	}
}

func (j *job) join() error {
	if err := j.runGated((*command).join); err != nil {
		return err
	}
	if j.subject.walled {
		return errPeerPort
	}
	return nil
}

func (j *job) runGated(script script) error {
	if err := j.passGate(); err != nil {
		return err
	}
	return j.run(script)
}

// passGate is the check against live etcd that comes just before an action's effect.
func (j *job) passGate() error {
	gate := j.Gate
	if gate == nil {
		return nil
	}
	j.gated = time.Now()
	j.task.sleep(j.latency())
	var serving []*member
	j.task.await(askTimeout, func() bool {
		serving = serving[:0]
		for _, id := range gate.OtherVoters {
			if m := j.listenerOf(id); m != nil && m.serves() {
				serving = append(serving, m)
			}
		}
		return len(serving) == len(gate.OtherVoters)
	})
	if slices.ContainsFunc(serving, j.contradictedBy) {
		return errContradicted
	}
	local := j.listenerOf(j.Host)
	near := func(m *member) bool { return m.home.side == j.subject.side && !m.home.walled }
	apart := func(m *member) bool { return !near(m) || j.subject.walled }
	switch {
	case len(serving) < gate.Need:
		if gate.Cold && len(serving) == 0 && (local == nil || !local.serves()) {
			return nil
		}
		return fmt.Errorf("it takes %d other voters, and just now %d answered", gate.Need, len(serving))
	case j.Verb == fsm.Join && !slices.ContainsFunc(serving, near), j.Verb == fsm.Promote && slices.ContainsFunc(serving, apart):
		return errPeerPort
	case j.Verb == fsm.Promote && (local == nil || local.id != j.Member || !local.inTouch()):
		return errors.New("the learner does not answer just now")
	case gate.Answers && len(serving) > 0 && local == nil:
		return errors.New("it does not say just now whether it leads")
	case gate.Transferee != (fsm.HostID{}) && len(serving) > 0 && local != nil && local.cluster.leader == local && !j.orphaned():
		transferee := j.Targets[gate.Transferee].Member
		j.lead(serving[max(0, slices.IndexFunc(serving, func(m *member) bool { return m.id == transferee }))])
	}
	return nil
}

var errContradicted = errors.New("the member list has changed since this was planned, or a member has gone back")

func (j *job) contradictedBy(m *member) bool {
	said := m.testimony(j.Sample)
	return said.Cluster != j.Membership.Cluster || !fsm.SameSeats(said.Peers, j.Membership.Peers) || said.Revision < j.Reached.Revision || said.Lacks
}

// listenerOf returns the member that the daemon reaches through a host's SSH, or nil.
func (j *job) listenerOf(id fsm.HostID) *member {
	m := j.machineAt(id.Address)
	if !m.reachable() || m.hostKey != j.Targets[id].HostKey {
		return nil
	}
	return m.listener(j.Authority)
}
