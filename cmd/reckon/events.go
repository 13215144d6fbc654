package main

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/plan"
	"github.com/reckon/reckon/reconciler/web"
)

type eventsOptions struct {
	follow       bool
	since        moment
	nodes, types []string
}

func (a *app) eventsCommand() *cobra.Command {
	var options eventsOptions
	command := &cobra.Command{
		Use: "events", Short: "Print the log", Args: noArgs,
		Long: "Print the log. With -o json, each line is one CloudEvent.",
		RunE: func(command *cobra.Command, _ []string) error { return a.events(command.Context(), options) },
	}
	command.Flags().BoolVar(&options.follow, "follow", false, "go on printing events as they come")
	command.Flags().Var(&options.since, "since", "begin at "+momentForms)
	command.Flags().StringSliceVar(&options.nodes, "node", nil, "only events about these `nodes`: names or globs")
	command.Flags().StringSliceVar(&options.types, "type", nil, "only events of these `types`: "+web.TypeForms)
	return a.printsData(command)
}

func (a *app) events(ctx context.Context, options eventsOptions) error {
	var filter web.Filter
	if err := filter.OnlyNodes(options.nodes); err != nil {
		return usageErrorf("--node: %w", err)
	}
	if err := filter.OnlyTypes(options.types); err != nil {
		return usageErrorf("--type: %w", err)
	}
	var last events.Event
	unseen := slices.Clone(options.nodes)
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	show := func(event events.Event) error {
		unseen = slices.DeleteFunc(unseen, func(pattern string) bool { return web.Matches(pattern, event.Subject) })
		switch last = event; {
		case options.since.compare(event) < 0 || !filter.Admits(event):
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
	if err == nil && len(unseen) > 0 {
		err = s.checkNodes(ctx, unseen)
	}
	switch {
	case !options.follow:
		return err
	case errors.Is(err, errNoNode), errors.Is(err, errNoState):
		// It may be yet to come.
		a.notef("warning: %v", err)
	case err != nil:
		return err
	}
	for {
		if err := s.yieldToDaemon(ctx); err != nil {
			return endOfWatching(err)
		}
		log, err := s.log(ctx)
		if err == nil {
			err = log.FollowFrom(ctx, events.After(last), show)
		}
		if !hungUp(ctx, s.store) {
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
	report := plan.NewReport(state, plan.Plan{})
	for _, pattern := range patterns {
		if !slices.ContainsFunc(report.Machines(), func(m plan.MachineReport) bool { return web.Matches(pattern, m.Name) }) {
			return noNode(report, pattern)
		}
	}
	return nil
}
