// Subscribe prints a cluster's events, one a line, and waits for more.
//
//	eval "$(reckon env)"
//	go run ./events/examples/subscribe
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon/reckon/events"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout)
	stop()
	if !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "subscribe:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	url, cluster := os.Getenv("NATS_URL"), os.Getenv("RECKON_CLUSTER")
	if url == "" || cluster == "" {
		return errors.New(`NATS_URL and RECKON_CLUSTER must be set; with the daemon running: eval "$(reckon env)"`)
	}
	nc, err := nats.Connect(url,
		nats.UserInfo(os.Getenv("NATS_USER"), os.Getenv("NATS_PASSWORD")),
		nats.MaxReconnects(-1))
	if err != nil {
		return fmt.Errorf("connect to %s: %w", url, err)
	}
	defer nc.Close()

	return events.Subscribe(ctx, nc, cluster, func(event events.Event) error {
		_, err := fmt.Fprintln(out, event.Sequence, event.Time.Format(time.RFC3339), event.Type, event.Subject)
		return err
	})
}
