package review

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/reckon/reckon/events"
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

// job is the first thing that a worker reads. Entries follow, until the end of the log.
type job struct {
	Cluster string
	Request []byte
	Limits  Limits
}

// entry is an event, with the blobs that it refers to by their digests. The last has neither.
type entry struct {
	Event *events.Event
	Blobs map[string][]byte
}

func work(input io.Reader, output io.Writer) (exitStatus int) {
	log := &pipedLog{decoder: gob.NewDecoder(input)}
	var j job
	if log.decoder.Decode(&j) != nil {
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
	state, err := reconciler.Replay(context.Background(), j.Cluster, log)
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

// pipedLog is the worker's end of a log.
type pipedLog struct {
	decoder *gob.Decoder
	current entry
}

func (l *pipedLog) Replay(_ context.Context, handle func(events.Event) error) error {
	for {
		l.current = entry{}
		if err := l.decoder.Decode(&l.current); err != nil || l.current.Event == nil {
			return err
		}
		if err := handle(*l.current.Event); err != nil {
			return err
		}
	}
}

func (l *pipedLog) Blob(_ context.Context, digest string) ([]byte, error) {
	if content, sent := l.current.Blobs[digest]; sent {
		return content, nil
	}
	return nil, errors.New("the daemon has not sent the blob " + digest)
}

// tappedLog is the daemon's end. It sends whatever a fold reads, which is what the worker's fold will ask for.
type tappedLog struct {
	reconciler.LogReader
	encoder *gob.Encoder
	blobs   map[string][]byte
}

func (l tappedLog) Replay(ctx context.Context, handle func(events.Event) error) error {
	err := l.LogReader.Replay(ctx, func(event events.Event) error {
		clear(l.blobs)
		if err := handle(event); err != nil {
			return err
		}
		return l.encoder.Encode(entry{&event, l.blobs})
	})
	if err != nil {
		return err
	}
	return l.encoder.Encode(entry{})
}

func (l tappedLog) Blob(ctx context.Context, digest string) (content []byte, err error) {
	content, err = l.LogReader.Blob(ctx, digest)
	l.blobs[digest] = content
	return content, err
}
