package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

// storyLength is how many of a node's events its status shows.
const storyLength = 20

type statusOptions struct {
	node  string
	watch bool
	at    moment
}

func (a *app) statusCommand() *cobra.Command {
	var options statusOptions
	command := &cobra.Command{
		Use:   "status [NODE]",
		Short: "Show every member's and node's state, what is running, and what is blocked",
		Long: `Show every member's and node's state, what is running, and what is blocked with
its fix. For one node, show its latest events too. Where no daemon is running,
it shows what the log last knew.`,
		Args: atMost(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				options.node = strings.ToLower(args[0])
			}
			if strings.ContainsAny(options.node, "*?[") {
				return usageErrorf("%q is a glob; give one node's name, or none for all", args[0])
			}
			if options.watch && options.at.given() {
				return usageErrorf("--at shows a past moment, which cannot be watched; leave out one of the two")
			}
			return a.status(command.Context(), options)
		},
	}
	command.Flags().BoolVarP(&options.watch, "watch", "w", false, "keep showing it as it changes")
	command.Flags().Var(&options.at, "at", "show a past moment: "+momentForms)
	return a.printsData(command)
}

func (a *app) status(ctx context.Context, options statusOptions) error {
	s, err := a.open(ctx, "", visit)
	defer s.close()
	if err != nil {
		return err
	}
	report, err := s.reportAt(ctx, options.at)
	if err != nil {
		return err
	}
	var story []events.Event
	if options.node != "" {
		if story, err = s.story(ctx, options.node, report.Sequence); err != nil {
			return err
		}
		if len(story) == 0 && len(about(report, options.node).Machines()) == 0 {
			return noNode(report, options.node)
		}
	}
	if !report.Live && !options.at.given() {
		a.notef("No daemon is running, so this is what the log last knew.")
	}
	if options.watch {
		return s.watchStatus(ctx, report, options.node)
	}
	if err := a.printReport(about(report, options.node)); err != nil || a.output == outputJSON || len(story) == 0 {
		return err
	}
	a.printf("\n")
	for _, event := range story {
		a.printf("%s", eventLine(event))
	}
	return nil
}

func (a *app) printReport(report plan.Report) error {
	if a.output == outputJSON {
		return printJSON(a.stdout, report)
	}
	a.printf("%s", viewReport(report))
	return nil
}

// about narrows a report to one node, if one is named.
func about(report plan.Report, node string) plan.Report {
	if node == "" {
		return report
	}
	other := func(name, address string) bool { return address != "" && name != node }
	report.Members = slices.DeleteFunc(slices.Clone(report.Members), func(m plan.MemberReport) bool { return other(m.Name, m.Address) })
	report.Nodes = slices.DeleteFunc(slices.Clone(report.Nodes), func(n plan.NodeReport) bool { return other(n.Name, n.Address) })
	report.Running = slices.DeleteFunc(slices.Clone(report.Running), func(r plan.RunningReport) bool { return other(r.Name, r.Address) })
	report.Waiting = slices.DeleteFunc(slices.Clone(report.Waiting), func(w plan.WaitReport) bool { return other(w.Name, w.Address) })
	report.Blocked = slices.DeleteFunc(slices.Clone(report.Blocked), func(b plan.BlockReport) bool { return other(b.Name, b.Address) })
	return report
}

func (s *session) reportAt(ctx context.Context, at moment) (plan.Report, error) {
	if !at.given() {
		return s.current(ctx)
	}
	log, err := s.log(ctx)
	if err != nil {
		return plan.Report{}, err
	}
	report, err := reconciler.Describe(ctx, s.cluster, logUpTo{log, at})
	switch {
	case err != nil:
	case report.Sequence == 0:
		err = fmt.Errorf("the log of cluster %s begins after that moment; reckon events shows its times", s.cluster)
	case report.Sequence < uint64(at.sequence):
		err = fmt.Errorf("the log of cluster %s ends at event %d, before %s; reckon events shows their sequences", s.cluster, report.Sequence, &at)
	}
	return report, err
}

// logUpTo is a log as it was at a past moment.
type logUpTo struct {
	reconciler.Log
	at moment
}

func (l logUpTo) Replay(ctx context.Context, handle func(events.Event) error) error {
	past := false
	// The rest is read too, since damage shows only at the end.
	return l.Log.Replay(ctx, func(event events.Event) error {
		if past = past || l.at.compare(event) > 0; past {
			return nil
		}
		return handle(event)
	})
}

// story returns the latest events about a node, up to a place in the log.
func (s *session) story(ctx context.Context, node string, last uint64) ([]events.Event, error) {
	var story []events.Event
	err := s.replay(ctx, func(event events.Event) error {
		if event.Subject == node && uint64(event.Sequence) <= last && tell(event).level > zerolog.DebugLevel {
			story = append(story[max(0, len(story)+1-storyLength):], event)
		}
		return nil
	})
	return story, err
}

// watchStatus shows the status whenever it changes: in place on a terminal, and as one JSON value a line with -o json.
func (s *session) watchStatus(ctx context.Context, first plan.Report, node string) error {
	a := s.app
	live, shown := &screen{app: a}, ""
	show := func(report plan.Report) (bool, error) {
		report = about(report, node)
		text := viewReport(report)
		switch {
		case a.output != outputJSON && isTerminal(a.stdout):
			live.draw(text)
		case text == shown:
		case a.output == outputJSON:
			shown = text
			return false, json.NewEncoder(a.stdout).Encode(report)
		default:
			shown = text
			a.printf("%s\n", text)
		}
		return false, nil
	}
	_, err := show(first)
	if err == nil {
		err = s.yieldToDaemon(ctx)
	}
	if err == nil {
		_, err = s.until(ctx, show)
	}
	return endOfWatching(err)
}
