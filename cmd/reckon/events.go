package main

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/web"
)

func (a *app) eventsCommand() *cobra.Command {
	var follow bool
	var since momentFlag
	var nodes, types []string
	command := &cobra.Command{
		Use: "events", Short: "Print the log", Args: noArgs,
		Long: "Print the log. With -o json, each line is one CloudEvent.",
		RunE: func(command *cobra.Command, _ []string) error {
			filter, err := web.NewFilter(nodes, types)
			if err != nil {
				return usageErrorf("--%w", err)
			}
			encoder := json.NewEncoder(a.stdout)
			encoder.SetEscapeHTML(false)
			return a.client.Events(command.Context(), since.Moment, nodes, follow, func(event events.Event) error {
				switch {
				case !filter.Allows(event):
				case a.output == outputJSON:
					return encoder.Encode(event)
				default:
					a.printText(viewEvent(event))
				}
				return nil
			})
		},
	}
	command.Flags().BoolVar(&follow, "follow", false, "keep printing events as they come")
	command.Flags().Var(&since, "since", "begin at "+momentForms)
	command.Flags().StringSliceVar(&nodes, "node", nil, "only events about these `nodes`: names or globs")
	command.Flags().StringSliceVar(&types, "type", nil, "only events of these `types`: "+web.TypeForms)
	return with(command, a.outputFlag)
}

// viewEvent shows an event with its position in the log.
func viewEvent(event events.Event) string {
	text, _ := humanize.Event(event)
	return fmt.Sprintf("%6d  %s  %-24s %s: %s\n", event.Sequence, event.Time.Local().Format(time.DateTime), web.ShortType(event.Type), event.Subject, text)
}
