package main

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/status"
)

// record makes a request that needs no following, and prints its outcome.
func (a *app) record(ctx context.Context, request reconciler.Request, outcome string) error {
	recorded, err := a.client.Record(ctx, request)
	if err != nil {
		return err
	}
	var hosts []string
	for _, host := range recorded.Hosts {
		hosts = append(hosts, host.Name)
	}
	a.printf("%s: %s%s\n", cmp.Or(strings.Join(hosts, ", "), recorded.Cluster), outcome, recorded.Note)
	if !recorded.Live && request.Op != reconciler.OpPause {
		a.notef("No daemon is running, so this takes effect with the next reckon apply or reckon serve.")
	}
	return nil
}

// operate makes a request and shows its progress or, with --dry-run, lists its steps.
func (a *app) operate(ctx context.Context, request reconciler.Request) error {
	if a.dryRun {
		return a.showPlan(a.client.DryRun(ctx, request))
	}
	return a.finish(a.client.Do(ctx, request, a.progress()))
}

// progress shows an operation: as a live row for each host on a terminal, and as a line for each event in a pipe.
func (a *app) progress() client.Follow {
	follow := client.Follow{Timeout: a.timeout}
	switch {
	case a.output == outputJSON:
	case isTerminal(a.stdout):
		follow.OnReport = func(report status.Report) { a.draw(viewReport(report)) }
	default:
		follow.OnReport = func(status.Report) { a.inLines = true }
		follow.OnEvent = func(event events.Event) {
			if text, level := humanize.Event(event); level > zerolog.DebugLevel {
				a.printf("%s  %s  %s\n", event.Time.Local().Format("15:04:05.0"), event.Subject, text)
			}
		}
	}
	return follow
}

// finish ends the progress with the cluster's last status, if there is one, and returns the operation's error.
func (a *app) finish(report status.Report, err error) error {
	if a.draw(""); report.Cluster == "" {
		return err
	}
	if a.inLines {
		a.printf("\n")
	}
	return errors.Join(err, printResult(a, report, viewReport(report)))
}
