package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
)

// outsideServer is one NATS server with its default limits. A cluster of them is tested in e2e.
type outsideServer struct {
	*server.Server
	t       *testing.T
	keyFile string
}

func startOutside(t *testing.T, edit ...func(*server.Options)) *outsideServer {
	t.Helper()
	t.Parallel()
	options := &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true}
	for _, edit := range edit {
		edit(options)
	}
	s, err := server.NewServer(options)
	must(t, err)
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(patience) {
		t.Fatal("the server has not started")
	}
	return &outsideServer{s, t, filepath.Join(t.TempDir(), "key")}
}

func (o *outsideServer) options() Options {
	return Options{Dir: o.t.TempDir(), KeyFile: o.keyFile, Outside: &Outside{URL: o.ClientURL()}}
}

func (o *outsideServer) join() *Store {
	o.t.Helper()
	s := open(o.t, o.options())
	_, err := s.AgreeOnKey(o.t.Context())
	must(o.t, err)
	return s
}

func takeLease(t *testing.T, s *Store, role Role) *Lease {
	t.Helper()
	lease, err := s.TakeLease(t.Context(), role)
	must(t, err)
	t.Cleanup(lease.Release)
	return lease
}

func wantLeader(t *testing.T, s *Store, want LeaseID) {
	t.Helper()
	roster, err := s.Roster(t.Context())
	if must(t, err); roster.Leader("prod") != want {
		t.Fatalf("the leader is %q, want %q", roster.Leader("prod"), want)
	}
}

func TestOutsideLogIsSharedAndFencesASecondWriter(t *testing.T) {
	o := startOutside(t)
	one, other := prod(t, o.join()), prod(t, o.join())
	fillSample(t, one)
	wantSample(t, other)
	rival := span(sampleEvents, sampleEvents+1)
	rival[0].ID = "another"
	wantIs(t, other.Append(t.Context(), rival), ErrFenced)
	wantEvents(t, one, sampleEvents)
}

func TestLogMovesToAnOutsideNATSAndBack(t *testing.T) {
	o := startOutside(t)
	move := func(from *Log, to *Store) *Log {
		var archive bytes.Buffer
		_, err := from.Export(t.Context(), &archive)
		must(t, err)
		_, _, err = to.Import(t.Context(), bytes.NewReader(archive.Bytes()), func(*Log) error { return os.ErrClosed })
		wantIs(t, err, os.ErrClosed)
		_, err = to.Log(t.Context(), "prod")
		wantIs(t, err, ErrNoCluster)
		_, _, err = to.Import(t.Context(), bytes.NewReader(archive.Bytes()), nil)
		must(t, err)
		_, _, err = to.Import(t.Context(), bytes.NewReader(archive.Bytes()), nil)
		wantIs(t, err, ErrClusterExists)
		wantSample(t, prod(t, to))
		return prod(t, to)
	}
	original := prod(t, open(t, Options{Dir: t.TempDir(), KeyFile: o.keyFile}))
	fillSample(t, original)
	move(move(original, open(t, o.options())), open(t, Options{Dir: t.TempDir(), KeyFile: o.keyFile}))
}

func TestWhatExceedsMaxPayloadGoesInParts(t *testing.T) {
	s := startOutside(t).join()
	large := make([]byte, 3*s.Conn().MaxPayload())
	_, _ = rand.Read(large) // It cannot fail, and cannot be compressed.
	digest, err := prod(t, s).PutBlob(t.Context(), large)
	must(t, err)
	if got, err := prod(t, s).Blob(t.Context(), digest); err != nil || !bytes.Equal(got, large) {
		t.Fatalf("the blob has %d bytes: %v", len(got), err)
	}
	_, err = s.Call(t.Context(), "nobody", large)
	wantIs(t, err, ErrNoDaemon)
	must(t, s.Answer(t.Context(), "echo", func(call []byte) []byte { return append(call, '!') }))
	if got, err := s.Call(t.Context(), "echo", large); err != nil || !bytes.Equal(got, slices.Concat(large, []byte("!"))) {
		t.Fatalf("the answer has %d bytes: %v", len(got), err)
	}
}

func TestClustersAreSpreadAndHandedOver(t *testing.T) {
	o := startOutside(t)
	s := o.join()
	first := takeLease(t, s, RoleDaemon)
	for i := range 4 {
		_, err := s.CreateLog(t.Context(), fmt.Sprint("c", i))
		must(t, err)
	}
	second := takeLease(t, o.join(), RoleDaemon)
	wantLoads := func(want ...int) Roster {
		t.Helper()
		roster, err := second.Spread(t.Context())
		must(t, err)
		if got := []int{roster.load(first.ID), roster.load(second.ID)}; !slices.Equal(got, want) {
			t.Fatalf("the daemons lead %v clusters, want %v", got, want)
		}
		return roster
	}
	for i := range 2 {
		if !wantLoads(4-i, i).Overloads(first.ID) {
			t.Fatal("the first daemon is not asked to hand over")
		}
		must(t, first.HandOver(t.Context(), fmt.Sprint("c", i)))
	}
	if wantLoads(2, 2).Overloads(first.ID) {
		t.Fatal("an even load is to be evened out")
	}
	first.Release()
	wantLoads(0, 4)
	_, err := first.Spread(t.Context())
	wantIs(t, err, ErrLeaseLost)
}

func TestCommandLeadsOnlyOnceTheDaemonHasLetGo(t *testing.T) {
	s := startOutside(t).join()
	daemon, command := takeLease(t, s, RoleDaemon), takeLease(t, s, RoleActor)
	prod(t, s)
	for _, insist := range []bool{false, true} {
		if roster, err := command.Claim(t.Context(), "prod", insist); err != nil || roster.Wanted("prod") != insist {
			t.Fatalf("insisting (%t) gives %+v, %v", insist, roster, err)
		}
		wantLeader(t, s, daemon.ID)
	}
	must(t, daemon.HandOver(t.Context(), "prod"))
	wantLeader(t, s, command.ID)
}

func TestLeaseEndsForItsHolderBeforeItDoesForOthers(t *testing.T) {
	o := startOutside(t)
	cutOff, other := o.join(), o.join()
	lease := takeLease(t, cutOff, RoleDaemon)
	prod(t, other)
	wantLeader(t, other, lease.ID)
	cutOff.Conn().Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(t, await(ctx, func() (bool, error) {
		roster, err := other.Roster(ctx)
		return roster.Leader("prod") == "", err
	}))
	if lease.Holds() {
		t.Fatal("the holder goes on, though another may lead by now")
	}
	wantIs(t, context.Cause(lease.Context()), ErrLeaseLost)
}

func TestLossInAnOutsideNATSIsNoticed(t *testing.T) {
	s := startOutside(t).join()
	log := prod(t, s)
	fillSample(t, log)
	js := s.js[accountEvents]
	found, err := js.Stream(t.Context(), log.events.name())
	must(t, err)
	must(t, js.DeleteStream(t.Context(), log.events.name()))
	_, err = s.Log(t.Context(), "prod")
	wantMessage(t, err, "is damaged", "is missing", "reckon-prod")

	// An older copy is put back.
	_, err = js.CreateStream(t.Context(), found.CachedInfo().Config)
	must(t, err)
	must(t, log.Append(t.Context(), span(1, 3)))
	_, err = replayed(t, log)
	wantDamage(t, err)
}

func TestLogThatTheRosterLacksIsEnrolled(t *testing.T) {
	s := startOutside(t).join()
	prod(t, s)
	_, err := s.editRoster(t.Context(), func(r *Roster) error {
		clear(r.Assignments)
		return nil
	})
	must(t, err)
	if roster, err := s.Enroll(t.Context()); err != nil || !roster.Has("prod") {
		t.Fatalf("the roster is %+v, %v", roster, err)
	}
}

func TestAnotherKeyFileIsRefused(t *testing.T) {
	o := startOutside(t)
	prod(t, o.join())
	o.keyFile = filepath.Join(t.TempDir(), "other")
	for _, problem := range []string{"is missing", "holds another key"} {
		_, err := open(t, o.options()).AgreeOnKey(t.Context())
		wantMessage(t, err, problem, "--key-file")
		if !exists(o.keyFile) {
			must(t, createKeyFile(o.keyFile))
		}
	}
}

func TestOutsideNATSThatIsDownIsUnavailable(t *testing.T) {
	o := startOutside(t)
	options, s := o.options(), o.join()
	log := prod(t, s)
	o.Shutdown()
	s.retryTime = 0
	wantIs(t, log.Append(t.Context(), span(1, 1)), ErrUnavailable)
	_, err := Open(t.Context(), options)
	wantIs(t, err, ErrUnavailable)
}

func TestOutsideNATSTakesEachKindOfLogin(t *testing.T) {
	pair := func(keys nkeys.KeyPair, err error) (_ nkeys.KeyPair, public string) {
		must(t, err)
		public, err = keys.PublicKey()
		must(t, err)
		return keys, public
	}
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string {
		token, err := claims.Encode(by)
		must(t, err)
		return token
	}
	file := func(content []byte, err error) string {
		path := filepath.Join(t.TempDir(), "creds")
		must(t, errors.Join(err, writeFile(path, content)))
		return path
	}
	operator, operatorID := pair(nkeys.CreateOperator())
	account, accountID := pair(nkeys.CreateAccount())
	user, userID := pair(nkeys.CreateUser())
	seed, err := user.Seed()
	must(t, err)
	accounts := new(server.MemAccResolver)
	must(t, accounts.Store(accountID, sign(jwt.NewAccountClaims(accountID), operator)))

	for name, c := range map[string]struct {
		login Outside
		ask   func(*server.Options)
	}{
		"token": {Outside{Password: "token"}, func(o *server.Options) { o.Authorization = "token" }},
		"seed":  {Outside{CredsFile: file(seed, nil)}, func(o *server.Options) { o.Nkeys = []*server.NkeyUser{{Nkey: userID}} }},
		"credentials": {Outside{CredsFile: file(jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed))}, func(o *server.Options) {
			o.JetStream, o.TrustedKeys, o.AccountResolver = false, []string{operatorID}, accounts
		}},
	} {
		t.Run(name, func(t *testing.T) {
			options := startOutside(t, c.ask).options()
			_, err := Open(t.Context(), options)
			wantMessage(t, err, "refuses the login")
			c.login.URL, options.Outside = options.Outside.URL, &c.login
			open(t, options)
		})
	}
}

func TestUnfitOutsideNATSIsRefusedWithTheFix(t *testing.T) {
	for fix, edit := range map[string]func(*server.Options){
		"--nats-password-file": func(o *server.Options) { o.Username, o.Password = "someone", "else" },
		"max_payload":          func(o *server.Options) { o.MaxPayload = 64 << 10 },
	} {
		t.Run(fix, func(t *testing.T) {
			_, err := Open(t.Context(), startOutside(t, edit).options())
			if wantMessage(t, err, fix); errors.Is(err, ErrUnavailable) {
				t.Fatalf("a daemon would wait for good on: %v", err)
			}
		})
	}
}
