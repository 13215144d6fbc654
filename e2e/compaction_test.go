package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const smallQuota = "args: {quota-backend-bytes: 33554432}"

// overwrite puts 32 KiB in one key 14 times a second, so often. Every write must be taken, and reach a watcher.
func (r *rig) overwrite(client *clientv3.Client, times int) {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	watch, value, pace := client.Watch(ctx, "busy", clientv3.WithCreatedNotify()), strings.Repeat("x", 32<<10), time.NewTicker(time.Second/14)
	defer pace.Stop()
	<-watch
	var slowest time.Duration
	for i := range times {
		began := <-pace.C
		put, err := client.Put(ctx, "busy", value)
		if err != nil {
			r.t.Fatalf("write %d: %v", i, err)
		}
		slowest = max(slowest, time.Since(began))
		if seen := <-watch; len(seen.Events) != 1 || seen.Events[0].Kv.ModRevision != put.Header.Revision {
			r.t.Fatalf("the watcher has missed write %d: %v", i, seen.Err())
		}
		if _, err := client.Get(ctx, "busy", clientv3.WithRev(max(put.Header.Revision-28, 1)), clientv3.WithCountOnly()); err != nil && i > 28 {
			r.t.Fatalf("the 28 revisions before write %d: %v", i, err)
		}
	}
	r.t.Logf("%d writes were taken, the slowest in %s", times, slowest)
}

func TestSoakSteadyWriterIsNeverRefused(t *testing.T) { newRig(t, 3).takesSteadyWrites(1, 2, 3) }

func TestSoakSteadyWriterIsNeverRefusedByOneMember(t *testing.T) { newRig(t, 1).takesSteadyWrites(1) }

// takesSteadyWrites writes for two minutes, which comes to more than the quota. All other settings are the defaults.
func (r *rig) takesSteadyWrites(hosts ...int) {
	r.members(hosts...).file.etcd = smallQuota
	env := r.apply().env()
	if len(hosts) == 1 {
		r.etcdctl(env, "user", "add", "root", "--no-password")
		r.etcdctl(env, "auth", "enable")
	}
	r.serve()
	mark := r.mark()
	r.overwrite(r.client(env), 14*120)
	r.wait()
	r.inOrder(mark, "compact h1")
	r.never(mark, "disarm")
	compactions, pauses := len(r.hostsOf(mark, "compact")), len(r.hostsOf(mark, "defragment"))
	if r.t.Logf("%d compactions, %d defragmentations, %d events", compactions, pauses, len(r.log(mark))); pauses > len(hosts) {
		r.t.Fatal("a member was paused more than once")
	}
	r.healthy(hosts...)
}

func TestSoakAdoptedHistoryWaitsForApprovalButNotForNOSPACE(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.file.etcd = smallQuota
	client := r.client(r.at(r.apply().env(), 1, 2))
	fill := func(times int, key func(int) string) {
		for i := range times {
			_, err := client.Put(t.Context(), key(i), strings.Repeat("x", 32<<10))
			r.check(err)
		}
	}
	fill(500, func(int) string { return "busy" })

	r.step("a cluster above half its quota keeps its history")
	r = r.withNewOperator()
	r.expect(0, r.adoptArgs(), "It is paused")
	r.reckon("resume")
	r.serve()
	r.says(r.awaitBlock("test", "DefaultHeld").Message, "older half would go")
	r.says(r.etcdctl(r.env(), "get", "busy", "--rev", "2", "--keys-only"), "busy")

	r.step("it goes on growing, with a member down")
	r.check(r.host(3).Stop())
	r.awaitBlock("h3", "Unreachable")
	mark := r.mark()
	r.overwrite(client, 560)
	r.inOrder(mark, "compact h1")
	r.never(mark, "defragment", "disarm")
	r.check(r.host(3).Start())
	r.wait()

	r.step("live data above half the quota leaves it idle")
	_, err := client.Compact(t.Context(), r.revision(r.env()), clientv3.WithCompactPhysical())
	r.check(err)
	fill(520, func(i int) string { return fmt.Sprint("live/", i) })
	r.overwrite(client, 14)
	r.wait()
	r.wait()
	mark = r.mark()
	for range 5 {
		fill(1, func(int) string { return "busy" })
		r.wait()
	}
	if logged := r.log(mark); len(logged) > 0 {
		t.Fatalf("%d events are logged while idle", len(logged))
	}
	r.healthy(1, 2, 3)
}
