package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/reckon/reckon/e2e/lab"
)

const (
	restingMembers = 5
	lookInterval   = 10 * time.Second
	restTime       = 6 * lookInterval
	overloaded     = 2 * time.Minute

	// At etcd's default, the heartbeats of 100 members take more than a core of the machine that they share with the daemon.
	slowHeartbeat = `heartbeat-interval: "500", election-timeout: "2500"`
	// restingTask has a check, which every observation runs.
	restingTask = "tasks: [{name: mark, check: test -e /etc/marked, run: touch /etc/marked}]\n"
)

// benchRest has one daemon keep many small clusters, since a host needs a role and one machine cannot run 100 kubelets.
func benchRest(ctx context.Context, b *bench) (rows []row, err error) {
	if b.resting <= 0 || b.resting%restingMembers != 0 {
		return nil, fmt.Errorf("-resting is %d; give a multiple of %d", b.resting, restingMembers)
	}
	err = b.onSite(ctx, b.resting, func(s *site) error {
		var clusters []cluster
		for members := range slices.Chunk(s.lab.Hosts(), restingMembers) {
			c := etcdOn(members)
			c.name, c.more, c.etcdArgs = "of-"+members[0].Name(), restingTask, slowHeartbeat
			clusters = append(clusters, c)
		}
		// The first makes the state folder, and is something to wait for the daemon by.
		if err := s.buildAll(ctx, clusters[:1]); err != nil {
			return err
		}
		return s.whileServing(ctx, func(pid int) (err error) {
			if err := s.awaitConvergence(ctx, clusters[:1]); err != nil {
				return err
			}
			if err := s.buildAll(ctx, clusters[1:]); err != nil {
				return err
			}
			rows, err = s.watchAtRest(ctx, pid, clusters)
			return err
		})
	})
	return rows, err
}

// buildAll goes one at a time, which also spreads the clusters' observations. All at once, they
// would take the machine that the hosts share for longer than etcd has to answer.
func (s *site) buildAll(ctx context.Context, clusters []cluster) error {
	for _, c := range clusters {
		took, err := s.buildEtcd(ctx, (*site).apply, c)
		if err != nil {
			return err
		}
		progressf("rest: the cluster %s took %s", c.name, seconds(took))
		if took > overloaded {
			return fmt.Errorf("the cluster %s took %s, so this machine has no room for more hosts; ask for fewer with -resting", c.name, seconds(took))
		}
	}
	return nil
}

// whileServing calls work with the id of a daemon that keeps all of the site's clusters.
func (s *site) whileServing(ctx context.Context, work func(pid int) error) error {
	var log bytes.Buffer
	daemon := s.command(ctx, s.binary, "serve", "-f", s.filesDir(), "--look-interval", lookInterval.String())
	daemon.Stderr = &log
	if s.verbose {
		daemon.Stderr = os.Stderr
	}
	if err := daemon.Start(); err != nil {
		return err
	}
	if err := errors.Join(work(daemon.Process.Pid), daemon.Process.Signal(syscall.SIGTERM), daemon.Wait()); err != nil {
		return fmt.Errorf("%w\n%s", err, &log)
	}
	return nil
}

func (s *site) watchAtRest(ctx context.Context, pid int, clusters []cluster) ([]row, error) {
	for _, h := range s.lab.Hosts() {
		if _, err := h.Run(ctx, noteCommands); err != nil {
			return nil, err
		}
	}
	// The last cluster's first observations are not to count.
	if err := pause(ctx, lookInterval); err != nil {
		return nil, err
	}
	began := time.Now()
	first, err := usageOf(pid)
	if err != nil {
		return nil, err
	}
	last, memory := first, first.resident
	for time.Since(began) < restTime {
		if err := pause(ctx, time.Second); err != nil {
			return nil, err
		}
		if last, err = usageOf(pid); err != nil {
			return nil, err
		}
		memory = max(memory, last.resident)
	}
	ended := time.Now()
	var commands, observations int
	for _, h := range s.lab.Hosts() {
		itsCommands, itsObservations, err := countCommands(ctx, h, began, ended)
		if err != nil {
			return nil, err
		}
		commands, observations = commands+itsCommands, observations+itsObservations
	}
	return []row{
		bounded(fmt.Sprintf("%d hosts at rest: commands for each observation", len(s.lab.Hosts())), float64(commands)/float64(observations), 1, "%.2f"),
		bounded("  the daemon's memory", memory, 100, "%.0f MiB"),
		bounded("  the daemon's share of a core", 100*(last.cpu-first.cpu).Seconds()/ended.Sub(began).Seconds(), 3, "%.1f%%"),
	}, s.awaitConvergence(ctx, clusters)
}

func (s *site) awaitConvergence(ctx context.Context, clusters []cluster) error {
	for _, c := range clusters {
		if _, err := s.timed(s.command(ctx, s.binary, "wait", "--cluster", c.name, "--timeout", "2m")); err != nil {
			return err
		}
	}
	return nil
}

// noteCommands has a host note each command of reckon's, all of which begin with timeout -k.
const noteCommands = `printf '#!/bin/sh\n[ "$1" != -k ] || date +%%s.%%N >>/run/commands\nexec /usr/bin/timeout "$@"\n' >/usr/local/sbin/timeout; chmod 755 /usr/local/sbin/timeout`

// countCommands goes by the host's own notes. The
// observations are as many as the intervals from the first command to the last make.
func countCommands(ctx context.Context, h *lab.Host, from, to time.Time) (commands, observations int, _ error) {
	notes, err := h.Run(ctx, "cat /run/commands")
	if err != nil {
		return 0, 0, err
	}
	var moments []float64
	for stamp := range strings.FieldsSeq(notes) {
		moment, err := strconv.ParseFloat(stamp, 64)
		if err != nil {
			return 0, 0, err
		}
		if moment >= float64(from.Unix()) && moment <= float64(to.Unix()) {
			moments = append(moments, moment)
		}
	}
	if len(moments) < int(restTime/lookInterval)-1 {
		return 0, 0, fmt.Errorf("%s got only %d commands in %s", h.Name(), len(moments), restTime)
	}
	return len(moments), 1 + int(math.Round((moments[len(moments)-1]-moments[0])/lookInterval.Seconds())), nil
}
