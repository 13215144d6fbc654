package client

import (
	"context"
	"errors"
	"strings"
	"testing"
)

func TestInterruptedRunSaysThatItContinues(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	// Of a cancellation, only one word is printed.
	if err := runContinues(ctx, ctx.Err()); errors.Is(err, context.Canceled) || !strings.HasPrefix(err.Error(), "interrupted; the run continues") {
		t.Errorf("got %q, want an error that is no cancellation, and says that the run continues", err)
	}
}
