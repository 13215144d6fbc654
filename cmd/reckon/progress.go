package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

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
func (a *app) operate(ctx context.Context, request reconciler.Request, flags operationFlags) error {
	if flags.dryRun {
		return a.showPlan(a.client.DryRun(ctx, request))
	}
	p := a.newProgress(flags.timeout)
	return p.finish(a.client.Do(ctx, request, p.Follow))
}

// progress shows an operation: as a live row for each host on a terminal, and as a line for each event in a pipe.
type progress struct {
	client.Follow
	app    *app
	screen screen
	// inLines says that the status follows lines of events.
	inLines bool
}

func (a *app) newProgress(timeout time.Duration) *progress {
	p := &progress{Follow: client.Follow{Timeout: timeout}, app: a, screen: screen{app: a}}
	switch {
	case a.output == outputJSON:
	case isTerminal(a.stdout):
		p.OnReport = func(report status.Report) { p.screen.draw(viewReport(report)) }
	default:
		p.OnReport = func(status.Report) { p.inLines = true }
		p.OnEvent = func(event events.Event) {
			if text, level := humanize.Event(event); level > zerolog.DebugLevel {
				a.printf("%s  %s  %s\n", event.Time.Local().Format("15:04:05.0"), event.Subject, text)
			}
		}
	}
	return p
}

// finish prints the cluster's last status, if there is one, and returns the operation's error.
func (p *progress) finish(report status.Report, err error) error {
	if p.screen.draw(""); report.Cluster == "" {
		return err
	}
	if p.inLines {
		p.app.printf("\n")
	}
	return errors.Join(err, p.app.printReport(report))
}
