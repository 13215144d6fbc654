package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

// row is one line of the table.
type row struct {
	work, reckon, baseline, ratio, goal string
	met                                 bool
}

// compared returns the row of two series of times, whose medians should be within a factor.
func compared(work string, reckon, baseline []time.Duration, factor float64) row {
	ours, theirs := median(reckon), median(baseline)
	ratio := ours.Seconds() / theirs.Seconds()
	return row{work, seconds(ours), seconds(theirs), fmt.Sprintf("%.2f", ratio), fmt.Sprintf("%g x", factor), ratio <= factor}
}

// bounded returns the row of a figure that should stay within a limit.
func bounded(work string, value, limit float64, format string) row {
	return row{work, fmt.Sprintf(format, value), "-", "-", fmt.Sprintf(format, limit), value <= limit}
}

func median[T ~int64 | ~float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func seconds(duration time.Duration) string { return fmt.Sprintf("%.2f s", duration.Seconds()) }

func printTable(to io.Writer, machine string, rows []row) {
	fmt.Fprintf(to, "%s\n\n", machine)
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORK\tRECKON\tBASELINE\tRATIO\tGOAL\tMET")
	for _, r := range rows {
		met := "no"
		if r.goal == "-" {
			met = "-"
		} else if r.met {
			met = "yes"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", r.work, r.reckon, r.baseline, r.ratio, r.goal, met)
	}
	_ = table.Flush() // There is nowhere else to say it.
}
