package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// job is an order on its way to being done.
type job struct {
	*World
	reconciler.Order
	// subject is the host that the action is about, and runner the one that its commands run on.
	subject, runner reconciler.Target
	layout          etcd.Layout
}

// Do carries out an action.
func (w *World) Do(ctx context.Context, order reconciler.Order) (fsm.Yield, error) {
	j := job{World: w, Order: order, subject: order.Targets[order.Host], runner: order.Targets[order.Runner()]}
	j.layout = layoutOf(j.runner)
	switch order.Verb {
	case fsm.CreateCA:
		authority, err := j.createCA(ctx)
		return fsm.Yield{Authority: authority}, err
	case fsm.CreateKeys:
		keys, err := j.createKeys(ctx)
		return fsm.Yield{Authority: keys}, err
	case fsm.Evict:
		return j.evict(ctx)
	case fsm.RunTask, fsm.CheckTask, fsm.SkipTask:
		outcome, err := j.doTask(ctx)
		return fsm.Yield{Task: outcome}, err
	case fsm.TakeClaim:
		return fsm.Yield{}, j.claim(ctx)
	case fsm.FinishRun, fsm.FinishAdoption, fsm.TakeDefaults:
		// It is all in the log.
		return fsm.Yield{}, nil
	case fsm.ApplyAddon, fsm.PruneAddon:
		return fsm.Yield{}, j.doAddon(ctx)
	case fsm.Alias:
		return fsm.Yield{}, j.run(ctx, host.SetAliases(render.AliasLines(j.Spec.HostAliases)))
	case fsm.Fetch:
		programs, err := j.fetch(ctx)
		return fsm.Yield{Programs: programs}, err
	case fsm.Backup:
		return j.backUp(ctx)
	case fsm.AppointCA, fsm.HandOverCA, fsm.RetireCA, fsm.ReplaceCA:
		authority, err := j.rotate(ctx)
		return fsm.Yield{Authority: authority}, err
	case fsm.BindAdmins:
		return fsm.Yield{}, j.withAPI(ctx, func(ctx context.Context, client *kubernetes.Client) error { return client.BindAdmins(ctx, j.Group) })
	case fsm.ConfirmCA:
		return fsm.Yield{}, j.confirmRotation(ctx)
	case fsm.PrepareRestore, fsm.CommitRestore, fsm.Restore, fsm.FinishRestore, fsm.Sweep:
		return fsm.Yield{}, j.restore(ctx)
	default:
		if order.Verb.OfNode() {
			return fsm.Yield{}, j.doOnNode(ctx)
		}
		return fsm.Yield{}, j.do(ctx)
	}
}

func (j job) do(ctx context.Context) error {
	switch member := uint64(j.Member); j.Verb {
	case fsm.IssueCerts:
		files, err := j.certificates(ctx)
		if err != nil {
			return err
		}
		return j.run(ctx, j.layout.Certify(files))
	case fsm.Install:
		files, err := j.parts(ctx)
		if err != nil {
			return err
		}
		return j.runSlowly(ctx, j.layout.Install(files))
	case fsm.Found:
		return j.run(ctx, j.layout.FirstStart(j.Founding.Token, render.FoundingTicket(*j.Founding)))
	case fsm.AddLearner:
		return j.runGated(ctx, j.layout.AddLearner(j.Host.Name, j.Host.PeerURL()))
	case fsm.Join:
		return j.join(ctx)
	case fsm.Promote:
		return j.runGated(ctx, j.layout.Promote(member))
	case fsm.Start:
		return j.run(ctx, j.layout.Start())
	case fsm.Restart:
		return j.restart(ctx)
	case fsm.Snapshot:
		label := "before-removing-" + j.Member.String()
		if j.Restoration != nil {
			label = "before-restore"
		} else if member == 0 {
			label = "before-" + j.Release.Version.String()
		}
		return j.runSlowly(ctx, j.layout.Snapshot(label))
	case fsm.Remove:
		return j.runGated(ctx, j.layout.Remove(member))
	case fsm.SetAside:
		return j.runGated(ctx, j.layout.SetAside())
	case fsm.Clean:
		return j.run(ctx, j.layout.Clean())
	case fsm.Drain:
		return j.passGate(ctx)
	case fsm.Reboot:
		if err := j.passNodeGate(ctx); err != nil {
			return err
		}
		return j.runGated(ctx, host.Reboot(j.subject.Boot))
	case fsm.Schedule:
		return j.run(ctx, j.layout.Schedule(hostFiles(render.BackupTimer(j.Spec.Etcd, j.KeepAll)), placePaths(render.BackupPlaces)))
	case fsm.Defragment:
		return j.runGated(ctx, j.layout.Defragment())
	case fsm.Compact:
		return j.compact(ctx)
	case fsm.Disarm:
		return j.run(ctx, j.layout.Disarm())
	default:
		return fmt.Errorf("there is no action %q", j.Verb)
	}
}

func (j job) claim(ctx context.Context) error {
	err, found := j.run(ctx, host.Reclaim()), j.subject.Unclaimed
	if err == nil && found.Member == fsm.ByOther {
		err = j.run(ctx, etcd.Adopt())
	}
	if err == nil && found.Node == fsm.ByOther {
		err = j.run(ctx, kubernetes.Adopt())
	}
	return err
}

// join ends by making sure that the voters can reach the learner. One that they
// cannot would wait for its first snapshot for ever, and say nothing.
func (j job) join(ctx context.Context) error {
	ticket := render.JoiningTicket(j.Host, j.Member, j.Membership.Peers)
	if err := j.runGated(ctx, j.layout.FirstStart(j.Member.String(), ticket)); err != nil {
		return err
	}
	var group errgroup.Group
	for _, voter := range j.Gate.OtherVoters {
		group.Go(func() error {
			if err := j.checkPeerPort(ctx, j.Targets[voter], j.subject); errors.As(err, new(*reconciler.Fault)) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

// restart sends the files first, so that the gate is checked as late as it can be.
func (j job) restart(ctx context.Context) error {
	files, err := j.parts(ctx)
	if err != nil {
		return err
	}
	prepare, restart := j.layout.Restart(files)
	if len(files) > 0 {
		if err := j.runSlowly(ctx, prepare); err != nil {
			return err
		}
	}
	return j.runGated(ctx, restart)
}

func (j job) runGated(ctx context.Context, script host.Script) error {
	if err := j.passGate(ctx); err != nil {
		return err
	}
	return j.run(ctx, script)
}

// run runs the script that gives the action its effect.
func (j job) run(ctx context.Context, script host.Script) error {
	return j.runWithin(ctx, j.Verb.Linger(), script)
}

// runSlowly runs a script that moves much data, and can disturb nothing however late it ends.
func (j job) runSlowly(ctx context.Context, script host.Script) error {
	return j.runWithin(ctx, j.Verb.Timeout(), script)
}

func (j job) runWithin(ctx context.Context, limit time.Duration, script host.Script) error {
	link, release := j.links.acquire(j.Mandate, j.runner)
	defer release()
	if err := host.Act(ctx, link, j.warrant(j.Mandate, j.runner, limit), script, j.Progress); err != nil {
		return faultOf(err)
	}
	return nil
}

func (w *World) warrant(mandate reconciler.Mandate, target reconciler.Target, limit time.Duration) host.Warrant {
	claim := mandate.Claim
	return host.Warrant{
		Claim:     host.Claim{Cluster: claim.Cluster, Log: claim.Log, Fence: uint64(claim.Fence), Holder: claim.Holder},
		Inherited: mandate.Inherited, MachineID: target.MachineID, Expires: w.hostNow(target.ID).Add(limit),
	}
}

func faultOf(err error) *reconciler.Fault {
	if failure, ok := errors.AsType[*ssh.Error](err); ok {
		return &reconciler.Fault{Err: err, Unsettled: failure.Sent}
	}
	failure, ok := errors.AsType[*host.ScriptError](err)
	if !ok {
		return &reconciler.Fault{Err: err, Unsettled: true}
	}
	fault := &reconciler.Fault{Err: err, Output: failure.Output}
	words := etcd.LastWords(failure.Output)
	if words != "" {
		fault.Err = fmt.Errorf("%w: %s", err, words)
	}
	if etcd.RefusedFlags(err) {
		fault.Err = fmt.Errorf("etcd refuses its flags: %s", cmp.Or(words, err.Error()))
		fault.Fix = "correct etcd.args in the file"
	}
	if kubernetes.RefusedSettings(err) {
		fault.Err, fault.Fix = fmt.Errorf("kubeadm refuses the settings: %w", err), "correct the kubernetes section of the file"
	}
	return fault
}
