package review

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
)

// Limits bound one plan.
type Limits struct {
	// Size is that of the request, and of the answer. Memory is the worker's. Both are in bytes.
	Size, Memory int64
	// Time is allowed for each of: waiting for a turn, sending the request, and planning.
	Time time.Duration
}

// DefaultLimits leave room for all that a file may name.
var DefaultLimits = Limits{Size: 96 << 20, Memory: 1 << 30, Time: time.Minute}

// Logs opens the log of a cluster, or gives [store.ErrNoCluster].
type Logs func(ctx context.Context, cluster string) (reconciler.LogReader, error)

// Failure is the body of any response but an [Answer].
type Failure struct {
	Message string `json:"error"`
	code    int
}

func (f Failure) Error() string { return f.Message }

func failf(code int, format string, values ...any) error {
	return Failure{fmt.Sprintf(format, values...), code}
}

type handler struct {
	logs   Logs
	limits Limits
	turn   *semaphore.Weighted
}

// NewHandler answers a [Request] about the cluster that the route calls name, one at a time.
func NewHandler(logs Logs, limits Limits) http.Handler {
	return handler{logs, limits, semaphore.NewWeighted(1)}
}

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	body, err := h.plan(w, r)
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(h.limits.Time)) // the server's own applies otherwise
	if err != nil {
		failure := Failure{err.Error(), http.StatusInternalServerError}
		errors.As(err, &failure)
		w.WriteHeader(failure.code)
		body, _ = json.Marshal(failure) // it is plain data
	}
	_, _ = w.Write(body) // the client may have gone
}

func (h handler) plan(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	cluster := r.PathValue("name")
	log, err := h.logs(r.Context(), cluster)
	if errors.Is(err, store.ErrNoCluster) {
		return nil, failf(http.StatusNotFound, "the daemon has no cluster %q; check the file's name, and that this is the right daemon", cluster)
	} else if err != nil {
		return nil, err
	}
	// The body is read only in its turn, so that many requests take no more memory than one.
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(2 * h.limits.Time)) // the server's own applies otherwise
	waiting, cancel := context.WithTimeout(r.Context(), h.limits.Time)
	defer cancel()
	if h.turn.Acquire(waiting, 1) != nil {
		return nil, failf(http.StatusServiceUnavailable, "the daemon is busy with other plans; try again")
	}
	defer h.turn.Release(1)
	_ = connection.SetReadDeadline(time.Now().Add(h.limits.Time)) // likewise
	request, err := io.ReadAll(http.MaxBytesReader(w, r.Body, h.limits.Size))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, failf(http.StatusRequestEntityTooLarge, "the file and those that it names take more than %d MiB to send; name fewer or smaller ones", h.limits.Size>>20)
	} else if err != nil {
		return nil, failf(http.StatusBadRequest, "the request was cut off: %v; try again", err)
	}
	_ = connection.SetReadDeadline(time.Time{}) // or it would end the request's context
	return runWorker(r.Context(), job{cluster, request, h.limits}, log)
}

// runWorker returns the worker's answer. What a worker prints as it crashes is dropped, since it might quote anything.
func runWorker(ctx context.Context, j job, log reconciler.LogReader) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, j.Limits.Time)
	defer cancel()
	worker := exec.CommandContext(ctx, ownProgram())
	worker.Args, worker.Env, worker.Dir = []string{workerName}, []string{"GOMAXPROCS=2"}, "/"
	input, inputErr := worker.StdinPipe()
	output, outputErr := worker.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, worker.Start()); err != nil {
		return nil, fmt.Errorf("the daemon cannot start a process to plan in: %w", err)
	}
	encoder := gob.NewEncoder(input)
	logErr := encoder.Encode(j)
	var parcel reconciler.Parcel
	if logErr == nil {
		parcel, logErr = reconciler.NewParcel(ctx, j.Cluster, log)
	}
	if logErr == nil {
		logErr = encoder.Encode(parcel)
	}
	_ = input.Close()                                            // Wait tells what came of it
	body, _ := io.ReadAll(io.LimitReader(output, j.Limits.Size)) // likewise
	_ = output.Close()                                           // which ends a worker that has more to say
	const fix = "look for a template or a when that does too much, or plan on the daemon's machine if you trust the file"
	switch err := worker.Wait(); {
	case err == nil:
		return body, nil
	case ctx.Err() != nil || worker.ProcessState.ExitCode() == exitTime:
		return nil, failf(http.StatusUnprocessableEntity, "the plan takes longer than the limit of %s; %s", j.Limits.Time, fix)
	case worker.ProcessState.ExitCode() == exitMemory:
		return nil, failf(http.StatusUnprocessableEntity, "the plan takes more memory than the limit of %d MiB; %s", j.Limits.Memory>>20, fix)
	case worker.ProcessState.ExitCode() == exitLog:
		return nil, fmt.Errorf("the daemon cannot read the cluster's log: %w", errors.Join(logErr, err))
	}
	return nil, failf(http.StatusBadRequest, "the request is no cluster file that the daemon can plan; send it with reckon plan --daemon, of the daemon's own version")
}

// ownProgram is the one that runs, even if an upgrade has since replaced its file.
func ownProgram() string {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe"
	}
	path, _ := os.Executable() // starting it fails then
	return path
}
