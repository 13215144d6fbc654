package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/web"
)

type eventsOptions struct {
	follow       bool
	since        momentFlag
	nodes, types []string
}

func (a *app) eventsCommand() *cobra.Command {
	var options eventsOptions
	command := &cobra.Command{
		Use: "events", Short: "Print the log", Args: noArgs,
		Long: "Print the log. With -o json, each line is one CloudEvent.",
		RunE: func(command *cobra.Command, _ []string) error { return a.events(command.Context(), options) },
	}
	command.Flags().BoolVar(&options.follow, "follow", false, "keep printing events as they come")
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
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	return a.client.Events(ctx, options.nodes, options.follow, func(event events.Event) error {
		switch {
		case options.since.Compare(event) < 0 || !filter.Allows(event):
		case a.output == outputJSON:
			return encoder.Encode(event)
		default:
			a.printf("%s", viewEvent(event))
		}
		return nil
	})
}

// viewEvent shows an event with its position in the log.
func viewEvent(event events.Event) string {
	text, _ := humanize.Event(event)
	return fmt.Sprintf("%6d  %s  %-24s %s: %s\n", event.Sequence, event.Time.Local().Format(time.DateTime), web.ShortType(event.Type), event.Subject, text)
}
