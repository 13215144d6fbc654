package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/events"
)

// buildNATS builds upstream's own program, at the version that reckon embeds.
var buildNATS = sync.OnceValues(func() (string, error) { return build("nats-server", "github.com/nats-io/nats-server/v2") })

const natsUser, natsPassword = "reckon", "a password for NATS"

const natsConfig = `server_name: "%[1]d"
listen: 127.0.0.1:422%[1]d
jetstream { store_dir: "%[2]s/%[1]d", sync_interval: always }
tls { cert_file: "%[2]s/server.crt", key_file: "%[2]s/server.key", ca_file: "%[2]s/ca.crt", verify: true, timeout: 10 }
accounts { RECKON { jetstream: enabled, users: [{user: %[3]q, password: %[4]q}] } }
cluster { name: lab, listen: 127.0.0.1:622%[1]d, routes: [nats://127.0.0.1:6221, nats://127.0.0.1:6222, nats://127.0.0.1:6223] }
`

const natsURL = "tls://127.0.0.1:4221,tls://127.0.0.1:4222,tls://127.0.0.1:4223"

// natsCluster is three nats-server processes, numbered from 1, on a lab's
// loopback. They ask for a client certificate and a password.
type natsCluster struct {
	r       *rig
	dir     string
	tls     *tls.Config
	running map[int]*exec.Cmd
}

// useOutsideNATS starts a cluster, and has all of the rig's commands use it and one key file.
func (r *rig) useOutsideNATS() *natsCluster {
	r.t.Helper()
	n := &natsCluster{r: r, dir: r.t.TempDir(), running: map[int]*exec.Cmd{}}
	ca, err := pki.NewAuthority("NATS", time.Now())
	r.check(err)
	issue := func(name string, request pki.Request) pki.Pair {
		request.CommonName, request.Now, request.Validity = name, time.Now(), 24*time.Hour
		pair, err := ca.Issue(request)
		r.check(err)
		n.write(name+".crt", pair.CertificatePEM)
		n.write(name+".key", pair.KeyPEM)
		return pair
	}
	issue("server", pki.Request{Server: true, Names: []string{"127.0.0.1"}})
	n.tls, err = ca.ClientTLS(issue("client", pki.Request{Client: true}))
	r.check(err)
	n.write("ca.crt", ca.CertificatePEM())
	n.write("password", []byte(natsPassword+"\n"))
	if r.keyFile == "" {
		r.keyFile = filepath.Join(n.dir, "reckon.key")
	}
	r.settings = append(slices.Clip(r.settings), "RECKON_SETTINGS="+n.write("settings.yaml", fmt.Appendf(nil,
		"{nats-url: %q, nats-user: %s, nats-password-file: password, nats-ca-file: ca.crt, nats-cert-file: client.crt, nats-key-file: client.key}",
		natsURL, natsUser)))

	r.t.Cleanup(func() { n.kill(1, 2, 3) })
	n.start(1, 2, 3)
	return n
}

func (n *natsCluster) write(name string, content []byte) (path string) {
	path = filepath.Join(n.dir, name)
	n.r.check(os.WriteFile(path, content, 0o600))
	return path
}

// start returns once the servers listen. JetStream may have no leader yet.
func (n *natsCluster) start(servers ...int) {
	r := n.r
	r.t.Helper()
	binary, err := buildNATS()
	r.check(err)
	for _, i := range servers {
		config := n.write(fmt.Sprint(i, ".conf"), fmt.Appendf(nil, natsConfig, i, n.dir, natsUser, natsPassword))
		n.running[i] = r.lab.Command(context.Background(), binary, "--config", config)
		r.check(n.running[i].Start())
	}
	for _, i := range servers {
		r.eventually("a NATS server to listen", func() bool {
			conn, err := r.lab.Dial(r.t.Context(), "tcp", fmt.Sprint("127.0.0.1:422", i))
			return err == nil && conn.Close() == nil
		})
	}
}

// kill is kill -9.
func (n *natsCluster) kill(servers ...int) {
	for _, i := range servers {
		if server := n.running[i]; server != nil {
			_ = server.Process.Kill() // It may have gone with its lab.
			_ = server.Wait()
			delete(n.running, i)
		}
	}
}

func (n *natsCluster) connect() *nats.Conn {
	n.r.t.Helper()
	conn, err := nats.Connect(natsURL, nats.SetCustomDialer(labDialer{n.r.lab}), nats.Secure(n.tls), nats.UserInfo(natsUser, natsPassword),
		nats.Timeout(10*time.Second), nats.MaxReconnects(-1), nats.ReconnectWait(200*time.Millisecond))
	n.r.check(err)
	n.r.t.Cleanup(conn.Close)
	return conn
}

// leaderOfLog returns the server that takes the writes to the log, which all three must hold.
func (n *natsCluster) leaderOfLog() int {
	r := n.r
	r.t.Helper()
	js, err := jetstream.New(n.connect())
	r.check(err)
	stream, err := js.Stream(r.t.Context(), events.Stream("test"))
	r.check(err)
	if replicas := stream.CachedInfo().Config.Replicas; replicas != 3 {
		r.t.Fatalf("the log has %d replicas", replicas)
	}
	server, err := strconv.Atoi(stream.CachedInfo().Cluster.Leader)
	r.check(err)
	return server
}

// subscriber is a program with a durable subscription to the log.
type subscriber struct {
	nats *natsCluster
	stop func()

	mu      sync.Mutex
	ids     []string
	failure error
}

// start subscribes, or goes on where the subscription was stopped.
func (s *subscriber) start() {
	conn := s.nats.connect()
	ctx, cancel := context.WithCancel(s.nats.r.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		err := events.Subscribe(ctx, conn, "test", func(event events.Event) error {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.ids = append(s.ids, event.ID)
			return nil
		}, events.Durable("follower"))
		if s.mu.Lock(); ctx.Err() == nil {
			s.failure = err
		}
		s.mu.Unlock()
	})
	s.stop = func() {
		cancel()
		running.Wait()
	}
}

// hasSeen fails unless it comes to have been given exactly these events first.
func (s *subscriber) hasSeen(all log) {
	r := s.nats.r
	r.t.Helper()
	var want, got []string
	for _, event := range all {
		want = append(want, event.ID)
	}
	r.eventually("the subscriber to catch up", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		r.check(s.failure)
		got = slices.Clone(s.ids)
		return len(got) >= len(want)
	})
	if !slices.Equal(got[:len(want)], want) {
		r.t.Fatalf("the subscriber saw\n%s\nand the log holds\n%s", strings.Join(got, " "), strings.Join(want, " "))
	}
}
