package live

import (
	"context"
	"fmt"
	"time"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// rotationStep returns a CA as it is after one step of its replacement. The name is for a CA that the step makes.
type rotationStep func(ca *pki.Authority, name string, now time.Time) (*pki.Authority, error)

func handOver(ca *pki.Authority, _ string, _ time.Time) (*pki.Authority, error) { return ca.HandOver() }

func retire(ca *pki.Authority, _ string, _ time.Time) (*pki.Authority, error) {
	return ca.Retire(), nil
}

// rotation is for an action that seals the keys as they are after a step.
func rotation(step rotationStep) executor {
	return func(j job, ctx context.Context) (err error) {
		j.yield.Authority, err = j.rotate(ctx, step)
		return err
	}
}

func (j job) rotate(ctx context.Context, step rotationStep) (*fsm.Authority, error) {
	suffix := fmt.Sprintf(" CA %d of %s", uint64(j.Claim.Fence), j.Claim.Cluster)
	if j.CA == fsm.EtcdCA {
		ca, err := j.authority(ctx, j.Authority)
		if err == nil {
			ca, err = step(ca, "etcd"+suffix, time.Now())
		}
		if err != nil {
			return nil, err
		}
		return j.sealCA(ctx, ca)
	}
	before, err := j.keyring(ctx, j.Keys)
	if err != nil {
		return nil, err
	}
	after := *before
	if after.CA, err = step(before.CA, "Kubernetes"+suffix, time.Now()); err != nil {
		return nil, err
	}
	if after.frontProxy, err = step(before.frontProxy, "front proxy"+suffix, time.Now()); err != nil {
		return nil, err
	}
	return j.sealKeyring(ctx, &after)
}

// confirmRotation has every server take a certificate from the new CA, and then turn one from the old away.
func (j job) confirmRotation(ctx context.Context) error {
	old := j.ClusterContext
	old.Authority, old.Keys = j.OldCA, j.OldCA
	for _, id := range j.Through {
		if err := j.logIn(ctx, j.ClusterContext, j.Targets[id]); err != nil {
			return fmt.Errorf("%s does not take a certificate from the new CA: %w", id.Name, err)
		}
		if j.logIn(ctx, old, j.Targets[id]) == nil {
			return &reconciler.Fault{Err: fmt.Errorf("%s still takes certificates from the old CA", id.Name), Fix: "see whether a drop-in or a patch gives it another list of CAs"}
		}
	}
	if j.CA == fsm.KubernetesCA {
		return j.withAPI(ctx, j.publishTrust)
	}
	return ctx.Err()
}

// publishTrust tells the servers that take their CAs from the API to trust those in use, and no earlier one.
func (j job) publishTrust(ctx context.Context, client *kubernetes.Client) error {
	keyring, err := j.keyring(ctx, j.Keys)
	if err != nil {
		return err
	}
	return client.PublishTrust(ctx, keyring.Trusted(), keyring.frontProxy.SignerFirstPEM())
}

// logIn makes a request that only an administrator may.
func (j job) logIn(ctx context.Context, clusterContext reconciler.ClusterContext, target reconciler.Target) error {
	if j.CA == fsm.EtcdCA {
		return j.askEtcdHealth(ctx, clusterContext, target)
	}
	return j.withLocalAPI(ctx, clusterContext, target, func(client *kubernetes.Client) error {
		return withAPITimeout(ctx, func(ctx context.Context) error {
			_, err := client.Node(ctx, target.ID.Name)
			return err
		})
	})
}

// askEtcdHealth fails at once at a refused handshake, where gRPC would go on trying.
func (j job) askEtcdHealth(ctx context.Context, clusterContext reconciler.ClusterContext, target reconciler.Target) error {
	credentials, err := j.etcdCredentials(ctx, clusterContext, target)
	if err != nil {
		return err
	}
	remote, release := j.connections.acquire(clusterContext, target)
	defer release()
	return withAPITimeout(ctx, func(ctx context.Context) error {
		return etcd.Healthy(ctx, "https://"+render.LocalEndpoint, remote.Dial, credentials)
	})
}
