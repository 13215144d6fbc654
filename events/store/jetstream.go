package store

import (
	"context"
	"errors"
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
