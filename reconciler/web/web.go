// Package web shows clusters over HTTP: as JSON under /api/v1, and as the page
// at /. It only reads, and nothing that it does is on a loop's goroutine.
//
// The routes under /page answer the page's own questions about a log, and
// change with it.
package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/status"
)

// Source is what the API and the page read from the daemon.
type Source interface {
	// Reports describes every cluster as it is now, in the order of their names.
	Reports() []status.Report
	// ReportAt describes a cluster as it was after an event that its log holds.
	ReportAt(ctx context.Context, cluster string, last events.Sequence) (status.Report, error)
	// Follow calls handle for each event later than after, until that or ctx gives an error.
	Follow(ctx context.Context, cluster string, after events.Sequence, handle func(events.Event) error) error
	// Index returns that of a cluster's log, or of any beginning of it.
	Index(ctx context.Context, cluster string) (Index, error)
	// Describe returns an event as a sentence. The level is Debug for a detail, and Warn for a problem.
	Describe(event events.Event) (string, zerolog.Level)
	// Changes lists how a revision differs from the one that was in force when it came, with secrets masked.
	Changes(ctx context.Context, cluster string, revision int) (changes []audit.Change, found bool, err error)
	// UnusedFiles lists them in the order of their paths.
	UnusedFiles() []UnusedFile
	// LookInterval is how often a host at rest is observed.
	LookInterval() time.Duration
}

type server struct {
	source Source
	// replaying is held while the log is replayed to a past moment, so that such requests take one core at most.
	replaying *semaphore.Weighted

	mu     sync.Mutex
	caches map[string]*historyCache
}

// New returns the handler of the API and the page.
func New(source Source) http.Handler {
	s := &server{source: source, replaying: semaphore.NewWeighted(1), caches: map[string]*historyCache{}}
	mux := http.NewServeMux()
	mux.Handle("GET /api/v1/clusters", jsonHandler(s.clusters))
	mux.Handle("GET /api/v1/clusters/{name}", withReport(s, s.cluster))
	mux.Handle("GET /api/v1/clusters/{name}/events", withReport(s, s.events))
	mux.Handle("GET /api/v1/clusters/{name}/targets", withReport(s, targets))
	mux.Handle("GET /page/present", jsonHandler(s.present))
	mux.Handle("GET /page/{name}/changes", withReport(s, s.changes))
	mux.Handle("GET /page/{name}/outline", withHistory(s, outlineOf))
	mux.Handle("GET /page/{name}/feed", withHistory(s, feedOf))
	mux.Handle("GET /page/{name}/timeline", withHistory(s, timelineOf))
	mux.HandleFunc("GET /{$}", servePage)
	mux.HandleFunc("GET /static/{file}", servePage)
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		fail(w, refuse(http.StatusNotFound, "there is nothing at %s; the page is at /, and the API at /api/v1/clusters", r.URL.Path))
	})
	return gzhttp.GzipHandler(mux)
}

// jsonHandler serves the result of a function as JSON.
func jsonHandler[T any](route func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if value, err := route(r); err != nil {
			fail(w, err)
		} else {
			writeJSON(w, http.StatusOK, value)
		}
	}
}

// withReport gives a route the present report of the cluster in its path.
func withReport[T any](s *server, route func(*http.Request, status.Report) (T, error)) http.HandlerFunc {
	return jsonHandler(func(r *http.Request) (none T, _ error) {
		name, reports := r.PathValue("name"), s.source.Reports()
		i := slices.IndexFunc(reports, func(report status.Report) bool { return report.Cluster == name })
		if i < 0 {
			return none, refuse(http.StatusNotFound, "there is no cluster %q; /api/v1/clusters lists them", name)
		}
		return route(r, reports[i])
	})
}

// withHistory gives a route that cluster's history.
func withHistory[T any](s *server, route func(query, *history) (T, error)) http.HandlerFunc {
	return withReport(s, func(r *http.Request, now status.Report) (T, error) {
		q := query{r.URL.Query()}
		return inHistory(r.Context(), s, now, q, func(h *history) (T, error) { return route(q, h) })
	})
}

// httpError is an error with an HTTP status code.
type httpError struct {
	error
	code int
}

func refuse(code int, format string, values ...any) error {
	return httpError{fmt.Errorf(format, values...), code}
}

func fail(w http.ResponseWriter, err error) {
	code := http.StatusInternalServerError
	if refused, ok := errors.AsType[httpError](err); ok {
		code = refused.code
	}
	writeJSON(w, code, map[string]string{"error": err.Error()})
}

func writeJSON[T any](w http.ResponseWriter, code int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value) // the client may have gone
}
