package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// find returns a stream as its leader has it.
func (s *Store) find(ctx context.Context, of account, name string) (jetstream.Stream, error) {
	return ask(ctx, s, func(ctx context.Context) (jetstream.Stream, error) {
		found, err := s.js[of].Stream(ctx, name)
		if err != nil {
			return nil, err
		}
		return found, checkLed(found.CachedInfo())
	})
}

// subjectsOf returns those of a stream's subjects that match a filter.
func (s *Store) subjectsOf(ctx context.Context, found jetstream.Stream, filter string) (map[string]uint64, error) {
	return ask(ctx, s, func(ctx context.Context) (map[string]uint64, error) {
		info, err := found.Info(ctx, jetstream.WithSubjectFilter(filter))
		if err != nil {
			return nil, err
		}
		return info.State.Subjects, checkLed(info)
	})
}

// checkLed refuses what a replica says of a stream while that has no leader, since it may be behind.
func checkLed(info *jetstream.StreamInfo) error {
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return errLeaderless
	}
	return nil
}

// replicas returns how many a new stream gets: as many as the roster has.
func (s *Store) replicas(ctx context.Context) (int, error) {
	if !s.shared {
		return 1, nil
	}
	found, err := s.find(ctx, accountEvents, rosterStream)
	if err != nil {
		return 0, err
	}
	return found.CachedInfo().Config.Replicas, nil
}

// createSharedStreams creates the streams that the processes on an outside NATS share, unless they are there.
func (s *Store) createSharedStreams(ctx context.Context) error {
	config := jetstream.StreamConfig{Name: rosterStream, Subjects: []string{rosterPrefix + ">"}, MaxMsgsPerSubject: 1, Replicas: 3}
	_, err := s.find(ctx, accountEvents, rosterStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if err = s.createStream(ctx, accountEvents, config); hasCode(err, codeNotClustered) {
			config.Replicas = 1
			err = s.createStream(ctx, accountEvents, config)
		} else if hasCode(err, codeNoPeers) && strings.Contains(err.Error(), "for placement)") {
			// Any reason but the lack of a third server would have been named there.
			config.Replicas = 2
			err = s.createStream(ctx, accountEvents, config)
		}
	}
	if err != nil {
		return err
	}
	if _, err := s.find(ctx, accountEvents, leaseStream); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	config = jetstream.StreamConfig{Name: leaseStream, Subjects: []string{leasePrefix + "*"}, MaxMsgsPerSubject: 1, MaxAge: leaseTime}
	if config.Replicas, err = s.replicas(ctx); err != nil {
		return err
	}
	return s.createStream(ctx, accountEvents, config)
}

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
