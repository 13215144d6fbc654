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

	"github.com/klauspost/compress/gzhttp"
	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/status"
)

// Source is the daemon, as far as it is shown.
type Source interface {
	// Reports describes every cluster as it is now, in the order of their names.
	Reports() []status.Report
	// ReportAt describes a cluster as it was after an event that its log holds.
	ReportAt(ctx context.Context, cluster string, last events.Sequence) (status.Report, error)
	// Follow calls handle for each event later than after, until that or ctx gives an error.
	Follow(ctx context.Context, cluster string, after events.Sequence, handle func(events.Event) error) error
	// Tell puts an event in words. The level is Debug for a detail, and Warn for what is amiss.
	Tell(event events.Event) (string, zerolog.Level)
}

type server struct {
	source Source
	// folding is held while a past moment is worked out, so that those take one core at most.
	folding turn

	mu       sync.Mutex
	journals map[string]*journal
}

// New returns the handler of the API and the page.
func New(source Source) http.Handler {
	s := &server{source: source, folding: newTurn(), journals: map[string]*journal{}}
	mux := http.NewServeMux()
	mux.Handle("GET /api/v1/clusters", answer(s.clusters))
	mux.Handle("GET /api/v1/clusters/{name}", aboutCluster(s, s.cluster))
	mux.Handle("GET /api/v1/clusters/{name}/events", aboutCluster(s, s.events))
	mux.Handle("GET /api/v1/clusters/{name}/targets", aboutCluster(s, targets))
	mux.Handle("GET /page/{name}/outline", aboutHistory(s, outlineOf))
	mux.Handle("GET /page/{name}/feed", aboutHistory(s, feedOf))
	mux.Handle("GET /page/{name}/timeline", aboutHistory(s, timelineOf))
	mux.HandleFunc("GET /{$}", servePage)
	mux.HandleFunc("GET /static/{file}", servePage)
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		fail(w, refuse(http.StatusNotFound, "there is nothing at %s; the page is at /, and the API at /api/v1/clusters", r.URL.Path))
	})
	return gzhttp.GzipHandler(mux)
}

// answer makes a route of a function that returns its JSON.
func answer[T any](route func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if value, err := route(r); err != nil {
			fail(w, err)
		} else {
			writeJSON(w, http.StatusOK, value)
		}
	}
}

// aboutCluster gives a route the present report of the cluster in its path.
func aboutCluster[T any](s *server, route func(*http.Request, status.Report) (T, error)) http.HandlerFunc {
	return answer(func(r *http.Request) (none T, _ error) {
		name, reports := r.PathValue("name"), s.source.Reports()
		i := slices.IndexFunc(reports, func(report status.Report) bool { return report.Cluster == name })
		if i < 0 {
			return none, refuse(http.StatusNotFound, "there is no cluster %q; /api/v1/clusters lists them", name)
		}
		return route(r, reports[i])
	})
}

// aboutHistory gives a route that cluster's history.
func aboutHistory[T any](s *server, route func(query, history) (T, error)) http.HandlerFunc {
	return aboutCluster(s, func(r *http.Request, now status.Report) (none T, _ error) {
		q := query{r.URL.Query()}
		h, err := s.history(r.Context(), now, q)
		if err != nil {
			return none, err
		}
		return route(q, h)
	})
}

// refusal is an error that has a status of its own.
type refusal struct {
	error
	code int
}

func refuse(code int, format string, values ...any) error {
	return refusal{fmt.Errorf(format, values...), code}
}

func fail(w http.ResponseWriter, err error) {
	code := http.StatusInternalServerError
	if refused, ok := errors.AsType[refusal](err); ok {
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

// turn is a lock that a request stops waiting for when its client has gone.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) end() { <-t }
