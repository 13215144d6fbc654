package client

import (
	"context"
	"errors"
	"slices"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/web"
)

// Events calls handle for each event of the log. With follow it then waits for
// more, across restarts of the daemon, until ctx ends. Each of the nodes, a name
// or a glob, must match a host; with follow, one that does not is only a warning.
func (c *Client) Events(ctx context.Context, nodes []string, follow bool, handle func(events.Event) error) error {
	var last events.Event
	unseen := slices.Clone(nodes)
	track := func(event events.Event) error {
		last, unseen = event, slices.DeleteFunc(unseen, func(pattern string) bool { return web.Matches(pattern, event.Subject) })
		return handle(event)
	}
	s, err := c.open(ctx, "", useLog)
	defer s.close()
	if err == nil {
		err = s.replay(ctx, track)
	}
	if err == nil && len(unseen) > 0 {
		err = s.checkNodes(ctx, unseen)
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
