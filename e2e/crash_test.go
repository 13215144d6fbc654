package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/e2e/lab/labtest"
	"github.com/reckon/reckon/events"
)

// crashPoint says when the daemon is killed.
type crashPoint struct {
	// At the nth event of the run, counted from 1; or else at the nth start of the action.
	nth    int
	action string
	// after lets the action get under way on its host.
	after time.Duration
}

func (p crashPoint) String() string {
	if p.action == "" {
		return fmt.Sprintf("event %d", p.nth)
	}
	return fmt.Sprintf("%s after %s number %d began", p.after, p.action, p.nth)
}

// counts reports whether a line of the daemon's log is one of those that the point is the nth of.
func (p crashPoint) counts(line logLine) bool {
	return line.Sequence != 0 && (p.action == "" || line.Type == string(events.ActionStarted) && strings.TrimSuffix(strings.Fields(line.Message)[0], ":") == p.action)
}

// crashAt saves the file and runs the daemon until kill -9 ends it at that
// point, or it has converged. Another then finishes the job. It returns how
// many events the first had logged when it was killed.
func (r *rig) crashAt(point crashPoint) (seen int, crashed bool) {
	r.t.Helper()
	seen, crashed = r.runUntil(point)
	d := r.serve()
	r.wait()
	d.stop()
	return seen, crashed
}

// killAt is the first half of crashAt, for a point that must come.
func (r *rig) killAt(point crashPoint) {
	r.t.Helper()
	if _, crashed := r.runUntil(point); !crashed {
		r.t.Fatalf("the run never came to %s", point)
	}
}

func (r *rig) runUntil(point crashPoint) (seen int, crashed bool) {
	r.t.Helper()
	matches, killed := 0, false
	r.save().startDaemon(func(d *daemon, line logLine) {
		if line.Sequence == 0 || killed {
			return
		}
		seen++
		if point.counts(line) {
			matches++
		}
		crashed = matches == point.nth && point.nth > 0
		if killed = crashed || line.Type == string(events.ClusterConverged); killed {
			time.AfterFunc(point.after, func() { _ = d.process.Process.Kill() })
		}
	}, "-f", r.path).awaitEnd()
	return seen, crashed
}

// crashThrough runs a change once for each crash point: the samples, or with
// -soak every event of a clean run too. Before each, prepare edits the file; it
// returns the hosts that must then be the members.
func (r *rig) crashThrough(samples []crashPoint, prepare func() []int, check func(hosts []int)) {
	r.t.Helper()
	run := func(point crashPoint) (seen int) {
		r.t.Helper()
		hosts := prepare()
		seen, crashed := r.crashAt(point)
		r.t.Logf("killed at %s: %t", point, crashed)
		if point.action != "" && !crashed {
			r.t.Fatalf("the run never came to %s", point)
		}
		check(hosts)
		return seen
	}
	for _, point := range samples {
		run(point)
	}
	if labtest.Soak() {
		for nth := range run(crashPoint{}) {
			run(crashPoint{nth: nth + 1})
		}
	}
}

func TestSoakCrashWhileFounding(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.crashThrough([]crashPoint{
		{1, "certs", 50 * time.Millisecond}, {3, "install", 300 * time.Millisecond}, {1, "found", 0}, {3, "found", 300 * time.Millisecond},
	}, func() []int {
		// Each run is a first: bare hosts, and an empty state folder.
		if r.try("status").status == 0 {
			r.reckon("destroy", "--yes")
			*r = *r.withNewOperator()
		}
		return []int{1, 2, 3}
	}, func(hosts []int) {
		r.healthy(hosts...)
		r.foundedUnderOneTicket(hosts...)
	})
}

func foundingSurvivesACrash(r *rig) {
	r.members(1, 2, 3).killAt(crashPoint{3, "found", 300 * time.Millisecond})
	r.apply().healthy(1, 2, 3)
	r.foundedUnderOneTicket(1, 2, 3)
}

func (r *rig) foundedUnderOneTicket(hosts ...int) {
	r.t.Helper()
	tickets := map[string]bool{}
	for _, i := range hosts {
		tickets[r.sh(i, "cat /var/lib/reckon-host/born")] = true
	}
	if len(tickets) != 1 {
		r.t.Fatalf("the members were founded under the tickets %v", tickets)
	}
}

// keepsData returns a check that the members are as expected, the other hosts clean, and the cluster the same.
func (r *rig) keepsData(hosts ...int) func([]int) {
	r.t.Helper()
	id := r.members(hosts...).apply().healthy(hosts...)
	r.etcdctl(r.env(), "put", "marker", "kept")
	return func(hosts []int) {
		r.t.Helper()
		if r.healthy(hosts...) != id {
			r.t.Fatal("the cluster's id changed")
		}
		env, members := r.env(), map[int]bool{}
		for _, i := range hosts {
			members[i] = true
			r.says(r.etcdctl(r.at(env, i), "get", "marker"), "kept")
		}
		for i := range r.lab.Hosts() {
			if !members[i+1] {
				r.untouched(i + 1)
			}
		}
	}
}

func TestSoakCrashWhileGrowing(t *testing.T) {
	r := newRig(t, 5)
	r.crashThrough([]crashPoint{{1, "add-learner", 50 * time.Millisecond}, {1, "join", 200 * time.Millisecond}, {2, "promote", 0}}, func() []int {
		r.members(1, 2, 3).apply().members(1, 2, 3, 4, 5)
		return []int{1, 2, 3, 4, 5}
	}, r.keepsData(1, 2, 3))
}

func TestSoakCrashWhileShrinking(t *testing.T) {
	r := newRig(t, 5)
	// The second snapshot is taken with four members left.
	r.crashThrough([]crashPoint{{1, "remove", 80 * time.Millisecond}, {2, "snapshot", 0}}, func() []int {
		r.members(1, 2, 3, 4, 5).apply().members(1, 2, 3)
		return []int{1, 2, 3}
	}, r.keepsData(1, 2, 3, 4, 5))
}

func replacementSurvivesCrashes(r *rig) {
	third := 3
	r.crashThrough([]crashPoint{{1, "promote", 50 * time.Millisecond}, {1, "clean", 100 * time.Millisecond}}, func() []int {
		third = 7 - third
		r.members(1, 2, third)
		return []int{1, 2, third}
	}, r.keepsData(1, 2, 3))
}
