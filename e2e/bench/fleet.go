package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
)

const (
	smallFleet, largeFleet = 500, 5000
	fleetName              = "fleet"
	actionTime             = 50 * time.Millisecond
)

// fleetRun is what it took to build a simulated fleet.
type fleetRun struct {
	// Least is the time that the actions would take if no slot were ever free.
	Took, Least, CPU time.Duration
	Peak             float64
}

func benchFleet(ctx context.Context, b *bench) ([]row, error) {
	var took, least, largeCPU, smallCPU []time.Duration
	var peaks []float64
	for range b.times(3) {
		small, err := b.spawnFleet(ctx, smallFleet)
		if err != nil {
			return nil, err
		}
		large, err := b.spawnFleet(ctx, largeFleet)
		if err != nil {
			return nil, err
		}
		took, least, peaks = append(took, large.Took), append(least, large.Least), append(peaks, large.Peak)
		largeCPU, smallCPU = append(largeCPU, large.CPU), append(smallCPU, small.CPU)
	}
	return []row{
		compared("5,000 simulated nodes, beside what the cap allows", took, least, 1.5),
		compared("  CPU, beside 500 nodes", largeCPU, smallCPU, 12),
		bounded("  peak memory", median(peaks), 500, "%.0f MiB"),
	}, nil
}

// spawnFleet has a process of its own call [runFleet], so that the CPU and the memory are the fleet's alone.
func (b *bench) spawnFleet(ctx context.Context, nodes int) (run fleetRun, _ error) {
	self, err := os.Executable()
	if err != nil {
		return run, err
	}
	command := exec.CommandContext(ctx, self, "-fleet", strconv.Itoa(nodes))
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err == nil {
		err = json.Unmarshal(output, &run)
		progressf("fleet: %d nodes took %s, and %s of CPU", nodes, seconds(run.Took), seconds(run.CPU))
	}
	return run, err
}

// runFleet prints a [fleetRun].
func runFleet(ctx context.Context, stateDir string, nodes int) error {
	w, began := newWorld(actionTime), time.Now()
	spec, err := buildFleet(ctx, stateDir, w, nodes)
	if err != nil {
		return err
	}
	took := time.Since(began)
	used, err := usageOf(os.Getpid())
	if err != nil {
		return err
	}
	least := time.Duration(w.actions) * actionTime / time.Duration(spec.Policy.Concurrency)
	return json.NewEncoder(os.Stdout).Encode(fleetRun{took, least, used.cpu, used.peak})
}

// fleetFile has three control planes, and workers for the rest.
func fleetFile(nodes int) (*config.File, error) {
	text := fmt.Appendf(nil, "apiVersion: reckon/v1\nname: %s\netcd: {version: 3.6.17, backup: false}\n"+
		"kubernetes: {version: 1.34.3, network: {pods: 10.128.0.0/9}}\nnodes:\n", fleetName)
	for i := range nodes {
		roles := "worker"
		if i < 3 {
			roles = "etcd, control-plane"
		}
		text = fmt.Appendf(text, "  - {name: n%04d, address: 10.1.%d.%d, roles: [%s]}\n", i, i/250, i%250+1, roles)
	}
	return config.Parse("fleet.yaml", text)
}

// buildFleet runs the real loop on a real log until so many nodes have converged.
func buildFleet(ctx context.Context, stateDir string, w *world, nodes int) (spec *config.Cluster, err error) {
	file, err := fleetFile(nodes)
	if err != nil {
		return nil, err
	}
	s, err := store.Open(ctx, store.Options{Dir: stateDir, Logger: zerolog.Nop()})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	log, err := s.CreateLog(ctx, fleetName)
	if err != nil {
		return nil, err
	}
	loop := reconciler.New(reconciler.Options{
		Cluster: fleetName, Log: log, World: w, Holder: "bench", Logger: zerolog.New(os.Stderr),
		LookInterval: 10 * time.Second, Pace: reconciler.DefaultPace,
	})
	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return loop.Run(ctx) })
	group.Go(func() error {
		defer stop()
		return converge(ctx, loop, file)
	})
	return file.Cluster, group.Wait()
}

func converge(ctx context.Context, loop *reconciler.Loop, file *config.File) error {
	reply, err := loop.Handle(ctx, reconciler.Request{Op: reconciler.OpSubmit, File: &reconciler.File{Path: file.Path, Spec: file.Cluster}})
	if reply.Refusal != "" {
		return errors.New(reply.Refusal)
	}
	for ; err == nil; err = ctx.Err() {
		switch report := loop.Report(); {
		case report.Converged:
			return nil
		case len(report.Blocked) > 0:
			return fmt.Errorf("the fleet is blocked: %+v", report.Blocked[0])
		}
		time.Sleep(10 * time.Millisecond)
	}
	return err
}
