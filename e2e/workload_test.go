package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// workloadTTL is not the 60 s that a lease gets whose TTL was never learned.
const workloadTTL = 45

// modelKey is what etcd is to hold of a key.
type modelKey struct {
	Value                       string
	Create, Mod, Version, Lease int64
}

// modelRevision is all keys after a write that was sent and acknowledged at these times.
type modelRevision struct {
	sent, acknowledged time.Time
	keys               map[string]modelKey
}

// workload is the only client of a new cluster. It works out what each write must leave, and takes from etcd only the ids of leases.
type workload struct {
	r      *rig
	client *clientv3.Client
	random *rand.Rand
	leases []clientv3.LeaseID
	// revisions is indexed by etcd's.
	revisions []modelRevision
}

func (r *rig) newWorkload(seed uint64) *workload {
	r.t.Logf("the workload's seed is %d", seed)
	empty := modelRevision{keys: map[string]modelKey{}}
	return &workload{r: r, client: r.client(r.env()), random: rand.New(rand.NewPCG(seed, 0)), revisions: []modelRevision{empty, empty}}
}

func (w *workload) revision() int64 { return int64(len(w.revisions) - 1) }

// write makes one put, transaction, range delete or revocation of a lease, which may change nothing.
func (w *workload) write(ctx context.Context) {
	before, next := w.revisions[w.revision()].keys, w.revision()+1
	keys := maps.Clone(before)
	name := func() string { return fmt.Sprintf("/k/%d/%d", w.random.IntN(8), w.random.IntN(12)) }
	put := func(key string) clientv3.Op {
		was, exists := keys[key]
		if !exists {
			was.Create = next
		}
		now := modelKey{strings.Repeat(fmt.Sprint(w.random.Int64()), w.random.IntN(40)), was.Create, next, was.Version + 1, 0}
		if len(w.leases) > 0 && w.random.IntN(4) == 0 {
			now.Lease = int64(w.leases[w.random.IntN(len(w.leases))])
		}
		keys[key] = now
		return clientv3.OpPut(key, now.Value, clientv3.WithLease(clientv3.LeaseID(now.Lease)))
	}
	sent := time.Now()
	var err error
	switch kind := w.random.IntN(100); {
	case kind < 60:
		_, err = w.client.Do(ctx, put(name()))
	case kind < 85:
		names := slices.Compact(slices.Sorted(slices.Values([]string{name(), name(), name(), name()})))
		ops := []clientv3.Op{clientv3.OpDelete(names[0])}
		delete(keys, names[0])
		for _, key := range names[1:] {
			ops = append(ops, put(key))
		}
		_, err = w.client.Txn(ctx).Then(ops...).Commit()
	case kind < 91:
		prefix := fmt.Sprintf("/k/%d/", w.random.IntN(8))
		maps.DeleteFunc(keys, func(key string, _ modelKey) bool { return strings.HasPrefix(key, prefix) })
		_, err = w.client.Delete(ctx, prefix, clientv3.WithPrefix())
	case len(w.leases) < 4:
		var granted *clientv3.LeaseGrantResponse
		if granted, err = w.client.Grant(ctx, workloadTTL); err == nil {
			w.leases = append(w.leases, granted.ID)
		}
	default:
		maps.DeleteFunc(keys, func(_ string, key modelKey) bool { return key.Lease == int64(w.leases[0]) })
		_, err = w.client.Revoke(ctx, w.leases[0])
		w.leases = w.leases[1:]
	}
	if w.r.check(err); !maps.Equal(keys, before) {
		w.revisions = append(w.revisions, modelRevision{sent, time.Now(), keys})
	}
}

// run writes for so long, with pauses of all lengths. No lease lasts long enough to expire.
func (w *workload) run(duration time.Duration) {
	for end := time.Now().Add(duration); time.Now().Before(end); {
		w.write(w.r.t.Context())
		time.Sleep(time.Duration(w.random.ExpFloat64() * float64(15*time.Millisecond)))
	}
}

// check fails unless the cluster holds the model's keys at a revision, and each of their leases is running.
func (w *workload) check(revision int64) {
	r, ctx := w.r, w.r.t.Context()
	r.t.Helper()
	answer := decode[clientv3.GetResponse](r, r.etcdctl(r.env(), "get", "--prefix", "", "-w", "json"))
	got := map[string]modelKey{}
	for _, kv := range answer.Kvs {
		if got[string(kv.Key)] = (modelKey{string(kv.Value), kv.CreateRevision, kv.ModRevision, kv.Version, kv.Lease}); kv.Lease != 0 {
			lease, err := w.client.TimeToLive(ctx, clientv3.LeaseID(kv.Lease))
			if r.check(err); lease.TTL <= 0 || lease.GrantedTTL != workloadTTL {
				r.t.Fatalf("%s has the lease %+v", kv.Key, lease)
			}
		}
	}
	if want := w.revisions[revision].keys; !maps.Equal(got, want) {
		r.t.Fatalf("at revision %d the keys are\n%v\nwant\n%v", revision, got, want)
	}
}
