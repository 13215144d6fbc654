package live

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"time"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

const (
	// rewriteTime covers admission webhooks, which may take 30 s.
	rewriteTime = time.Minute
	// After so many refusals the rest is left for the next try, since each may have taken that long.
	mostRefusals = 20
)

// rewriteSecrets succeeds once etcd itself shows every Secret under the key that writes.
// It rewrites only the others, so a try that was cut short has lost nothing.
func (j job) rewriteSecrets(ctx context.Context) error {
	keyring, err := j.keyring(ctx, j.Keys)
	if err != nil {
		return err
	}
	encryption, err := keyring.lasting.encryption()
	if err != nil {
		return err
	}
	return j.withAPIsEtcd(ctx, func(store *etcd.Client) error {
		return j.withAPI(ctx, func(ctx context.Context, api *kubernetes.Client) error {
			for _, resource := range encryption.Resources {
				folder := render.EtcdPrefix(j.Spec.Kubernetes) + string(resource) + "/"
				if err := (rewriter{store, api, resource, folder, encryption.Keys[0]}).run(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// withAPIsEtcd runs use with a client of a member that the API servers use, reached as they reach it.
func (j job) withAPIsEtcd(ctx context.Context, use func(*etcd.Client) error) error {
	from := j.Targets[j.Through[0]]
	credentials, err := j.credentialsOfAPIsEtcd(ctx, from)
	if err != nil {
		return err
	}
	remote, release := j.connections.acquire(j.ClusterContext, from)
	defer release()
	for _, endpoint := range j.Fleet.EtcdEndpoints {
		if err = withAPITimeout(ctx, func(ctx context.Context) error { return etcd.Healthy(ctx, endpoint, remote.Dial, credentials) }); err != nil {
			continue
		}
		client, err := etcd.NewClientAt(endpoint, remote.Dial, credentials)
		if err != nil {
			return err
		}
		defer client.Close()
		return use(client)
	}
	return fmt.Errorf("no etcd member answers %s: %w", from.ID.Name, err)
}

func (j job) credentialsOfAPIsEtcd(ctx context.Context, from reconciler.Target) (*tls.Config, error) {
	if j.Spec.Etcd.External != nil {
		return externalCredentials(j.Spec)
	}
	return j.etcdCredentials(ctx, j.ClusterContext, from)
}

// rewriter moves the objects of one resource to a key.
type rewriter struct {
	store    *etcd.Client
	api      *kubernetes.Client
	resource kubernetes.Resource
	// folder is where etcd has them.
	folder string
	key    kubernetes.EncryptionKey
}

func (r rewriter) run(ctx context.Context) error {
	left, err := r.left(ctx)
	if err != nil || len(left) == 0 {
		return err
	}
	if err := r.rewrite(ctx, left); err != nil {
		return err
	}
	if left, err = r.left(ctx); err != nil || len(left) == 0 {
		return err
	}
	return &reconciler.Fault{
		Err: fmt.Errorf("after an update, etcd still does not hold these %s under the new key: %s", r.resource, someOf(left)),
		Fix: "if their namespace is gone, create it again; otherwise see whether a patch gives the API servers another encryption-provider-config",
	}
}

// left returns, as NAMESPACE/NAME, the objects that are not under the key.
func (r rewriter) left(ctx context.Context) (names []string, _ error) {
	expected, err := r.api.HasAny(ctx, r.resource)
	if err != nil {
		return nil, err
	}
	found, prefix := false, []byte(r.key.Prefix())
	err = r.store.Scan(ctx, r.folder, func(key string, value []byte) {
		if found = true; !bytes.HasPrefix(value, prefix) {
			names = append(names, strings.TrimPrefix(key, r.folder))
		}
	})
	if err == nil && expected && !found {
		// A scan of the wrong place would prove nothing.
		err = fmt.Errorf("the API has %s, and etcd has none under %s; if a patch sets etcd-prefix, set that in kubernetes.apiServer.args", r.resource, r.folder)
	}
	return names, err
}

func (r rewriter) rewrite(ctx context.Context, names []string) error {
	var refused []string
	var refusal error
	for _, object := range names {
		namespace, name, _ := strings.Cut(object, "/")
		asking, cancel := context.WithTimeout(ctx, rewriteTime)
		err := r.api.Rewrite(asking, r.resource, namespace, name)
		if cancel(); kubernetes.IsRefusal(err) {
			refused, refusal = append(refused, object), cmp.Or(refusal, err)
		} else if err != nil {
			return fmt.Errorf("rewrite %s %s: %w", r.resource, object, err)
		}
		if len(refused) == mostRefusals {
			break
		}
	}
	if refusal == nil {
		return nil
	}
	return &reconciler.Fault{
		Err: fmt.Errorf("the API refuses to update the %s %s: %w", r.resource, someOf(refused), refusal),
		Fix: "have that webhook or policy admit updates by the user reckon, which change nothing, or delete those objects; the old key stays until then",
	}
}
