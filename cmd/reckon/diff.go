package main

import (
	"fmt"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/humanize"
)

// difference is what diff prints. From is 0 for what came before the first revision.
type difference struct {
	Cluster string         `json:"cluster"`
	From    int            `json:"from"`
	To      int            `json:"to"`
	Changes []audit.Change `json:"changes"`
}

func (a *app) diffCommand() *cobra.Command {
	var reveal bool
	command := &cobra.Command{
		Use: "diff REVISION [REVISION]", Short: "Show how two revisions differ, or what one changed",
		Args: needs(2, "which revision? Give one number or two; reckon history lists them"),
		Long: `Show how the second revision differs from the first. With one, show how it differs
from the revision that was current before it. Revisions are compared as reckon
stored them: with ranges expanded and defaults filled in.`,
		Example: "  reckon diff 3 7\n  reckon diff 8     # before reckon approve 8",
		RunE: func(command *cobra.Command, args []string) error {
			numbers := make([]int, len(args))
			for i, arg := range args {
				var err error
				if numbers[i], err = parseRevision(arg); err != nil {
					return err
				}
			}
			d := difference{From: numbers[0], To: numbers[len(numbers)-1]}
			err := a.client.ReadHistory(command.Context(), func(cluster string, history *audit.History) (err error) {
				if highest := slices.Max(numbers); highest > history.Revisions() {
					return fmt.Errorf("there is no revision %d: cluster %s has %s; reckon history lists them", highest, cluster, humanize.Count(history.Revisions(), "revision"))
				}
				if d.Cluster = cluster; len(numbers) == 1 {
					d.From = history.Base(d.To)
				}
				d.Changes, err = history.Diff(command.Context(), d.From, d.To, audit.Secrecy(reveal))
				return err
			})
			if err != nil {
				return err
			}
			if a.output == outputJSON {
				return printJSON(a.stdout, d)
			}
			a.printf("%s", viewDifference(d))
			if slices.ContainsFunc(d.Changes, func(change audit.Change) bool { return change.Hidden }) {
				a.notef("Files, scripts and what looks like a secret are hidden; --reveal shows them.")
			}
			return nil
		},
	}
	command.Flags().BoolVar(&reveal, "reveal", false, "also show the lines of files and scripts, and values that look like secrets")
	return with(command, a.outputFlag)
}

var (
	changeSigns  = map[audit.Kind]string{audit.Added: "+", audit.Removed: "-", audit.Changed: "~"}
	changeStyles = map[audit.Kind]lipgloss.Style{audit.Added: styleGood, audit.Removed: styleBad, audit.Changed: styleWarn}
)

func viewDifference(d difference) string {
	var text strings.Builder
	switch {
	case d.From == 0:
		fmt.Fprintf(&text, "%s  revision %d, with none before it\n", d.Cluster, d.To)
	case len(d.Changes) == 0:
		fmt.Fprintf(&text, "%s  revisions %d and %d are the same\n", d.Cluster, d.From, d.To)
	default:
		fmt.Fprintf(&text, "%s  revision %d to %d\n", d.Cluster, d.From, d.To)
	}
	return text.String() + viewDiffLines(d.Changes)
}

func viewDiffLines(changes []audit.Change) string {
	var text strings.Builder
	for _, change := range gatherChanges(changes) {
		text.WriteString(changeStyles[change.Kind].Render(change.line()) + "\n")
		for line := range strings.Lines(humanize.Printable(change.Lines)) {
			text.WriteString("    " + line)
		}
	}
	return text.String()
}

// gatheredChange stands for the same change in several nodes, as the file's ranges and its ssh section make them.
type gatheredChange struct {
	audit.Change
	nodes []string
}

func gatherChanges(changes []audit.Change) (gathered []*gatheredChange) {
	alike := map[[3]string]*gatheredChange{}
	for _, change := range changes {
		likeness := [3]string{string(change.Kind), pathInNode(change), viewValues(change)}
		if alike[likeness] == nil {
			alike[likeness] = &gatheredChange{Change: change}
			gathered = append(gathered, alike[likeness])
		}
		alike[likeness].nodes = append(alike[likeness].nodes, change.Node)
	}
	return gathered
}

func pathInNode(change audit.Change) string {
	return strings.TrimPrefix(change.Path, "nodes["+change.Node+"]")
}

func (c *gatheredChange) head() string {
	path := c.Path
	if c.Node != "" {
		path = "nodes[" + humanize.List(c.nodes) + "]" + pathInNode(c.Change)
	}
	return oneLine(changeSigns[c.Kind] + " " + path)
}

func (c *gatheredChange) line() string { return c.head() + oneLine(viewValues(c.Change)) }

func viewValues(change audit.Change) string {
	switch values := string(change.From) + string(change.To); {
	case change.From != nil && change.To != nil:
		return fmt.Sprintf(": %s → %s", change.From, change.To)
	case change.Kind == audit.Changed && change.To != nil:
		return fmt.Sprintf(": (hidden) → %s", change.To)
	case values == "" && change.Hidden:
		return ": (hidden)"
	default:
		return humanize.Prefixed(": ", values)
	}
}
