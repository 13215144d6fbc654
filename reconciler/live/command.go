package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// run checks the gate, if the action has one, and then runs the script that gives the action its effect.
func (j job) run(ctx context.Context, script host.Script) error {
	if err := j.checkGate(ctx); err != nil {
		return err
	}
	return j.runWithin(ctx, j.Verb.Linger(), script)
}

// runSlowly runs a script that moves much data, and can disturb nothing however late it ends.
func (j job) runSlowly(ctx context.Context, script host.Script) error {
	return j.runWithin(ctx, j.Verb.Timeout(), script)
}

func (j job) runWithin(ctx context.Context, limit time.Duration, script host.Script) error {
	remote, release := j.connections.acquire(j.ClusterContext, j.runner)
	defer release()
	if j.Verb != fsm.AddLearner && j.Verb != fsm.Promote {
		// It may restart etcd, or change its certificates.
		defer j.members.drop(remote)
	}
	if err := j.act(ctx, remote, j.preconditions(j.ClusterContext, j.runner, limit), script); err != nil {
		return faultOf(err)
	}
	return nil
}

func (w *World) preconditions(clusterContext reconciler.ClusterContext, target reconciler.Target, limit time.Duration) host.Preconditions {
	claim := clusterContext.Claim
	return host.Preconditions{
		Claim:     host.Claim{Cluster: claim.Cluster, Log: claim.Log, Fence: uint64(claim.Fence), Holder: claim.Holder},
		Inherited: clusterContext.Inherited, MachineID: target.MachineID, Expires: w.hostNow(target.ID).Add(limit),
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
	switch failure.Exit {
	case etcd.ExitBadFlags:
		fault.Err, fault.Fix = fmt.Errorf("etcd refuses its flags: %s", cmp.Or(words, err.Error())), "correct etcd.args in the file"
	case kubernetes.ExitBadKubeletSettings:
		fault.Err, fault.Fix = fmt.Errorf("the kubelet refuses its new settings: %w", err), "correct kubernetes.kubelet, or the node's own kubelet, in the file"
	case kubernetes.ExitBadSettings:
		fault.Err, fault.Fix = fmt.Errorf("kubeadm refuses the settings: %w", err), "correct the kubernetes section of the file"
	}
	return fault
}
