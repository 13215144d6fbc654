package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func newBackOff(longest time.Duration) *backoff.ExponentialBackOff {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.MaxInterval = 5*time.Millisecond, longest
	return pause
}

// await tries until try succeeds or fails, or ctx ends.
func await(ctx context.Context, try func() (bool, error)) error {
	pause := newBackOff(200 * time.Millisecond)
	for {
		if done, err := try(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause.NextBackOff()):
		}
	}
}

const (
	codeNoPeers      jetstream.ErrorCode = 10005
	codeUnavailable  jetstream.ErrorCode = 10008
	codeNotClustered jetstream.ErrorCode = 10074
	// codePeersOffline is the answer about a stream none of whose servers is up.
	codePeersOffline jetstream.ErrorCode = 10118
	// codeBatchCut is the answer to a batch whose first part went to a server that has failed since.
	codeBatchCut jetstream.ErrorCode = 10176
)

var errLeaderless = errors.New("JetStream has no leader")

// isTransient reports whether a failure is one that a NATS cluster gets over by itself.
func isTransient(err error) bool {
	for _, kind := range []error{
		context.DeadlineExceeded, errLeaderless, jetstream.ErrNoStreamResponse,
		nats.ErrNoResponders, nats.ErrTimeout, nats.ErrReconnectBufExceeded, nats.ErrDisconnected,
	} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return hasCode(err, codeNoPeers, codeUnavailable, codePeersOffline, codeBatchCut) || errors.As(err, new(*net.OpError))
}

// ask makes a request that is safe to repeat. It sees one to an outside NATS
// through a server's failure, and gives [ErrUnavailable] if that takes too long.
func ask[T any](ctx context.Context, s *Store, request func(context.Context) (T, error)) (answer T, err error) {
	if !s.shared {
		return request(ctx)
	}
	began := time.Now()
	err = await(ctx, func() (bool, error) {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		try, cancel := context.WithTimeout(ctx, tryTimeout)
		defer cancel()
		var failure error
		switch answer, failure = request(try); {
		case hasCode(failure, jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeJetStreamNotEnabledForAccount):
			return false, fmt.Errorf("NATS at %s has no JetStream for this user; enable it for the server and the account", s.url)
		case failure == nil || !isTransient(failure):
			return true, failure
		case ctx.Err() != nil:
			return false, ctx.Err()
		case time.Since(began) > s.retryTime:
			return false, s.unavailable(failure)
		}
		return false, nil
	})
	return answer, err
}

func (s *Store) unavailable(cause error) error {
	if !s.Conn().IsConnected() {
		return fmt.Errorf("%w at %s; check that its servers are running", ErrUnavailable, s.url)
	}
	if errors.Is(cause, context.DeadlineExceeded) {
		cause = errors.New("no answer") // A caller would take the cause for the end of its own context.
	}
	return fmt.Errorf("%w at %s (%w); check that most of its servers are running, and that JetStream is enabled for them and this user", ErrUnavailable, s.url, cause)
}
