package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// An account may require that every stream has a size limit, and counts that
// limit as used. There a stream starts small, and its limit is raised when it is
// reached. At its limit a stream refuses a write, and never drops an old message.
const (
	firstLimit = 4 << 20
	// ownLimit marks a limit that reckon chose. It leaves an administrator's alone.
	ownLimit = "reckon.limit"

	codeAccountFull    jetstream.ErrorCode = 10002
	codeTooManyStreams jetstream.ErrorCode = 10027
	codeNoStorage      jetstream.ErrorCode = 10047
	codeStoreFailed    jetstream.ErrorCode = 10077
	codeLimitRequired  jetstream.ErrorCode = 10113
	codeLimitTooLarge  jetstream.ErrorCode = 10122
)

func (s *Store) createStream(ctx context.Context, of account, config jetstream.StreamConfig) error {
	create := func(ctx context.Context) (jetstream.Stream, error) { return s.js[of].CreateStream(ctx, config) }
	config.Discard = jetstream.DiscardNew
	_, err := ask(ctx, s, create)
	if hasCode(err, codeLimitRequired) {
		config.MaxBytes, config.Metadata = firstLimit, map[string]string{ownLimit: "grows"}
		_, err = ask(ctx, s, create)
	}
	if err != nil {
		return fmt.Errorf("create the stream %s: %w", config.Name, explainLimit(err))
	}
	return nil
}

func isAtLimit(err error) bool {
	return hasCode(err, codeStoreFailed) && strings.Contains(err.Error(), "maximum bytes exceeded")
}

// raiseLimit doubles a stream's limit, or adds as much as the account has left.
func (s stream) raiseLimit(ctx context.Context) error {
	found, err := s.store.find(ctx, s.kind.account, s.name())
	if err != nil {
		return err
	}
	config := found.CachedInfo().Config
	limit := config.MaxBytes
	if config.Metadata[ownLimit] == "" {
		return fmt.Errorf("the stream %s has reached its max_bytes of %d; raise that: nats stream edit %[1]s --max-bytes", s.name(), limit)
	}
	for more := max(limit, firstLimit); more >= 1<<20; more /= 2 {
		config.MaxBytes = limit + more
		_, err = ask(ctx, s.store, func(ctx context.Context) (jetstream.Stream, error) { return s.js().UpdateStream(ctx, config) })
		if !hasCode(err, codeNoStorage, codeLimitTooLarge) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("the stream %s cannot grow past %d bytes: %w", s.name(), limit, err)
	}
	return nil
}

// explainLimit names the setting behind a refusal.
func explainLimit(err error) error {
	switch {
	case hasCode(err, codeLimitTooLarge):
		return fmt.Errorf("%w; raise disk_max_stream_bytes of the NATS account", err)
	case hasCode(err, codeNoStorage, codeAccountFull):
		return fmt.Errorf("%w; raise max_file of the NATS account, or max_file_store of its servers", err)
	case hasCode(err, codeTooManyStreams):
		return fmt.Errorf("%w; raise max_streams of the NATS account to 2, and 3 more for each cluster", err)
	}
	return err
}
