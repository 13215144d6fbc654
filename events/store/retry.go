package store

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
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
