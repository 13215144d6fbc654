package ssh

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// watched is a connection with a second keepalive, which a test drives and whose knocks it answers.
type watched struct {
	*keepalive
	client *Client
	server *server
	told   chan bool
	knocks atomic.Int32
}

func newWatched(t *testing.T, knock func(context.Context) error) *watched {
	f := newFixture(t)
	f.pool.limits.keepalive, f.pool.limits.silence = time.Hour, time.Hour
	w := &watched{server: f.server(), told: make(chan bool, 8)}
	f.works(w.server.target())
	w.client = f.pool.Client(w.server.target())
	w.keepalive = &keepalive{
		conn: w.client.connector.latest(), limits: limits{overdue: 8 * time.Millisecond, knock: 16 * time.Millisecond},
		tell: func(lost bool) { w.told <- lost },
		knock: func(ctx context.Context) (net.Conn, error) {
			w.knocks.Add(1)
			conn, _ := net.Pipe()
			return conn, knock(ctx)
		},
	}
	return w
}

func unanswered(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// hold keeps back all that the server writes, until the function that it returns is called.
func (s *server) hold() (release func()) {
	s.eachWire(func(w *wire) { w.held.Lock() })
	return func() { s.eachWire(func(w *wire) { w.held.Unlock() }) }
}

func TestLostHostEndsObservationsAndNoCommand(t *testing.T) {
	w := newWatched(t, unanswered)
	w.took[1] = time.Hour // as after an earlier outage
	during, cancel := w.client.UntilLost(t.Context())
	defer cancel()
	release := w.server.hold()
	go w.ping(t.Context())
	equal(t, "lost", <-w.told, true)
	<-during.Done()
	wantProblem(t, context.Cause(during), Unreachable, "no answer")
	after, cancel := w.client.UntilLost(t.Context())
	defer cancel()
	wantProblem(t, context.Cause(after), Unreachable, "no answer")

	release()
	equal(t, "lost", <-w.told, false)
	back, cancel := w.client.UntilLost(t.Context())
	defer cancel()
	_, err := w.client.Run(back, Command{Script: "true"})
	check(t, err)
	equal(t, "logins", w.server.logins.Load(), 1)
}

func TestHostWhoseKernelAnswersIsNotLost(t *testing.T) {
	for name, answer := range map[string]error{"accepted": nil, "refused": syscall.ECONNREFUSED} {
		t.Run(name, func(t *testing.T) {
			w := newWatched(t, func(context.Context) error { return answer })
			w.limits.knock = time.Minute
			defer w.server.hold()()
			equal(t, "ignores the knock", w.ignoresKnock(t.Context(), nil), false)
		})
	}
}

func TestSlowLinkGetsMoreTime(t *testing.T) {
	w := newWatched(t, unanswered)
	w.took = [2]time.Duration{time.Minute, time.Minute}
	time.AfterFunc(200*time.Millisecond, w.server.hold())
	w.ping(t.Context())
	equal(t, "knocks", w.knocks.Load(), 0)
	equal(t, "news", len(w.told), 0)
}

func TestHostBehindAStalledJumpHostIsLostOnlyWithIt(t *testing.T) {
	w := newWatched(t, unanswered)
	w.via = &connection{link: new(link)}
	defer w.server.hold()()
	time.AfterFunc(200*time.Millisecond, w.via.contact.lose)
	go w.ping(t.Context())
	equal(t, "lost", <-w.told, true)
	equal(t, "the jump host is lost", w.via.contact.isLost(), true)
}

func TestConnectionThatEndsAtRestIsToldOf(t *testing.T) {
	f := newFixture(t)
	f.pool.limits.keepalive = 10 * time.Millisecond
	s, told := f.server(), make(chan bool, 1)
	client := f.pool.Client(s.target())
	client.OnContact(func(lost bool) { told <- lost })
	f.works(s.target())
	wire := client.connector.latest().link
	for before := wire.reads.Load(); wire.reads.Load() < before+5; {
		time.Sleep(time.Millisecond)
	}
	wire.fail(io.EOF)
	equal(t, "lost", <-told, false)
}
