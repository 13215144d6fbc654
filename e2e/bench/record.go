package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	steadyRate, steadyTime = 2000, 30 * time.Second
	writers, floodTime     = 64, 10 * time.Second
	replayedPuts           = 1_000_000
	// streamedPuts is how many of those are timed one after the other.
	streamedPuts = 20_000
	idleTime     = 2 * time.Minute
)

// putOne writes 256 bytes, of which half are random, to one of 10,000 keys.
func putOne(ctx context.Context, client *clientv3.Client) error {
	var value []byte
	for range 16 {
		value = fmt.Appendf(value, "%016x", rand.Uint64())
	}
	_, err := client.Put(ctx, fmt.Sprintf("/bench/%05d", rand.IntN(10_000)), string(value))
	return err
}

// putMany has the writers put for as long as next says, which may wait. It returns each put's latency, sorted.
func putMany(ctx context.Context, client *clientv3.Client, next func(count int64) bool) ([]time.Duration, error) {
	var count atomic.Int64
	var mu sync.Mutex
	var latencies []time.Duration
	group, ctx := errgroup.WithContext(ctx)
	for range writers {
		group.Go(func() error {
			for next(count.Add(1)) {
				began := time.Now()
				if err := putOne(ctx, client); err != nil {
					return err
				}
				took := time.Since(began)
				mu.Lock()
				latencies = append(latencies, took)
				mu.Unlock()
			}
			return nil
		})
	}
	err := group.Wait()
	slices.Sort(latencies)
	return latencies, err
}

// load is what a daemon and its etcd showed under writes.
type load struct {
	core, memory, median, slowest, most float64
}

func underLoad(ctx context.Context, client *clientv3.Client, pid int) (l load, _ error) {
	before, err := usageOf(pid)
	if err != nil {
		return l, err
	}
	began := time.Now()
	latencies, err := putMany(ctx, client, func(count int64) bool {
		due := time.Duration(count) * time.Second / steadyRate
		time.Sleep(due - time.Since(began))
		return due < steadyTime
	})
	if took := time.Since(began); err != nil || took > steadyTime+time.Second {
		return l, fmt.Errorf("etcd took %s for %s of writes: %w", took, steadyTime, err)
	}
	after, err := usageOf(pid)
	if err != nil {
		return l, err
	}
	l.core, l.memory = 100*(after.cpu-before.cpu).Seconds()/steadyTime.Seconds(), after.peak
	l.median, l.slowest = 1000*median(latencies).Seconds(), 1000*latencies[len(latencies)*99/100].Seconds()
	began = time.Now()
	latencies, err = putMany(ctx, client, func(int64) bool { return time.Since(began) < floodTime })
	l.most = float64(len(latencies)) / time.Since(began).Seconds()
	return l, err
}

// benchRecording has one member, since three would leave the two cores no room for the daemon's share to show.
func benchRecording(ctx context.Context, b *bench) (rows []row, _ error) {
	var loads [2]load
	var replay row
	for i, continuous := range []bool{false, true} {
		if err := b.onSite(ctx, 1, func(s *site) error {
			c := etcdOn(s.lab.Hosts())
			c.backup = fmt.Sprint("continuous: ", continuous)
			if _, err := s.buildEtcd(ctx, (*site).apply, c); err != nil {
				return err
			}
			client, err := s.connect(ctx, c)
			if err != nil {
				return err
			}
			defer client.Close()
			return s.whileServing(ctx, func(pid int) (err error) {
				if err := s.awaitConvergence(ctx, []cluster{c}); err != nil {
					return err
				}
				if loads[i], err = underLoad(ctx, client, pid); err == nil && continuous {
					replay, err = s.timeReplay(ctx, client)
				}
				return err
			})
		}); err != nil {
			return nil, err
		}
	}
	off, on := loads[0], loads[1]
	beside := func(work string, on, off float64, format string) row {
		return row{work, fmt.Sprintf(format, on), fmt.Sprintf(format, off), fmt.Sprintf("%.2f", on/off), "-", true}
	}
	return []row{
		bounded(fmt.Sprintf("recording %d writes a second: more of a core", steadyRate), on.core-off.core, 20, "%.1f%%"),
		bounded("  more memory", on.memory-off.memory, 50, "%.0f MiB"),
		beside("  median write, beside no recording", on.median, off.median, "%.2f ms"),
		beside("  99th percentile", on.slowest, off.slowest, "%.2f ms"),
		beside("  most writes a second", on.most, off.most, "%.0f"),
		replay,
	}, nil
}

// recorded waits for the recording to reach a revision, and fails unless it has kept up all the way from the first.
func (s *site) recorded(ctx context.Context, revision int64) error {
	for {
		var backups []struct {
			Spans []struct{ LastRevision int64 }
		}
		if err := s.ask(ctx, &backups, "backup", "list"); err != nil {
			return err
		}
		if len(backups) != 1 || len(backups[0].Spans) != 1 {
			return fmt.Errorf("the recording has not kept up: %v", backups)
		}
		if backups[0].Spans[0].LastRevision >= revision {
			return nil
		}
		if err := pause(ctx, time.Second); err != nil {
			return err
		}
	}
}

func (s *site) timeReplay(ctx context.Context, client *clientv3.Client) (row, error) {
	began := time.Now()
	for range streamedPuts {
		if err := putOne(ctx, client); err != nil {
			return row{}, err
		}
	}
	streamed := time.Since(began) * replayedPuts / streamedPuts
	last, err := client.Put(ctx, writtenKey, "")
	if err == nil {
		_, err = putMany(ctx, client, func(count int64) bool { return last.Header.Revision+count <= replayedPuts })
	}
	if err == nil {
		err = s.recorded(ctx, replayedPuts)
	}
	if err != nil {
		return row{}, err
	}
	// This replays all keys and writes their snapshot, as a restore does. Unlike the dry run of that, it copies no member's data to compare.
	took, err := s.timed(s.command(ctx, s.binary, "recover", "--prefix", "/", "--at", fmt.Sprint("etcd:", replayedPuts), "--dry-run"))
	return compared("replay of a million revisions, beside etcd taking them in one stream", []time.Duration{took}, []time.Duration{streamed}, 0.1), err
}

func benchIdleRecording(ctx context.Context, b *bench) (rows []row, _ error) {
	mirror, err := kubernetesMirror(ctx)
	if err != nil {
		return nil, err
	}
	err = b.onSite(ctx, 6, func(s *site) error {
		c, _, err := s.buildKubernetes(ctx, (*site).apply, mirror)
		if err != nil {
			return err
		}
		return s.whileServing(ctx, func(int) error {
			var sizes, sequences [2]int64
			for i, wait := range []time.Duration{4 * lookInterval, idleTime} {
				var report struct{ Sequence int64 }
				if err = pause(ctx, wait); err == nil {
					err = s.ask(ctx, &report, "status")
				}
				segments, _ := filepath.Glob(filepath.Join(s.stateDir(), "backups", c.name+".changes", "*.age"))
				if sequences[i] = report.Sequence; err != nil || len(segments) == 0 {
					return fmt.Errorf("there is no status, or no segment: %w", err)
				}
				for _, path := range segments {
					if info, err := os.Stat(path); err == nil {
						sizes[i] += info.Size()
					}
				}
			}
			perDay := float64(sizes[1]-sizes[0]) / (1 << 20) * float64(24*time.Hour/idleTime)
			rows = []row{
				{"recording six idle Kubernetes nodes: a day", fmt.Sprintf("%.0f MiB", perDay), "-", "-", "-", true},
				bounded("  events meanwhile", float64(sequences[1]-sequences[0]), 0, "%.0f"),
			}
			return nil
		})
	})
	return rows, err
}
