package ssh

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/crypto/ssh"
)

// errThrottled marks a connection that was closed before the host showed a
// key, which is how sshd sheds load beyond its MaxStartups.
var errThrottled = errors.New("closed before the key exchange")

// handshake is one attempt to connect and log in.
type handshake struct {
	to     endpoint
	who    *credentials
	trust  trust
	limits limits
	dial   func(ctx context.Context, address string) (net.Conn, error)
}

func dialDirectly(ctx context.Context, address string) (net.Conn, error) {
	var dialer net.Dialer
	return dialer.DialContext(ctx, "tcp", address)
}

// run logs in, provided that the host has a key that is trusted.
//
// A host has a key of each type and shows one, and a fingerprint does not tell
// its type. So before a pin is said not to match, the other types are asked for.
func (h handshake) run(ctx context.Context) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, h.limits.connect)
	defer cancel()

	var mismatch error
	for algorithms := h.trust.algorithms(); len(algorithms) > 0; {
		conn, offered, err := h.tryUntilAdmitted(ctx, algorithms)
		switch {
		case errors.Is(err, errNotPinned):
			mismatch = cmp.Or(mismatch, err)
			algorithms = slices.DeleteFunc(algorithms, func(algorithm string) bool { return keyTypeOf(algorithm) == offered.Type() })
		case mismatch != nil && offered == nil:
			return nil, mismatch
		default:
			return conn, err
		}
	}
	return nil, mismatch
}

func (h handshake) tryUntilAdmitted(ctx context.Context, algorithms []string) (conn *connection, offered ssh.PublicKey, err error) {
	// The last try's own error says more than Retry's, which may be the context's.
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		conn, offered, err = h.try(ctx, algorithms)
		if errors.Is(err, errThrottled) {
			return struct{}{}, err
		}
		return struct{}{}, nil
	}, backoff.WithBackOff(shortPauses()), backoff.WithMaxElapsedTime(h.limits.connect*7/8)) // the last try needs time too
	return conn, offered, err
}

// try makes one TCP connection. It also returns the key that the host showed, if any.
func (h handshake) try(ctx context.Context, algorithms []string) (*connection, ssh.PublicKey, error) {
	stream, err := h.dial(ctx, h.to.address)
	if failure, ok := errors.AsType[*Error](err); ok {
		return nil, nil, failure
	}
	if err != nil {
		return nil, nil, unreachable("cannot connect to "+h.to.address, err)
	}
	wire := newLink(stream, h.limits.silence)
	defer context.AfterFunc(ctx, func() { wire.fail(ctx.Err()) })()

	// The callback runs on another goroutine, and again at each change of session keys.
	shown := make(chan ssh.PublicKey, 1)
	entry := login{who: h.who, link: wire}
	conn, channels, requests, err := ssh.NewClientConn(wire, h.to.address, &ssh.ClientConfig{
		User:              h.to.user,
		HostKeyAlgorithms: algorithms,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			select {
			case shown <- plainKey(key):
			default:
			}
			return h.trust.check(key)
		},
		BannerCallback: entry.readBanner,
		AuthCallback:   entry.next,
	})
	var offered ssh.PublicKey
	if len(shown) > 0 {
		offered = <-shown
	}
	if err != nil {
		return nil, offered, h.explain(ctx, err, &entry, offered != nil)
	}
	return &connection{
		client:  ssh.NewClient(conn, channels, requests),
		link:    wire,
		address: h.to.address,
		user:    h.to.user,
		hostKey: ssh.FingerprintSHA256(offered),
		entry:   entry.entry(),
	}, offered, nil
}

func (h handshake) explain(ctx context.Context, err error, entry *login, keyShown bool) *Error {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure
	}
	if refused := entry.refusal(err, h.to); refused != nil {
		return refused
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	failure := unreachable("cannot connect to "+h.to.address, err)
	if hungUp(err) && !keyShown {
		failure.cause = errThrottled
	}
	return failure
}

// shortPauses paces tries at something that sshd is expected to allow in a moment.
func shortPauses() backoff.BackOff {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 20*time.Millisecond, 500*time.Millisecond
	return pauses
}
