package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// maxLanes bounds the further logins to a host that forwards nothing.
const maxLanes = 16

// relays reaches addresses from a host whose sshd forwards no connections, by
// running a relay there as the user who logs in.
//
// A relay holds a session for as long as its connection lasts, and commands
// run meanwhile. So relays travel in lanes, which are logins of their own, and
// another is opened when sshd's MaxSessions has filled those before it.
type relays struct {
	main *connector

	mu    sync.Mutex
	lanes []*connector
}

// lane returns the connector of a lane, which accepts the key that the host showed to the main login.
func (r *relays) lane(number int) *connector {
	r.mu.Lock()
	defer r.mu.Unlock()
	if number == len(r.lanes) {
		r.lanes = append(r.lanes, r.main.twin())
	}
	r.lanes[number].setPin(r.main.latest().hostKey)
	return r.lanes[number]
}

func (r *relays) dial(ctx context.Context, address string) (net.Conn, error) {
	type outcome struct {
		conn net.Conn
		err  error
	}
	done := make(chan outcome)
	go func() {
		conn, err := r.dialInFreeLane(ctx, address)
		select {
		case done <- outcome{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close() // no one is left to use it
			}
		}
	}()
	select {
	case got := <-done:
		if got.err != nil && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return got.conn, got.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *relays) dialInFreeLane(ctx context.Context, address string) (relay net.Conn, err error) {
	for pauses := shortPauses(); ; {
		for number := range maxLanes {
			err := r.lane(number).use(ctx, func(conn *connection) (err error) {
				relay, err = conn.relay(ctx, r.main.pool.limits, address)
				return err
			})
			if _, full := errors.AsType[*ssh.OpenChannelError](err); !full {
				return relay, err
			}
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// relay returns an [*ssh.OpenChannelError] if the connection has no room for another session.
func (c *connection) relay(ctx context.Context, limits limits, address string) (net.Conn, error) {
	s, err := c.start(limits, relayLauncher)
	if _, full := errors.AsType[*ssh.OpenChannelError](err); full {
		return nil, err
	} else if err != nil {
		return nil, c.lost(io.EOF)
	}
	defer context.AfterFunc(ctx, s.close)()
	if err := s.connect(address); err != nil {
		s.close()
		return nil, err
	}
	return newTunnel(relayed{io.MultiReader(bytes.NewReader(s.stdout.pending), s.stdout.source), s.stdin, s.close}), nil
}

// connect tells a relay its address, and waits for it to get through.
func (s *session) connect(address string) error {
	host, port, _ := net.SplitHostPort(address) // Dial has checked it
	s.say(host + " " + port + "\n")
	_, began := s.stdout.until(cueDialing)
	said, cue := s.stdout.until(cueConnected)
	switch reason := lastLine(string(said)); {
	case cue != "":
		return nil
	case !s.exited():
		return s.cutOff()
	case began == "" || strings.HasSuffix(reason, "No such file or directory"): // a bash built without /dev/tcp
		return &Error{
			Problem: NoForwarding,
			Message: fmt.Sprintf("sshd on %s does not forward connections (AllowTcpForwarding), and there is no bash to relay them", s.conn.address),
			Fix:     "install bash, or " + allowForwarding,
		}
	default:
		// The first complaint has the cause, after its last colon.
		first, _, _ := strings.Cut(string(said), "\n")
		return s.conn.cannotReach(address, first[strings.LastIndex(first, ":")+1:])
	}
}

// relayed is the stream of a relay that has connected.
type relayed struct {
	io.Reader
	io.Writer
	end func()
}

func (r relayed) Close() error {
	r.end()
	return nil
}
