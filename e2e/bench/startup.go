package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon/reckon/e2e/lab"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
)

const shortLog, longLog = 100_000, 1_000_000

// startups are the measurements on a log of one length.
type startups struct {
	reckon, bare []time.Duration
	peaks        []float64
}

func benchStartup(ctx context.Context, b *bench) (_ []row, err error) {
	stateDir := filepath.Join(b.dir, "startup")
	defer os.RemoveAll(stateDir)
	if _, err := buildFleet(ctx, stateDir, newWorld(0), historyFleet); err != nil {
		return nil, err
	}
	// The daemon goes on to look for its hosts, and the lab's network has no route to them.
	l, err := lab.Up(ctx, fmt.Sprintf("bench-startup-%d", os.Getpid()), 1)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, l.Down()) }()

	short, err := b.startOnLog(ctx, l, stateDir, shortLog)
	if err != nil {
		return nil, err
	}
	long, err := b.startOnLog(ctx, l, stateDir, longLog)
	if err != nil {
		return nil, err
	}
	few, many := median(short.peaks), median(long.peaks)
	// Peaks differ by a quarter from run to run, and a tenfold log would show any growth.
	const noise = 1.5
	return []row{
		compared("start-up on a million events, beside a bare read", long.reckon, long.bare, 3),
		{"  peak memory, beside 100,000 events", fmt.Sprintf("%.0f MiB", many), fmt.Sprintf("%.0f MiB", few), fmt.Sprintf("%.2f", many/few), "no growth", many/few <= noise},
	}, nil
}

func (b *bench) startOnLog(ctx context.Context, l *lab.Lab, stateDir string, length events.Sequence) (all startups, _ error) {
	progressf("startup: writing %d events", length)
	if err := withLog(ctx, stateDir, func(_ *store.Store, log *store.Log) error { return growLog(ctx, log, length) }); err != nil {
		return all, err
	}
	for range b.times(3) {
		var bare time.Duration
		err := withLog(ctx, stateDir, func(s *store.Store, _ *store.Log) (err error) {
			bare, err = readBare(ctx, s)
			return err
		})
		if err != nil {
			return all, err
		}
		took, used, err := b.startDaemonOn(ctx, l, stateDir)
		if err != nil {
			return all, err
		}
		progressf("startup: %s and %.0f MiB; the bare read took %s", seconds(took), used.peak, seconds(bare))
		all = startups{append(all.reckon, took), append(all.bare, bare), append(all.peaks, used.peak)}
	}
	return all, nil
}

// readBare times an ordered consumer that drops each message, on a server that is running already.
func readBare(ctx context.Context, s *store.Store) (time.Duration, error) {
	began := time.Now()
	js, err := jetstream.New(s.Conn())
	if err != nil {
		return 0, err
	}
	stream, err := js.Stream(ctx, events.Stream(fleetName))
	if err != nil {
		return 0, err
	}
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return 0, err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return 0, err
	}
	defer messages.Stop()
	for range stream.CachedInfo().State.Msgs {
		if _, err := messages.Next(jetstream.NextContext(ctx)); err != nil {
			return 0, err
		}
	}
	return time.Since(began), nil
}

// startDaemonOn times the daemon from its start until it says that it is ready.
func (b *bench) startDaemonOn(ctx context.Context, l *lab.Lab, stateDir string) (time.Duration, usage, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	daemon := l.Command(ctx, b.binary, "serve", "--state-dir", stateDir, "--log-level", "error")
	daemon.Cancel = func() error { return daemon.Process.Signal(syscall.SIGTERM) }
	daemon.Stderr = os.Stderr
	began := time.Now()
	if err := daemon.Start(); err != nil {
		return 0, usage{}, err
	}
	defer func() {
		cancel()
		_ = daemon.Wait() // It reports the signal.
	}()

	client := http.Client{Transport: &http.Transport{DialContext: l.Dial}, Timeout: time.Second}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		used, err := usageOf(daemon.Process.Pid)
		if err != nil {
			return 0, used, err
		}
		if answer, err := client.Get("http://127.0.0.1:9440/readyz"); err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusOK {
			return time.Since(began), used, nil
		}
	}
	return 0, usage{}, ctx.Err()
}
