package ssh

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// slowLink carries 4 Mbit/s each way, behind a queue that takes any amount.
type slowLink struct {
	// longest is the most bytes that anything has had to wait behind.
	longest atomic.Int64
}

func (l *slowLink) carry(to io.WriteCloser, from io.Reader) {
	var queued atomic.Int64
	packets := make(chan []byte, 1<<16)
	go func() {
		defer close(packets)
		for {
			packet := make([]byte, 8<<10)
			n, err := from.Read(packet)
			if err != nil {
				return
			}
			l.longest.Store(max(l.longest.Load(), queued.Add(int64(n))))
			packets <- packet[:n]
		}
	}()
	defer to.Close()
	for packet := range packets {
		time.Sleep(time.Duration(len(packet)) * 2 * time.Microsecond)
		queued.Add(-int64(len(packet)))
		_, _ = to.Write(packet)
	}
}

// before returns the port of a link that leads to the server.
func (l *slowLink) before(t *testing.T, s *server) (port int) {
	return listen(t, func(near net.Conn) {
		if far, err := dialDirectly(t.Context(), s.address()); err == nil {
			go l.carry(far, near)
			l.carry(near, far)
		}
	})
}

func TestTransferLeavesLittleQueuedOnASlowLink(t *testing.T) {
	const size = 1 << 20
	for name, command := range map[string]Command{
		"to the host":   {Script: "cat >/dev/null", Stdin: bytes.NewReader(make([]byte, size))},
		"from the host": {Script: fmt.Sprintf("head -c %d /dev/zero", size), Stdout: io.Discard},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			s, link := f.server(), new(slowLink)
			target := s.target()
			target.Settings.Port = link.before(t, s)
			equal(t, "exit", f.run(target, command).Exit, 0)
			if longest := link.longest.Load(); longest > size/2 {
				t.Errorf("a probe would have waited behind %d bytes", longest)
			}
			equal(t, "logins", s.logins.Load(), 1)
		})
	}
}

func TestStreamedOutputArrivesWholeWithItsStatus(t *testing.T) {
	f := newFixture(t)
	target := f.server().target()
	for _, size := range []int{0, 1, firstBatch - 1, firstBatch, 2 * firstBatch, 2*firstBatch + 1, 5 << 20} {
		content := strings.Repeat(string(everyByte(1)), size/256+1)[:size]
		got := sha256.New()
		result := f.run(target, Command{Script: "cat; cat " + f.write("content", content) + "; echo why >&2; exit 3", Stdout: got})
		equal(t, fmt.Sprint("the digest of ", size, " bytes"), [sha256.Size]byte(got.Sum(nil)), sha256.Sum256([]byte(content)))
		equal(t, "stderr", string(result.Stderr), "why\n")
		equal(t, "exit", result.Exit, 3)
	}
}
