package main

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/crypto/ssh"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"reckon": main}) }

// TestCommands runs the scripts in testdata/script. Their one host is an SSH
// server on loopback that lets nobody in.
func TestCommands(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:   "testdata/script",
		Setup: setUp,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "until": until, "replace": replace, "flip": flip, "fixture": fixture,
			"nats": startNATS, "noise": noise,
		},
	})
}

func setUp(env *testscript.Env) error {
	port, err := serveClosedDoor(env)
	if err != nil {
		return err
	}
	env.Setenv("RECKON_STATE_DIR", filepath.Join(env.WorkDir, "state"))
	env.Setenv("RECKON_LISTEN", "127.0.0.1:0")
	env.Setenv("RECKON_NATS_LISTEN", "127.0.0.1:0")
	// The scripts start hundreds of short processes, which would spend a quarter of their time collecting garbage.
	env.Setenv("GOGC", "400")
	env.Setenv("NEWLINE", "\n")
	env.Setenv("PASSWORD", "hunter2")
	file := fmt.Sprintf(`apiVersion: reckon/v1
name: test
ssh: {user: ops, port: %d, password: {env: PASSWORD}}
artifacts: {mirror: empty}
etcd: {version: 3.6.17}
nodes:
  - {name: one, address: 127.0.0.1, roles: [etcd], labels: {rack: a}}
`, port)
	return os.WriteFile(filepath.Join(env.WorkDir, "cluster.yaml"), []byte(file), 0o600)
}

func serveClosedDoor(env *testscript.Env) (port int, err error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return 0, err
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return 0, err
	}
	env.Setenv("FINGERPRINT", ssh.FingerprintSHA256(signer.PublicKey()))
	server := &ssh.ServerConfig{PasswordCallback: func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) { return nil, errors.New("no") }}
	server.AddHostKey(signer)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	env.Defer(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go ssh.NewServerConn(conn, server) //nolint:errcheck // It always fails, and closes the connection.
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// exits STATUS ARGUMENT... runs reckon, which must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	err := ts.Exec("reckon", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("reckon ended with %d, want %s", got, args[0])
	}
}

// until PATTERN ARGUMENT... runs reckon again and again, until its output matches.
func until(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[0])
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if ts.Exec("reckon", args[1:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched %s", pattern)
}

// replace FILE OLD NEW edits a file.
func replace(ts *testscript.TestScript, _ bool, args []string) {
	text := ts.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		ts.Fatalf("%s does not hold %q", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.Replace(text, args[1], args[2], 1)), 0o600))
}

// fixture NAME copies a folder from testdata.
func fixture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.CopyFS(ts.MkAbs(args[0]), os.DirFS(filepath.Join("testdata", args[0]))))
}

// flip GLOB flips one bit in the middle of the one file that matches.
func flip(ts *testscript.TestScript, _ bool, args []string) {
	paths, err := filepath.Glob(ts.MkAbs(args[0]))
	if err != nil || len(paths) != 1 {
		ts.Fatalf("%s matches %v: %v", args[0], paths, err)
	}
	content, err := os.ReadFile(paths[0])
	ts.Check(err)
	content[len(content)/2] ^= 1
	ts.Check(os.WriteFile(paths[0], content, 0o600))
}
