package review

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"io"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/reckon/reckon/reconciler"
)

// workerName is the name under which a program that has this package is the worker, and nothing else.
const workerName = "reckon-plan-worker"

// The worker's exit statuses. Go's own, for a panic, is 2.
const (
	exitMalformed = 10 + iota
	exitMemory
	exitTime
	exitLog
)

func init() {
	if len(os.Args) == 1 && os.Args[0] == workerName {
		os.Exit(work(os.Stdin, os.Stdout))
	}
}

// job is the first thing that a worker reads. A [reconciler.Parcel] follows.
type job struct {
	Cluster string
	Request []byte
	Limits  Limits
}

func work(input io.Reader, output io.Writer) (exitStatus int) {
	fromDaemon := gob.NewDecoder(input)
	var j job
	if fromDaemon.Decode(&j) != nil {
		return exitLog
	}
	go enforce(j.Limits)
	var request Request
	// A key that this release lacks would otherwise be missing from the plan, with nothing to show for it.
	decoder := json.NewDecoder(bytes.NewReader(j.Request))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&request) != nil || request.Spec == nil || len(request.Spec.Nodes) == 0 {
		return exitMalformed
	}
	var parcel reconciler.Parcel
	if fromDaemon.Decode(&parcel) != nil {
		return exitLog
	}
	state, err := parcel.Open()
	if err != nil {
		return exitLog
	}
	a, err := answer(state, request)
	if err != nil || json.NewEncoder(output).Encode(a) != nil {
		return exitMalformed
	}
	return 0
}

// enforce ends the process at a limit, even if the daemon has gone. The service's sandbox allows no rlimit to be set.
func enforce(limits Limits) {
	debug.SetMemoryLimit(limits.Memory / 4 * 3)
	deadline := time.Now().Add(limits.Time)
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for now := range time.Tick(5 * time.Millisecond) {
		metrics.Read(memory)
		if memory[0].Value.Uint64()-memory[1].Value.Uint64() > uint64(limits.Memory) {
			os.Exit(exitMemory)
		}
		if now.After(deadline) {
			os.Exit(exitTime)
		}
	}
}
