package daemon_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"
	"golang.org/x/crypto/ssh"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/daemon"
	"github.com/reckon/reckon/reconciler/status"
)

// site is a state folder, and a folder of cluster files. Their one host is an SSH
// server on loopback that refuses every login, so each cluster is blocked at once.
type site struct {
	*testing.T
	client.Client
	files string
	port  int
}

func newSite(t *testing.T) *site {
	t.Parallel()
	dir := t.TempDir()
	s := &site{T: t, files: t.TempDir(), Client: client.Client{Notef: t.Logf, Logger: zerolog.Nop(), Settings: config.Settings{
		StateDir: dir, KeyFile: filepath.Join(dir, "reckon.key"), Listen: "127.0.0.1:0", NATSListen: "127.0.0.1:0", LookInterval: time.Hour,
	}}}
	_, key, err := ed25519.GenerateKey(nil)
	s.must(err)
	signer, err := ssh.NewSignerFromKey(key)
	s.must(err)
	host := &ssh.ServerConfig{PasswordCallback: func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) { return nil, errors.New("no") }}
	host.AddHostKey(signer)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go ssh.NewServerConn(conn, host) //nolint:errcheck // It always fails, and closes the connection.
		}
	}()
	s.port = listener.Addr().(*net.TCPAddr).Port
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) useOutsideNATS() {
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: s.TempDir(), NoSigs: true})
	s.must(err)
	nats.Start()
	s.Cleanup(nats.Shutdown)
	if !nats.ReadyForConnections(time.Minute) {
		s.Fatal("NATS has not started")
	}
	s.Settings.NATS.URL = nats.ClientURL()
}

// write replaces the file of a cluster whose host has those labels, and returns its path.
func (s *site) write(cluster, labels string) string {
	s.Helper()
	s.must(os.WriteFile(filepath.Join(s.files, "password"), []byte("hunter2"), 0o600))
	path := filepath.Join(s.files, cluster+".yaml")
	s.must(renameio.WriteFile(path, fmt.Appendf(nil, `apiVersion: reckon/v1
name: %s
ssh: {user: ops, port: %d, password: {file: password}}
artifacts: {mirror: empty}
etcd: {version: 3.6.17}
nodes:
  - {name: one, address: 127.0.0.1, roles: [etcd], labels: {%s}}
`, cluster, s.port, labels), 0o600))
	return path
}

func (s *site) load(path string) *config.File {
	s.Helper()
	file, err := config.Load(path)
	s.must(err)
	return file
}

// serve starts a daemon, and returns once that answers for the cluster "prod".
func (s *site) serve(path string) (stop func()) {
	s.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	running, ended := make(chan struct{}), make(chan struct{})
	logger := zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		if message == "reckon is running" {
			close(running)
		}
	}))
	go func() {
		defer close(ended)
		if err := daemon.Serve(ctx, daemon.Options{Settings: s.Settings, Path: path, Logger: logger}); err != nil {
			s.Errorf("the daemon ended with: %v", err)
		}
	}()
	stop = func() {
		cancel()
		<-ended
	}
	s.Cleanup(stop)
	// A client would compete with a starting daemon for the state folder.
	select {
	case <-running:
	case <-ended:
		s.FailNow()
	}
	s.await("prod", func(report status.Report) bool { return report.Revision > 0 })
	return stop
}

// await returns the first report of a running loop that meets the condition.
func (s *site) await(cluster string, met func(status.Report) bool) status.Report {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	c := s.Client
	c.Settings.Cluster, c.Notef = cluster, func(string, ...any) {}
	for ; ; time.Sleep(20 * time.Millisecond) {
		report, _, err := c.Status(ctx, "", nil)
		if err == nil && report.Live && met(report) {
			return report
		}
		if ctx.Err() != nil || err != nil && !errors.Is(err, client.ErrNoCluster) {
			s.Fatalf("%v; the last report is %+v", errors.Join(ctx.Err(), err), report)
		}
	}
}
