package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/humanize"
)

func (a *app) historyCommand() *cobra.Command {
	var since momentFlag
	command := &cobra.Command{
		Use: "history", Short: "List the revisions and requests, with who made each, from where and why", Args: noArgs,
		Long: `List the revisions of the file and the commands that operators ran, the oldest
first. "reckon diff" shows what a revision changed, and "reckon events --since SEQ"
what happened after an entry.`,
		RunE: func(command *cobra.Command, _ []string) error {
			var entries []audit.Entry
			err := a.client.ReadHistory(command.Context(), func(_ string, history *audit.History) (err error) {
				entries, err = history.Entries(command.Context(), func(entry audit.Entry) bool {
					return since.Compare(events.Event{Sequence: entry.Sequence, Time: entry.Time}) >= 0
				})
				return err
			})
			if err != nil {
				return err
			}
			return printResult(a, entries, viewHistory(entries))
		},
	}
	command.Flags().Var(&since, "since", "begin at "+momentForms)
	return with(command, a.outputFlag)
}

func viewHistory(entries []audit.Entry) string {
	rows := [][]string{titles("SEQ", "TIME", "BY", "WHAT")}
	for _, entry := range entries {
		what := entry.What + humanize.Prefixed(" on ", humanize.List(entry.Nodes)) + humanize.Prefixed(" from ", entry.Source)
		rows = append(rows, []string{fmt.Sprint(entry.Sequence), entry.Time.Local().Format(time.DateTime), oneLine(entry.By), oneLine(what)})
		// Each line of a remark is indented, so that none can pass for an entry.
		remark := func(label, text string) {
			for line := range strings.Lines(humanize.Printable(text)) {
				rows = append(rows, []string{"", "", "", "  " + styleFaint.Render(label) + " " + strings.TrimSuffix(line, "\n")})
				label = strings.Repeat(" ", len(label))
			}
		}
		remark("why:", entry.Message)
		remark("note:", entry.Reason)
		remark("changes:", viewFirstChanges(entry))
	}
	return table(rows)
}

// viewFirstChanges cuts a revision's changes down to what fits under its entry.
func viewFirstChanges(entry audit.Entry) string {
	const most, widest = 4, 80
	var lines []string
	for _, change := range gatherChanges(entry.Changes) {
		line := change.line()
		if len(line) > widest {
			line = change.head()
		}
		lines = append(lines, line)
	}
	if len(lines) > most {
		lines = append(lines[:most-1], fmt.Sprintf("and %d more: reckon diff %d", len(lines)-most+1, entry.Revision))
	}
	return strings.Join(lines, "\n")
}
