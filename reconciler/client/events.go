package client

import (
	"context"
	"errors"
	"slices"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/web"
)

// Events calls handle for each event of the log that is not before since. With follow it then waits for
// more, across restarts of the daemon, until ctx ends. Each of the nodes, a name
// or a glob, must match a host; with follow, one that does not is only a warning.
func (c *Client) Events(ctx context.Context, since Moment, nodes []string, follow bool, handle func(events.Event) error) error {
	var last events.Event
	unseen := slices.Clone(nodes)
	see := func(event events.Event) {
		unseen = slices.DeleteFunc(unseen, func(pattern string) bool { return web.Matches(pattern, event.Subject) })
	}
	track := func(event events.Event) error {
		last = event
		if see(event); since.Compare(event) < 0 {
			return nil
		}
		return handle(event)
	}
	s, err := c.open(ctx, "", useLog)
	defer s.close()
	var skipped events.Sequence
	if err == nil {
		skipped, err = s.replaySince(ctx, since, track)
	}
	if err == nil && len(unseen) > 0 {
		err = s.checkNodes(ctx, unseen)
	}
	// A node that is gone may have had all of its events earlier.
	if errors.Is(err, errNoNode) && skipped > 0 {
		if err = s.replayRange(ctx, 1, skipped, see); err == nil {
			err = s.checkNodes(ctx, unseen)
		}
	}
	switch {
	case !follow:
		return err
	case errors.Is(err, errNoNode), errors.Is(err, ErrNoCluster):
		c.Notef("warning: %v", err)
	case err != nil:
		return err
	}
	for {
		if err := s.yieldToDaemon(ctx); err != nil {
			return endOfWatching(err)
		}
		log, err := s.log(ctx)
		if err == nil {
			err = log.FollowFrom(ctx, events.After(last), track)
		}
		if !s.disconnected(ctx) {
			return endOfWatching(err)
		}
	}
}

// replaySince skips most of the events before a moment. It never skips the log's last, which a follower goes on from.
func (s *session) replaySince(ctx context.Context, since Moment, handle func(events.Event) error) (skipped events.Sequence, _ error) {
	log, err := s.log(ctx)
	if err != nil {
		return 0, err
	}
	if since == (Moment{}) {
		return 0, log.Replay(ctx, handle)
	}
	length, err := log.Length(ctx)
	if err != nil {
		return 0, err
	}
	skipped = min(since.Skip(ctx, log), max(length, 1)-1)
	return skipped, log.ReplayFrom(ctx, skipped+1, handle)
}

// checkNodes tells a node that has had no event yet from one that does not exist.
func (s *session) checkNodes(ctx context.Context, patterns []string) error {
	state, err := s.state(ctx)
	if err != nil {
		return err
	}
	report := reportOf(state)
	for _, pattern := range patterns {
		if !slices.ContainsFunc(hostNames(report), func(name string) bool { return web.Matches(pattern, name) }) {
			return noNode(report, pattern)
		}
	}
	return nil
}
