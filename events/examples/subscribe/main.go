// Subscribe prints a cluster's events, one a line, and waits for more.
// Given a name, it goes on where the last run with that name ended.
//
//	eval "$(reckon env)"
//	subscribe [NAME]
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon/reckon/events"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	if !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "subscribe:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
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

	var options []events.Option
	if len(args) > 0 {
		options = append(options, events.Durable(args[0]))
	}
	return events.Subscribe(ctx, nc, cluster, func(event events.Event) error {
		_, err := fmt.Println(event.Sequence, event.Time.Format(time.RFC3339), event.Type, event.Subject)
		return err
	}, options...)
}
