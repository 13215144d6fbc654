package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/reckon/reckon/e2e/lab"
	"github.com/reckon/reckon/e2e/lab/labtest"
)

// environment is what `reckon env` sets.
type environment map[string]string

func (r *rig) env() environment {
	r.t.Helper()
	return decode[environment](r, r.reckon("env", "-o", "json"))
}

// at returns the environment with these hosts as its endpoints.
func (r *rig) at(env environment, hosts ...int) environment {
	var endpoints []string
	for _, i := range hosts {
		endpoints = append(endpoints, "https://"+net.JoinHostPort(r.host(i).Address().String(), "2379"))
	}
	env = maps.Clone(env)
	env["ETCDCTL_ENDPOINTS"] = strings.Join(endpoints, ",")
	return env
}

func (r *rig) tryEtcdctl(env environment, args ...string) result {
	r.t.Helper()
	path, err := lab.Etcdctl(r.t.Context(), io.Discard, etcdVersion)
	r.check(err)
	command := r.lab.Command(r.t.Context(), path, args...)
	command.Env = []string{}
	for name, value := range env {
		command.Env = append(command.Env, name+"="+value)
	}
	return finish(command)
}

func (r *rig) etcdctl(env environment, args ...string) string {
	r.t.Helper()
	got := r.tryEtcdctl(env, args...)
	if got.status != 0 {
		r.t.Fatalf("etcdctl %s:\n%s", strings.Join(args, " "), got.all())
	}
	return strings.TrimSpace(got.stdout)
}

// memberList is what `etcdctl member list -w json` prints.
type memberList struct {
	Header struct {
		ClusterID uint64 `json:"cluster_id"`
	}
	Members []struct {
		ID        uint64
		Name      string
		PeerURLs  []string
		IsLearner bool
	}
}

func (r *rig) memberList(env environment) memberList {
	r.t.Helper()
	return decode[memberList](r, r.etcdctl(env, "member", "list", "-w", "json"))
}

// healthy checks with etcdctl that exactly these hosts are members, that all
// vote and answer, and that status agrees. It returns the cluster's id.
func (r *rig) healthy(hosts ...int) uint64 {
	r.t.Helper()
	env := r.at(r.env(), hosts...)
	r.etcdctl(env, "endpoint", "health", "--command-timeout", "20s")
	list, reported := r.memberList(env), r.status()
	var got, want []string
	for _, m := range list.Members {
		got = append(got, fmt.Sprint(m.PeerURLs, " learner=", m.IsLearner))
		if !slices.ContainsFunc(reported.Members, func(known member) bool {
			return known.Name == m.Name && known.ID == strconv.FormatUint(m.ID, 16) && known.Voter && known.State == "healthy"
		}) {
			r.t.Fatalf("etcd has the member %+v, and status has %+v", m, reported.Members)
		}
	}
	for _, i := range hosts {
		want = append(want, fmt.Sprintf("[https://%s:2380] learner=false", r.host(i).Address()))
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		r.t.Fatalf("the members are %q, want %q", got, want)
	}
	return list.Header.ClusterID
}

// client returns an etcd client of the environment's endpoints.
func (r *rig) client(env environment) *clientv3.Client {
	r.t.Helper()
	credentials, err := transport.TLSInfo{CertFile: env["ETCDCTL_CERT"], KeyFile: env["ETCDCTL_KEY"], TrustedCAFile: env["ETCDCTL_CACERT"]}.ClientConfig()
	r.check(err)
	client, err := clientv3.New(clientv3.Config{
		Endpoints: strings.Split(env["ETCDCTL_ENDPOINTS"], ","), TLS: credentials, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{
			grpc.WithNoProxy(),
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return r.lab.Dial(ctx, "tcp", address) }),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.5, MaxDelay: time.Second}, MinConnectTimeout: 5 * time.Second,
			}),
		},
	})
	r.check(err)
	r.t.Cleanup(func() { _ = client.Close() })
	return client
}

// writer puts one new key after another, and remembers which were acknowledged.
type writer struct {
	r       *rig
	stop    context.CancelFunc
	stopped chan struct{}
	// prefix sets its keys apart, or an earlier writer's would stand in for any that were lost.
	prefix string

	count        atomic.Int64
	acknowledged []string
	moments      []time.Time
	failures     []error
}

// startWriter writes through whichever of the hosts answer, each try for at most so long.
func (r *rig) startWriter(limit time.Duration, hosts ...int) *writer {
	r.t.Helper()
	client := r.client(r.at(r.env(), hosts...))
	ctx, cancel := context.WithCancel(r.t.Context())
	w := &writer{r: r, stop: cancel, stopped: make(chan struct{}), prefix: "written/" + rand.Text() + "/"}
	// Each write wakes every member, so a busy writer costs as much as all the rest of a test.
	pause := 100 * time.Millisecond
	if labtest.Soak() {
		pause = 20 * time.Millisecond
	}
	go func() {
		defer close(w.stopped)
		for i := 0; ctx.Err() == nil; i++ {
			key := fmt.Sprintf("%s%08d", w.prefix, i)
			attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
			if _, err := client.Put(attempt, key, key); err != nil {
				w.failures = append(w.failures, err)
			} else {
				w.acknowledged, w.moments = append(w.acknowledged, key), append(w.moments, time.Now())
				w.count.Add(1)
			}
			cancel()
			time.Sleep(pause)
		}
	}()
	w.getsThrough()
	return w
}

// getsThrough waits for more writes to be acknowledged.
func (w *writer) getsThrough() {
	w.r.t.Helper()
	before := w.count.Load()
	w.r.eventually("writes to be acknowledged", func() bool { return w.count.Load() > before+3 })
}

// lostNothing stops the writer, and checks that each of the hosts has every acknowledged write.
func (w *writer) lostNothing(hosts ...int) {
	w.r.t.Helper()
	w.getsThrough()
	w.keptAll(hosts...)
}

// keptAll is lostNothing for a writer that no longer gets through.
func (w *writer) keptAll(hosts ...int) {
	r := w.r
	r.t.Helper()
	w.stop()
	<-w.stopped
	env := r.env()
	for _, i := range hosts {
		held := strings.Fields(r.etcdctl(r.at(env, i), "get", "--prefix", "--keys-only", "--command-timeout", "20s", w.prefix))
		for _, key := range w.acknowledged {
			if _, found := slices.BinarySearch(held, key); !found {
				r.t.Fatalf("%s was acknowledged, and %s does not have it", key, r.host(i).Name())
			}
		}
	}
	r.t.Logf("%d writes were acknowledged and kept; %d tries failed", len(w.acknowledged), len(w.failures))
}
