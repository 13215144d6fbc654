// Command bench measures reckon, each time beside a baseline from the same
// call, and prints one table. A missed goal is a finding, and no failure.
//
// Its arguments, if there are any, name the benchmarks to run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"
)

// benchmark is one kind of work.
type benchmark struct {
	name string
	run  func(context.Context, *bench) ([]row, error)
}

var benchmarks = []benchmark{
	{"found", benchFounding},
	{"grow", benchGrowth},
	{"found-far", fromAfar(benchFounding)},
	{"grow-far", fromAfar(benchGrowth)},
	{"kubernetes", benchKubernetes},
	{"transfer", benchTransfer},
	{"gaps", benchGaps},
	{"rest", benchRest},
	{"record", benchRecording},
	{"record-idle", benchIdleRecording},
	{"fleet", benchFleet},
	{"startup", benchStartup},
}

// bench is what every benchmark works with.
type bench struct {
	// binary is the reckon to measure.
	binary string
	// dir is for scratch files, and lies on the disk whose sync time the table states.
	dir string
	// runs, if not 0, takes the place of each benchmark's own count.
	runs int
	// resting is how many hosts the benchmark rest has.
	resting int
	// roundTrip, if not 0, lies between the measured command and the hosts.
	roundTrip time.Duration
	// verbose shows what the measured commands print.
	verbose bool
}

// times returns how often to repeat a measurement.
func (b *bench) times(usual int) int {
	if b.runs > 0 {
		return b.runs
	}
	return usual
}

func progressf(format string, values ...any) { fmt.Fprintf(os.Stderr, format+"\n", values...) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	var b bench
	flag.StringVar(&b.binary, "reckon", "bin/reckon", "the binary to measure")
	flag.IntVar(&b.runs, "runs", 0, "how often to repeat each measurement, in place of its own count")
	flag.IntVar(&b.resting, "resting", 100, "how many hosts to keep at rest, for a machine that has no room for all")
	flag.BoolVar(&b.verbose, "v", false, "show what the measured commands print")
	nodes := flag.Int("fleet", 0, "build one simulated fleet of so many nodes, and print what that took")
	profile := flag.String("cpuprofile", "", "write a profile of this process to the file")
	flag.Parse()
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	chosen, err := choose(flag.Args())
	if err != nil {
		return err
	}
	if b.binary, err = filepath.Abs(b.binary); err != nil {
		return err
	}
	// Not in /tmp, which may be memory.
	if b.dir, err = os.MkdirTemp("/var/tmp", "reckon-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if *nodes > 0 {
		return runFleet(ctx, b.dir, *nodes)
	}

	machine, err := describeMachine(b.dir)
	if err != nil {
		return err
	}
	var rows []row
	defer func() { printTable(os.Stdout, machine, rows) }()
	var failures []error
	for _, benchmark := range chosen {
		more, err := benchmark.run(ctx, &b)
		if rows = append(rows, more...); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", benchmark.name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

func choose(names []string) ([]benchmark, error) {
	var known []string
	for _, benchmark := range benchmarks {
		known = append(known, benchmark.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no benchmark %q; choose among %v", name, known)
		}
	}
	return slices.DeleteFunc(slices.Clone(benchmarks), func(b benchmark) bool { return len(names) > 0 && !slices.Contains(names, b.name) }), nil
}
