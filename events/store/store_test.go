package store

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon/reckon/events"
)

func TestFirstStartMakesPrivateFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "state")
	if Exists(dir) {
		t.Error("a store exists before the first start")
	}
	s := open(t, Options{Dir: dir})
	must(t, prod(t, s).PutKey(t.Context(), sampleKey, nil))

	if !Exists(dir) || s.URL() != "" {
		t.Errorf("Exists is %t and the URL %q; want a store with no socket", Exists(dir), s.URL())
	}
	for name, want := range map[string]os.FileMode{".": 0o700, "operator.password": 0o600, "reader.password": 0o600, "reckon.key": 0o600} {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %v, want %v", name, info.Mode().Perm(), want)
		}
	}
}

func TestEverythingSurvivesRestart(t *testing.T) {
	first := open(t, Options{Dir: t.TempDir()})
	fillSample(t, prod(t, first))
	must(t, first.Close())

	second := open(t, Options{Dir: string(first.folder)})
	wantSample(t, prod(t, second))
	if first.Reader() != second.Reader() {
		t.Error("the reader's credentials changed")
	}
}

func TestSecondDaemonIsToldWhoHoldsTheFolder(t *testing.T) {
	for _, role := range []Role{RoleDaemon, RoleActor} {
		dir := t.TempDir()
		open(t, Options{Dir: dir, Role: role})

		_, err := Open(t.Context(), Options{Dir: dir, Role: RoleDaemon})
		held, ok := errors.AsType[*HeldError](err)
		if !ok || *held != (HeldError{Dir: dir, PID: os.Getpid(), Role: role}) {
			t.Fatalf("got %v, want a HeldError for the %s", err, role)
		}
		wantMessage(t, err, dir, "--state-dir")
	}
}

func TestOpenWaitsForVisitor(t *testing.T) {
	options := Options{Dir: t.TempDir(), Role: RoleVisitor}
	visitor := open(t, options)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := Open(ctx, options)
	wantIs(t, err, context.DeadlineExceeded)

	time.AfterFunc(20*time.Millisecond, func() { _ = visitor.Close() })
	open(t, options)
}

func TestBusyPortNamesTheFlagAndFreesTheFolder(t *testing.T) {
	taken, err := net.Listen("tcp", anyPort)
	must(t, err)
	defer taken.Close()
	dir := t.TempDir()

	_, err = Open(t.Context(), Options{Dir: dir, Listen: taken.Addr().String(), Role: RoleDaemon})
	wantMessage(t, err, taken.Addr().String(), "in use", "--nats-listen")
	open(t, Options{Dir: dir})
}

func TestMalformedAddressNamesTheFlag(t *testing.T) {
	for _, address := range []string{"4222", "127.0.0.1:70000"} {
		_, err := Open(t.Context(), Options{Dir: t.TempDir(), Listen: address})
		wantMessage(t, err, address, "--nats-listen")
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	f := sampleFolder(t)
	must(t, os.WriteFile(f.path(formatFile), []byte("3\n"), 0o600))
	before := filesIn(t, string(f))

	for _, enter := range []func(context.Context, Options) (*Store, error){Open, Attach} {
		_, err := enter(t.Context(), Options{Dir: string(f)})
		wantMessage(t, err, "format 3", "newer reckon")
	}
	wantFiles(t, string(f), before)
}

// testdata/format1 was written by the first version of the store. Never regenerate it.
// Its key file seals nothing but the sample.
func TestFolderOfFormat1Opens(t *testing.T) {
	log, err := open(t, Options{Dir: string(copyOf(t, "testdata/format1"))}).Log(t.Context(), "prod")
	must(t, err)
	wantSample(t, log)
	must(t, log.Append(t.Context(), span(sampleEvents+1, sampleEvents+2)))
}

func TestAttachFindsNoDaemonAndCreatesNothing(t *testing.T) {
	empty := t.TempDir()
	for name, dir := range map[string]string{
		"no folder":     filepath.Join(empty, "missing"),
		"empty folder":  empty,
		"closed store":  string(sampleFolder(t)),
		"visitor":       string(open(t, Options{Dir: t.TempDir(), Listen: anyPort, Role: RoleVisitor}).folder),
		"not listening": string(open(t, Options{Dir: t.TempDir(), Role: RoleDaemon}).folder),
	} {
		if _, err := Attach(t.Context(), Options{Dir: dir}); !errors.Is(err, ErrNoDaemon) {
			t.Errorf("%s: got %v, want %v", name, err, ErrNoDaemon)
		}
	}
	if made, _ := os.ReadDir(empty); len(made) > 0 {
		t.Errorf("Attach made %v", made)
	}
}

func TestAttachNeverFailsStartingDaemon(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			if s, err := Attach(ctx, Options{Dir: dir}); err == nil {
				_ = s.Close()
			}
		}
	}()
	defer func() { cancel(); <-done }()

	for range 5 {
		must(t, open(t, Options{Dir: dir, Listen: anyPort, Role: RoleDaemon}).Close())
	}
}

func TestAttachedStoreSharesTheDaemons(t *testing.T) {
	daemon := openDaemon(t)
	fillSample(t, prod(t, daemon))
	_, err := daemon.Conn().Subscribe("reckon-control.>", func(request *nats.Msg) { _ = request.Respond([]byte("pong")) })
	must(t, err)
	must(t, daemon.Conn().Flush())

	attached := attach(t, daemon)
	wantSample(t, prod(t, attached))
	if attached.URL() != daemon.URL() || attached.Reader() != daemon.Reader() {
		t.Error("the attached store has another URL or reader")
	}
	if reply, err := attached.Conn().Request("reckon-control.ping", nil, patience); err != nil || string(reply.Data) != "pong" {
		t.Errorf("the request gave %v, %v", reply, err)
	}
	digest, err := prod(t, attached).PutBlob(t.Context(), []byte("from a command"))
	must(t, err)
	_, err = prod(t, daemon).Blob(t.Context(), digest)
	must(t, err)
}

func TestAttachedStoreEndsWithTheDaemon(t *testing.T) {
	daemon := openDaemon(t)
	must(t, prod(t, daemon).Append(t.Context(), span(1, 1)))
	attached := attach(t, daemon)

	err := prod(t, attached).Follow(t.Context(), 0, func(events.Event) error { return daemon.Close() })
	wantIs(t, err, nats.ErrConnectionClosed)
	<-attached.Done()
}

func TestClustersAreListedByName(t *testing.T) {
	s := open(t, Options{Dir: t.TempDir()})
	_, err := s.Log(t.Context(), "prod")
	wantIs(t, err, ErrNoCluster)

	for _, name := range []string{"prod", "eu.west", "prod"} {
		_, err := s.CreateLog(t.Context(), name)
		must(t, err)
	}
	for _, name := range []string{"", "../up", "eu_west", "*"} {
		_, err := s.CreateLog(t.Context(), name)
		wantMessage(t, err, "cannot name a cluster")
	}
	if got, err := s.Clusters(t.Context()); err != nil || !slices.Equal(got, []string{"eu.west", "prod"}) {
		t.Errorf("got %v, %v", got, err)
	}
}
