package sim

import (
	"fmt"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/gate"
)

// model is what a verb does in the simulated world. It follows the verb's executor in reconciler/live.
type model func(*job) error

// models has a row for every verb.
var models = map[fsm.Verb]model{
	fsm.CreateCA:       (*job).createCA,
	fsm.CreateKeys:     (*job).createKeys,
	fsm.Fetch:          (*job).fetch,
	fsm.Alias:          neverPlanned,
	fsm.OpenFirewall:   neverPlanned,
	fsm.Drain:          (*job).drain,
	fsm.Reboot:         (*job).reboot,
	fsm.Backup:         (*job).backUp,
	fsm.CommitRestore:  noEffect,
	fsm.FinishRestore:  (*job).finishRestore,
	fsm.Sweep:          throughAPI((*job).sweep),
	fsm.BindAdmins:     throughAPI((*job).bindAdmins),
	fsm.CheckReboot:    (*job).askAboutReboot,
	fsm.Recover:        neverPlanned,
	fsm.TakeClaim:      neverPlanned,
	fsm.Release:        neverPlanned,
	fsm.TakeDefaults:   noEffect,
	fsm.FinishAdoption: neverPlanned,

	fsm.BindKubeletClient: throughAPI((*job).bindKubeletClient),

	fsm.AppointCA:  (*job).rotate,
	fsm.HandOverCA: (*job).rotate,
	fsm.RetireCA:   (*job).rotate,
	fsm.ReplaceCA:  (*job).rotate,
	fsm.ConfirmCA:  (*job).confirmRotation,

	fsm.AppointKey:     (*job).stepKey,
	fsm.HandOverKey:    (*job).stepKey,
	fsm.RewriteSecrets: throughAPI((*job).rewriteSecrets),
	fsm.RenewTokens:    noEffect,
	fsm.CheckTokens:    onHost((*command).checkTokens),
	fsm.RetireKey:      (*job).retireKey,
	fsm.ReplaceKey:     neverPlanned,
	fsm.ConfirmKey:     throughAPI((*job).rewriteSecrets),

	fsm.RunTask:    (*job).doTask,
	fsm.CheckTask:  (*job).doTask,
	fsm.SkipTask:   (*job).doTask,
	fsm.FinishRun:  noEffect,
	fsm.ApplyAddon: throughAPI((*job).applyAddon),
	fsm.PruneAddon: throughAPI((*job).pruneAddon),

	fsm.IssueCerts:     onHost((*command).certify),
	fsm.Install:        slowlyOnHost((*command).install),
	fsm.Found:          onHost((*command).found),
	fsm.AddLearner:     onHost((*command).addLearner),
	fsm.Join:           (*job).join,
	fsm.Promote:        onHost((*command).promote),
	fsm.Start:          onHost((*command).start),
	fsm.Restart:        (*job).restart,
	fsm.Snapshot:       slowlyOnHost((*command).snapshot),
	fsm.Remove:         onHost((*command).remove),
	fsm.SetAside:       onHost((*command).setAside),
	fsm.Clean:          onHost((*command).clean),
	fsm.Schedule:       onHost((*command).schedule),
	fsm.PrepareRestore: (*job).prepareRestore,
	fsm.Restore:        onHost((*command).restore),
	fsm.Defragment:     onHost((*command).defragment),
	fsm.Compact:        onHost((*command).compact),
	fsm.Disarm:         onHost((*command).disarm),

	fsm.CertifyNode:     onHost((*command).certifyNode),
	fsm.InstallNode:     (*job).changeNode,
	fsm.Pull:            slowlyOnHost((*command).pull),
	fsm.JoinNode:        (*job).changeNode,
	fsm.StartNode:       (*job).changeNode,
	fsm.RestartNode:     (*job).changeNode,
	fsm.Route:           (*job).changeNode,
	fsm.FloatAddress:    neverPlanned,
	fsm.InstallPackages: neverPlanned,
	fsm.Label:           throughAPI((*job).register),
	fsm.Configure:       throughAPI((*job).configure),
	fsm.Evict:           (*job).evict,
	fsm.Uncordon:        throughAPI((*job).uncordon),
	fsm.Halt:            onHost((*command).halt),
	fsm.Demote:          (*job).demote,
	fsm.DeleteNode:      (*job).deleteNode,
	fsm.CleanNode:       onHost((*command).cleanNode),

	// No simulated kernel can enforce NetworkPolicy.
	fsm.PullPolicyAgent: neverPlanned,
	fsm.StopPolicyAgent: neverPlanned,
}

func onHost(script script) model { return func(j *job) error { return j.run(script) } }

func slowlyOnHost(script script) model { return func(j *job) error { return j.runSlowly(script) } }

func throughAPI(use func(*job, *kube) error) model {
	return func(j *job) error {
		if err := j.checkGate(); err != nil {
			return err
		}
		return j.withAPI(func(k *kube) error { return use(j, k) })
	}
}

// noEffect is for a verb that changes nothing which the simulator models.
func noEffect(*job) error { return nil }

// neverPlanned is for a verb that no simulated file or request leads to. A run fails if one does.
func neverPlanned(j *job) error {
	j.violate(keepsRunning, "%s is planned after all: give it a model in e2e/sim/models.go", j.Verb)
	return nil
}

func (j *job) createCA() error {
	name := fsm.Digest(fmt.Sprint("ca-", j.Claim.Fence))
	j.yield.Authority = etcdAuthority(name, name)
	return nil
}

func (j *job) createKeys() error {
	name := fsm.Digest(fmt.Sprint("keys-", j.Claim.Fence))
	j.yield.Authority = kubeAuthority(name, name)
	return nil
}

func (j *job) fetch() error {
	j.yield.Programs = fsm.Digests{}
	for _, program := range j.Release.Project.Programs() {
		j.yield.Programs[program] = programOf(j.Release.Version)
	}
	return nil
}

func (j *job) drain() error {
	err := j.checkGate()
	if err == nil && !j.orphaned() && j.ledger.asked[j.Host] {
		j.checkDrain()
	}
	return err
}

func (j *job) join() error {
	if err := j.run((*command).join); err != nil {
		return err
	}
	return gate.CheckJoined(j.ctx, gateCluster{j}, j.Order)
}

func (j *job) restart() error {
	if len(j.Files) > 0 {
		if err := j.runSlowly((*command).checkFlags); err != nil {
			return err
		}
	}
	return j.run((*command).restart)
}
