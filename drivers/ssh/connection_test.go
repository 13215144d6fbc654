package ssh

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon/reckon/config"
)

func TestOneConnectionServesEveryCommandWhateverThePin(t *testing.T) {
	f := newFixture(t)
	s := f.server()
	target := s.target()
	client := f.pool.Client(target)
	equal(t, "dials before use", s.dials.Load(), 0)
	f.works(target)
	target.PinnedKey = "SHA256:another"
	f.works(target)
	equal(t, "client", f.pool.Client(target), client)
	equal(t, "dials", s.dials.Load(), 1)
}

func TestClosedClientIsReplacedAndClosedPoolIsNot(t *testing.T) {
	f := newFixture(t)
	s := f.server()
	f.works(s.target())
	closed := f.pool.Client(s.target())
	closed.Close()
	_, err := closed.Run(t.Context(), Command{Script: "true"})
	wantProblem(t, err, Unreachable, "closed")
	f.works(s.target())
	f.pool.Close()
	f.fails(s.target(), Unreachable, "closed")
	equal(t, "dials", s.dials.Load(), 2)
}

func TestConnectionThatDiedAtRestIsReplacedUnnoticed(t *testing.T) {
	for name, kill := range map[string]func(*server){"closed": (*server).hangUp, "silent": (*server).fallSilent} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.pool.limits.keepalive, f.pool.limits.silence, f.pool.limits.fresh = 50*time.Millisecond, time.Second, 0
			s := f.server()
			f.works(s.target())
			kill(s)
			f.works(s.target())
			equal(t, "logins", s.logins.Load(), 2)
		})
	}
}

func TestLinkThatFallsSilentFailsItsCommandWithoutRepeatingIt(t *testing.T) {
	f := newFixture(t)
	f.pool.limits.keepalive, f.pool.limits.silence = 50*time.Millisecond, time.Second
	s := f.server()
	f.works(s.target())
	_, err := f.pool.Client(s.target()).Run(t.Context(), Command{Script: "cat", Stdin: stalledInput{t.Context(), s.fallSilent}})
	equal(t, "Sent", wantProblem(t, err, Unreachable, "lost the connection", "no answer").Sent, true)
	equal(t, "exec requests", s.ran.Load(), 1)
}

func TestPeerThatAcceptsAndSaysNothingIsGivenUpOn(t *testing.T) {
	f := newFixture(t)
	f.pool.limits.connect = 50 * time.Millisecond
	port := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	failure := f.fails(Target{Address: "127.0.0.1", Settings: config.SSH{Port: port}}, Unreachable)
	equal(t, "message", failure.Message, "cannot connect to "+loopback(port)+": no answer")
}

func TestClosedPortIsUnreachable(t *testing.T) {
	f := newFixture(t)
	port := closedPort(t)
	failure := f.fails(Target{Address: "127.0.0.1", Settings: config.SSH{Port: port}}, Unreachable)
	equal(t, "message", failure.Message, "cannot connect to "+loopback(port)+": connection refused")
}

func TestThrottlingIsNotADeadHost(t *testing.T) {
	f := newFixture(t)
	s := f.server(func(s *server) { s.shed = 3 })
	f.works(s.target())
	equal(t, "dials", s.dials.Load(), 4)
}

func TestTunnelCarriesBytesAndKeepsDeadlines(t *testing.T) {
	f := newFixture(t)
	ended := make(chan struct{})
	port := listen(t, func(conn net.Conn) {
		_, _ = io.Copy(conn, conn)
		close(ended)
	})
	conn, err := f.pool.Client(f.server().target()).Dial(t.Context(), loopback(port))
	check(t, err)

	echo := make([]byte, 256)
	check(t, conn.SetReadDeadline(time.Now()))
	_, err = conn.Read(echo)
	equal(t, "the read timed out", errors.Is(err, os.ErrDeadlineExceeded), true)

	check(t, conn.SetReadDeadline(time.Time{}))
	_, err = conn.Write(everyByte(1))
	check(t, err)
	_, err = io.ReadFull(conn, echo)
	check(t, err)
	equal(t, "echo", string(echo), string(everyByte(1)))

	check(t, conn.Close())
	<-ended
}

func TestClosedPortReadsTheSameThroughATunnelAndARelay(t *testing.T) {
	f := newFixture(t)
	address := loopback(closedPort(t))
	for _, relayed := range []bool{false, true} {
		_, err := f.pool.Client(f.server(func(s *server) { s.noForwarding = relayed }).target()).Dial(t.Context(), address)
		wantProblem(t, err, Unreachable, address+": connection refused")
		equal(t, "is ECONNREFUSED", errors.Is(err, syscall.ECONNREFUSED), true)
	}
}

func TestHostsBehindAChainShareOneLoginToEachJumpHost(t *testing.T) {
	f := newFixture(t)
	outer, inner := f.server(), f.server()
	f.write(".ssh/known_hosts", knownHost(outer.address(), outer.hostKeys[0])+knownHost(inner.address(), inner.hostKeys[0]))
	var group errgroup.Group
	for range 2 * maxHandshakes {
		target := f.server().target()
		target.Settings.ProxyJump = "gate@" + outer.address() + ",ssh://" + inner.address()
		group.Go(func() error {
			_, err := f.pool.Client(target).Run(t.Context(), Command{Script: "true"})
			return err
		})
	}
	check(t, group.Wait())
	equal(t, "logins to the outer", outer.logins.Load(), 1)
	equal(t, "logins to the inner", inner.logins.Load(), 1)
}

func TestJumpHostIsHungUpOnWithItsLastHost(t *testing.T) {
	f := newFixture(t)
	jump := f.server()
	f.write(".ssh/known_hosts", knownHost(jump.address(), jump.hostKeys[0]))
	connect := func() *Client {
		target := f.server().target()
		target.Settings.ProxyJump = jump.address()
		client := f.pool.Client(target)
		_, err := client.Run(t.Context(), Command{Script: "true"})
		check(t, err)
		return client
	}
	first, second := connect(), connect()
	first.Close()
	third := connect()
	equal(t, "logins while a host is left", jump.logins.Load(), 1)
	second.Close()
	third.Close()
	connect()
	equal(t, "logins after the last has gone", jump.logins.Load(), 2)
}

func TestJumpHostsKeyIsNotOfferedAsTheNodes(t *testing.T) {
	f := newFixture(t)
	jump, target := f.server(), f.server().target()
	target.Settings.ProxyJump = jump.address()
	failure := f.fails(target, BadSettings, "jump host "+jump.address(), fingerprint(jump.hostKeys[0]))
	equal(t, "OfferedKey", failure.OfferedKey, "")
}

func TestJumpHostThatDoesNotForwardIsNamed(t *testing.T) {
	f := newFixture(t)
	jump, target := f.server(func(s *server) { s.noForwarding = true }), f.server().target()
	target.Settings.ProxyJump, target.Settings.HostKeys = jump.address(), config.HostKeysAcceptNew
	f.fails(target, NoForwarding, "jump host "+jump.address(), "AllowTcpForwarding")
}
