package store

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
)

// An archive holds the places of the log's durable subscribers. After an import, one
// that asks for new events only would otherwise pass over all that came before it was back.
// None of this is worth failing a backup or a restore for.

// durableConsumers returns settings that make each durable pull consumer anew, at the first event that it has yet to acknowledge.
func (l *Log) durableConsumers(ctx context.Context) []jetstream.ConsumerConfig {
	configs, err := ask(ctx, l.store, func(ctx context.Context) (configs []jetstream.ConsumerConfig, _ error) {
		found, err := l.events.js().Stream(ctx, l.events.name())
		if err != nil {
			return nil, err
		}
		consumers := found.ListConsumers(ctx)
		for info := range consumers.Info() {
			config := info.Config
			if config.Durable == "" || config.DeliverSubject != "" {
				continue
			}
			done := info.Delivered.Stream
			if info.NumAckPending > 0 {
				done = info.AckFloor.Stream
			}
			config.DeliverPolicy, config.OptStartSeq, config.OptStartTime = jetstream.DeliverByStartSequencePolicy, max(done+1, config.OptStartSeq), nil
			// These belong to the server that it was on.
			config.Replicas, config.Metadata = 0, nil
			configs = append(configs, config)
		}
		return configs, consumers.Err()
	})
	if err != nil {
		l.store.logger.Warn().Err(err).Str("cluster", l.cluster).Msg("the log is exported without its durable consumers")
	}
	return configs
}

func (l *Log) createConsumers(ctx context.Context, configs []jetstream.ConsumerConfig) {
	for _, config := range configs {
		// No export holds one that pushes. It would publish the archive's events on any subject, that of commands too.
		if config.DeliverSubject != "" {
			continue
		}
		_, err := ask(ctx, l.store, func(ctx context.Context) (jetstream.Consumer, error) {
			return l.events.js().CreateConsumer(ctx, l.events.name(), config)
		})
		if err != nil {
			l.store.logger.Warn().Err(err).Str("cluster", l.cluster).Str("consumer", config.Durable).Msg("the log is imported without this durable consumer")
		}
	}
}
