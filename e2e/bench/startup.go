package main

import (
	"context"
	"errors"
	"fmt"
	"io"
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

const shortLog, longLog = 10_000, 1_000_000

// startups are the measurements on a log of one length.
type startups struct {
	// first is the start without checkpoints, and later those with them.
	first, bare, later []time.Duration
	peaks              []float64
	statusAt, since    []time.Duration
	// opening is the first view of the page after a start, and slider a move to another moment.
	opening, slider []time.Duration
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

	// What a daemon makes of the unreachable hosts must not get into the log that is grown.
	shortDir := stateDir + "-short"
	defer os.RemoveAll(shortDir)
	if err := os.CopyFS(shortDir, os.DirFS(stateDir)); err != nil {
		return nil, err
	}
	short, err := b.measureLog(ctx, l, shortDir, shortLog)
	if err != nil {
		return nil, err
	}
	long, err := b.measureLog(ctx, l, stateDir, longLog)
	if err != nil {
		return nil, err
	}
	few, many := median(short.peaks), median(long.peaks)
	// Peaks differ by a quarter from run to run, and a hundredfold log would show any growth.
	const noise = 1.5
	return []row{
		compared("start-up on a million events, beside 10,000", long.later, short.later, 2),
		{"  peak memory", fmt.Sprintf("%.0f MiB", many), fmt.Sprintf("%.0f MiB", few), fmt.Sprintf("%.2f", many/few), "no growth", many/few <= noise},
		compared("  the first, without checkpoints, beside a bare read", long.first, long.bare, 3),
		compared("status --at on a million events, beside 10,000", long.statusAt, short.statusAt, 2),
		compared("events --since on a million events, beside 10,000", long.since, short.since, 2),
		compared("the page's slider on a million events, beside 10,000", long.slider, short.slider, 2),
		compared("  opening the page", long.opening, short.opening, 2),
	}, nil
}

func (b *bench) measureLog(ctx context.Context, l *lab.Lab, stateDir string, length events.Sequence) (all startups, _ error) {
	progressf("startup: writing %d events", length)
	var past moments
	err := withLog(ctx, stateDir, func(s *store.Store, log *store.Log) (err error) {
		if past, err = growLog(ctx, log, length); err != nil {
			return err
		}
		bare, err := readBare(ctx, s)
		all.bare = append(all.bare, bare)
		return err
	})
	if err = errors.Join(err, os.RemoveAll(filepath.Join(stateDir, "checkpoints"))); err != nil {
		return all, err
	}
	err = b.withDaemonOn(ctx, l, stateDir, func(d startedDaemon) error {
		all.first = append(all.first, d.took)
		// These leave the other checkpoints, as a daemon does by itself after a minute. It may have begun on that.
		_, errPage := d.showPage("")
		_, errHistory := d.get("/page/" + fleetName + "/changes?revision=1")
		if err := errors.Join(errPage, errHistory, d.awaitRest()); err != nil {
			return err
		}
		for _, moment := range past.spread {
			took, err := d.showPage(fmt.Sprint(moment.sequence))
			if all.slider = append(all.slider, took); err != nil {
				return err
			}
		}
		return nil
	})
	for i := 0; i < b.times(3) && err == nil; i++ {
		err = b.withDaemonOn(ctx, l, stateDir, func(d startedDaemon) error {
			took, err := d.showPage("")
			all.later, all.peaks, all.opening = append(all.later, d.took), append(all.peaks, d.peak), append(all.opening, took)
			return err
		})
	}
	// Without a daemon, a command must open the store too.
	timeCommand := func(times *[]time.Duration, command, flag string, at moment) {
		if err == nil {
			began := time.Now()
			err = l.Command(ctx, b.binary, command, flag, at.time.Format(time.RFC3339Nano), "--state-dir", stateDir).Run()
			*times = append(*times, time.Since(began))
		}
	}
	for i := range past.spread {
		timeCommand(&all.statusAt, "status", "--at", past.spread[i])
		timeCommand(&all.since, "events", "--since", past.recent[i])
	}
	return all, err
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

// startedDaemon has just said that it is ready.
type startedDaemon struct {
	usage
	pid    int
	took   time.Duration
	client http.Client
}

const daemonURL = "http://127.0.0.1:9440"

// withDaemonOn times a daemon from its start until it is ready, and stops it after use.
func (b *bench) withDaemonOn(ctx context.Context, l *lab.Lab, stateDir string, use func(startedDaemon) error) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	daemon := l.Command(ctx, b.binary, "serve", "--state-dir", stateDir, "--log-level", "error")
	daemon.Cancel = func() error { return daemon.Process.Signal(syscall.SIGTERM) }
	daemon.Stderr = os.Stderr
	began := time.Now()
	if err := daemon.Start(); err != nil {
		return err
	}
	defer func() {
		cancel()
		_ = daemon.Wait() // It reports the signal.
	}()

	d := startedDaemon{pid: daemon.Process.Pid, client: http.Client{Transport: &http.Transport{DialContext: l.Dial}, Timeout: 5 * time.Minute}}
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		var err error
		if d.usage, err = usageOf(d.pid); err != nil {
			return err
		}
		if _, err := d.get("/readyz"); err == nil {
			d.took = time.Since(began)
			progressf("startup: %s, %s of CPU and %.0f MiB", seconds(d.took), seconds(d.cpu), d.peak)
			return use(d)
		}
	}
	return ctx.Err()
}

// awaitRest returns once the daemon uses less than a tenth of a core.
func (d startedDaemon) awaitRest() error {
	const period = 2 * time.Second
	for before := d.usage; ; {
		time.Sleep(period)
		now, err := usageOf(d.pid)
		if err != nil || now.cpu-before.cpu < period/10 {
			return err
		}
		before = now
	}
}

func (d startedDaemon) get(route string) ([]byte, error) {
	answer, err := d.client.Get(daemonURL + route)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if answer.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s gave %s: %s", route, answer.Status, body)
	}
	return body, err
}

// showPage times the requests that the page makes to show a moment or, with none, the present.
func (d startedDaemon) showPage(at string) (time.Duration, error) {
	began := time.Now()
	page := "/page/" + fleetName
	for _, route := range []string{page + "/outline", "/api/v1/clusters/" + fleetName, page + "/timeline", page + "/feed"} {
		if _, err := d.get(route + "?at=" + at); err != nil {
			return 0, err
		}
	}
	return time.Since(began), nil
}
