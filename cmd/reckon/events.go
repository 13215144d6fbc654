package main

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/events"
)

type eventFilter struct {
	since        moment
	nodes, types []string
}

func (a *app) eventsCommand() *cobra.Command {
	var filter eventFilter
	var follow bool
	command := &cobra.Command{
		Use: "events", Short: "Print the log", Args: cobra.NoArgs,
		Long: "Print the log. With -o json, each line is one CloudEvent.",
		RunE: func(command *cobra.Command, _ []string) error {
			for _, pattern := range filter.types {
				if !slices.ContainsFunc(events.Types(), func(t events.Type) bool { return matchesType(pattern, t) }) {
					return usageErrorf("--type %s matches no type of event; give a kind (member), a type (action.failed) or a glob (*.blocked)", pattern)
				}
			}
			return a.events(command.Context(), filter, follow)
		},
	}
	command.Flags().BoolVar(&follow, "follow", false, "go on printing events as they come")
	command.Flags().Var(&filter.since, "since", "begin at "+momentForms)
	command.Flags().StringSliceVar(&filter.nodes, "node", nil, "only events about these nodes: names or globs")
	command.Flags().StringSliceVar(&filter.types, "type", nil, "only these: a kind (member), a type (action.failed) or a glob (*.blocked)")
	return a.printsData(command)
}

func matchesType(pattern string, t events.Type) bool {
	pattern = strings.TrimPrefix(pattern, "reckon.")
	matched, _ := path.Match(pattern, strings.TrimPrefix(string(t), "reckon.")) // a malformed glob matches nothing
	return matched || pattern == string(t.Kind())
}

func (f *eventFilter) admits(event events.Event) bool {
	isNode := func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), event.Subject)
		return matched
	}
	isType := func(pattern string) bool { return matchesType(pattern, event.Type) }
	return f.since.compare(event) >= 0 &&
		(len(f.nodes) == 0 || slices.ContainsFunc(f.nodes, isNode)) &&
		(len(f.types) == 0 || slices.ContainsFunc(f.types, isType))
}

func (a *app) events(ctx context.Context, filter eventFilter, follow bool) error {
	var last events.Sequence
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	show := func(event events.Event) error {
		switch last = event.Sequence; {
		case !filter.admits(event):
		case a.output == outputJSON:
			return encoder.Encode(event)
		default:
			a.printf("%s", eventLine(event))
		}
		return nil
	}
	s, err := a.open(ctx, "", visit)
	defer s.close()
	if err == nil {
		err = s.replay(ctx, show)
	}
	if !follow || err != nil && !errors.Is(err, errNoState) {
		return err
	}
	for {
		if err := s.yieldToDaemon(ctx); err != nil {
			return endOfWatching(err)
		}
		log, err := s.log(ctx)
		if err == nil {
			err = log.Follow(ctx, last, show)
		}
		if !hungUp(ctx, s.store) {
			return endOfWatching(err)
		}
	}
}

func (s *session) replay(ctx context.Context, handle func(events.Event) error) error {
	log, err := s.log(ctx)
	if err != nil {
		return err
	}
	return log.Replay(ctx, handle)
}
