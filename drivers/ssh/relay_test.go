package ssh

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
)

func echoes(t *testing.T, conn net.Conn) {
	t.Helper()
	sent := everyByte(1024)
	go func() { _, _ = conn.Write(sent) }() // the read shows a failure
	got := make([]byte, len(sent))
	_, err := io.ReadFull(conn, got)
	check(t, err)
	equal(t, "the echo is what was sent", string(got) == string(sent), true)
}

func TestRelaysLeaveRoomForCommandsAndTakeNoMoreLoginsThanTheyMust(t *testing.T) {
	for sessions, logins := range map[int32]int32{1: 4, 10: 2} {
		f := newFixture(t)
		s := f.server(func(s *server) {
			s.noForwarding, s.maxSessions, s.startUp = true, sessions, "echo welcome; echo beware >&2; "
		})
		ended := make(chan struct{})
		port := listen(t, func(conn net.Conn) {
			_, _ = io.Copy(conn, conn)
			ended <- struct{}{}
		})
		var conns []net.Conn
		for range 3 {
			conn, err := f.pool.Client(s.target()).Dial(t.Context(), loopback(port))
			check(t, err)
			conns = append(conns, conn)
		}
		f.works(s.target())
		for _, conn := range conns {
			echoes(t, conn)
			check(t, conn.Close())
			<-ended
		}
		equal(t, "logins", s.logins.Load(), logins)
	}
}

func TestRelayEndsWithTheLastByteOfAPeerThatSpeaksFirst(t *testing.T) {
	f := newFixture(t)
	port := listen(t, func(conn net.Conn) { _, _ = conn.Write(everyByte(4)) })
	conn, err := f.pool.Client(f.server(func(s *server) { s.noForwarding = true }).target()).Dial(t.Context(), loopback(port))
	check(t, err)
	got, err := io.ReadAll(conn)
	check(t, err)
	equal(t, "bytes", string(got), string(everyByte(4)))
}

func TestHostThatNeitherForwardsNorHasBashIsNamed(t *testing.T) {
	f := newFixture(t)
	absent := f.write("bin/bash", "#!/bin/sh\nexit 127\n")
	check(t, os.Chmod(absent, 0o700))
	s := f.server(func(s *server) { s.noForwarding, s.env = true, []string{"PATH=" + filepath.Dir(absent)} })
	_, err := f.pool.Client(s.target()).Dial(t.Context(), loopback(closedPort(t)))
	wantProblem(t, err, NoForwarding, "AllowTcpForwarding", "install bash")
}
