package live

import (
	"context"
	"fmt"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// job is an action that is being carried out.
type job struct {
	*World
	reconciler.Order
	// subject is the host that the action is about, and runner the one that its commands run on.
	subject, runner reconciler.Target
	layout          etcd.Layout
	// yield is for what the executor produces besides its effect on a host. It is logged only on success.
	yield *fsm.Yield
}

// Do carries out an action.
func (w *World) Do(ctx context.Context, order reconciler.Order) (fsm.Yield, error) {
	execute, known := executors[order.Verb]
	if !known {
		return fsm.Yield{}, fmt.Errorf("there is no action %q", order.Verb)
	}
	runner := order.Targets[order.Runner()]
	j := job{World: w, Order: order, subject: order.Targets[order.Host], runner: runner, layout: layoutOf(runner), yield: new(fsm.Yield)}
	w.members.noteAction()
	defer w.members.noteAction()
	err := execute(j, ctx)
	return *j.yield, err
}

// executor carries out one verb. It must be idempotent, and check the gate before it disturbs anything, as [job.run] does.
type executor func(job, context.Context) error

// executors has a row for every verb.
var executors = map[fsm.Verb]executor{
	fsm.CreateCA:       job.createCA,
	fsm.CreateKeys:     job.createKeys,
	fsm.Fetch:          job.fetch,
	fsm.Alias:          script(func(j job) host.Script { return host.SetAliases(render.AliasLines(j.Spec.HostAliases)) }),
	fsm.OpenFirewall:   script(func(j job) host.Script { return host.OpenFirewall(hostFiles(j.Firewall)) }),
	fsm.Drain:          job.drain,
	fsm.Reboot:         script(func(j job) host.Script { return host.Reboot(j.subject.Boot) }),
	fsm.CheckReboot:    job.checkReboot,
	fsm.Backup:         job.backUp,
	fsm.CommitRestore:  onlyLogged,
	fsm.FinishRestore:  job.finishRestore,
	fsm.Recover:        job.recoverData,
	fsm.Sweep:          request(job.sweep),
	fsm.BindAdmins:     request(job.bindAdmins),
	fsm.TakeClaim:      job.claim,
	fsm.Release:        script(func(job) host.Script { return host.Release() }),
	fsm.TakeDefaults:   onlyLogged,
	fsm.FinishAdoption: onlyLogged,

	fsm.BindKubeletClient: request(job.bindKubeletClient),

	fsm.AppointCA:  rotation((*pki.Authority).Appoint),
	fsm.HandOverCA: rotation(handOver),
	fsm.RetireCA:   rotation(retire),
	fsm.ReplaceCA:  rotation((*pki.Authority).Replace),
	fsm.ConfirmCA:  job.confirmRotation,

	fsm.AppointKey:     job.stepKey,
	fsm.HandOverKey:    job.stepKey,
	fsm.RewriteSecrets: job.rewriteSecrets,
	fsm.RenewTokens:    onlyLogged,
	fsm.CheckTokens:    job.checkTokens,
	fsm.RetireKey:      job.retireKey,
	fsm.ReplaceKey:     job.stepKey,
	fsm.ConfirmKey:     job.confirmKey,

	fsm.RunTask:    job.doTask,
	fsm.CheckTask:  job.doTask,
	fsm.SkipTask:   job.doTask,
	fsm.FinishRun:  onlyLogged,
	fsm.ApplyAddon: job.doAddon,
	fsm.PruneAddon: job.doAddon,

	fsm.IssueCerts: job.certify,
	fsm.Install:    job.install,
	fsm.Found: script(func(j job) host.Script {
		return j.layout.FirstStart(j.Founding.Token, render.FoundingTicket(*j.Founding))
	}),
	fsm.AddLearner:     script(func(j job) host.Script { return j.layout.AddLearner(j.Host.Name, j.Host.PeerURL()) }),
	fsm.Join:           job.join,
	fsm.Promote:        script(func(j job) host.Script { return j.layout.Promote(uint64(j.Member)) }),
	fsm.Start:          script(func(j job) host.Script { return j.layout.Start() }),
	fsm.Restart:        job.restart,
	fsm.Snapshot:       job.snapshot,
	fsm.Remove:         script(func(j job) host.Script { return j.layout.Remove(uint64(j.Member)) }),
	fsm.SetAside:       script(func(j job) host.Script { return j.layout.SetAside() }),
	fsm.Clean:          script(func(j job) host.Script { return j.layout.Clean() }),
	fsm.Schedule:       job.schedule,
	fsm.PrepareRestore: job.prepareRestore,
	fsm.Restore:        script(func(j job) host.Script { return j.layout.Restore(j.Restoration.Founding.Token) }),
	fsm.Defragment:     script(func(j job) host.Script { return j.layout.Defragment() }),
	fsm.Compact:        job.compact,
	fsm.Disarm:         script(func(j job) host.Script { return j.layout.Disarm() }),

	fsm.CertifyNode:  job.certifyNode,
	fsm.InstallNode:  job.changeNode,
	fsm.Pull:         job.pull,
	fsm.JoinNode:     job.changeNode,
	fsm.StartNode:    job.changeNode,
	fsm.RestartNode:  job.changeNode,
	fsm.Route:        job.changeNode,
	fsm.FloatAddress: job.floatAddress,
	fsm.Label:        request(job.register),
	fsm.Configure:    job.configure,
	fsm.Evict:        request(job.evict),
	fsm.Uncordon:     request(job.uncordon),
	fsm.Halt:         script(func(j job) host.Script { return nodeLayout.Halt(fsm.Strings(j.Duplicates)) }),
	fsm.Demote:       job.demote,
	fsm.DeleteNode:   job.deleteNode,
	fsm.CleanNode:    script(func(j job) host.Script { return nodeLayout.Clean(j.etcdFolders()) }),

	fsm.InstallPackages: script(func(j job) host.Script { return host.InstallPackages(string(j.Packages.Manager), j.Packages.Names) }),
	fsm.PullPolicyAgent: job.pullPolicyAgent,
	fsm.StopPolicyAgent: script(func(job) host.Script { return nodeLayout.StopPolicyAgent() }),
}

// script is for an action that is one script on its host.
func script(of func(job) host.Script) executor {
	return func(j job, ctx context.Context) error { return j.run(ctx, of(j)) }
}

// request is for an action that only talks to the API of Kubernetes.
func request(send func(job, context.Context, *kubernetes.Client) error) executor {
	return func(j job, ctx context.Context) error {
		if err := j.checkGate(ctx); err != nil {
			return err
		}
		return j.withAPI(ctx, func(ctx context.Context, client *kubernetes.Client) error { return send(j, ctx, client) })
	}
}

// onlyLogged is for an action whose whole effect is that it is in the log.
func onlyLogged(job, context.Context) error { return nil }

func (j job) claim(ctx context.Context) error {
	err, found := j.run(ctx, host.Reclaim()), j.subject.Unclaimed
	claim := func(maker fsm.Maker, purpose host.Purpose, adopt host.Script) {
		switch {
		case err != nil:
		case maker == fsm.ByOther:
			err = j.run(ctx, adopt)
		case maker == fsm.ByReckon && found.MachineID != "":
			// A host that was out of reach may have been wiped, and keeps only the claims that it has.
			err = j.run(ctx, host.ClaimAgain(purpose))
		}
	}
	claim(found.Member, host.ForMember, etcd.Adopt())
	claim(found.Node, host.ForNode, kubernetes.Adopt())
	return err
}

func (j job) checkReboot(ctx context.Context) (err error) {
	if j.yield.RebootFor = "the run reboots every host"; j.Always {
		return nil
	}
	remote, release := j.connections.acquire(j.ClusterContext, j.subject)
	defer release()
	j.yield.RebootFor, err = host.NeedsReboot(ctx, remote)
	return err
}
