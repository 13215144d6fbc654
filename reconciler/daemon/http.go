package daemon

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/internal/review"
	"github.com/reckon/reckon/reconciler/status"
	"github.com/reckon/reckon/reconciler/web"
)

// serveHTTP serves until the manager stops. It always returns an error.
func (m *Manager) serveHTTP(listener net.Listener, access *web.AccessControl, collector prometheus.Collector) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	source := web.Source(webSource{m})
	// With a token file, only clients that have the token see anything of a cluster.
	if m.settings.TokenFile == "" {
		source = web.WithoutOutput(source)
	}
	mux.Handle("GET /", web.New(source))
	mux.Handle("POST /api/v1/clusters/{name}/plan", access.RequireToken(review.NewHandler(m.logOf, review.DefaultLimits)))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		switch why := m.whyNotReady(); {
		case why == "":
			fmt.Fprintln(w, "ok")
		case access.Authenticate(r) != nil:
			http.Error(w, "not ready; with the token, this says why", http.StatusServiceUnavailable)
		default:
			http.Error(w, why, http.StatusServiceUnavailable)
		}
	})
	server := web.NewServer(access.Guard(mux))
	server.ErrorLog = log.New(httpErrors{m.logger}, "", 0)
	defer context.AfterFunc(m.ctx, func() { _ = server.Close() })()
	return fmt.Errorf("serve HTTP: %w", server.Serve(access.Secure(listener)))
}

func (m *Manager) logOf(ctx context.Context, cluster string) (reconciler.LogReader, error) {
	if !slices.ContainsFunc(m.reports(), func(report status.Report) bool { return report.Cluster == cluster }) {
		return nil, store.ErrNoCluster
	}
	return m.store.Log(ctx, cluster)
}

// httpErrors writes the server's errors to the daemon's log.
type httpErrors struct{ logger zerolog.Logger }

func (h httpErrors) Write(line []byte) (int, error) {
	level := zerolog.WarnLevel
	if strings.Contains(string(line), "TLS handshake error") {
		level = zerolog.DebugLevel // anyone who can reach the port can cause these
	}
	h.logger.WithLevel(level).Msg(strings.TrimSpace(string(line)))
	return len(line), nil
}

// webSource implements [web.Source].
type webSource struct{ *Manager }

func (s webSource) Reports() []status.Report { return s.reports() }

func (s webSource) ReportAt(ctx context.Context, cluster string, last events.Sequence) (status.Report, error) {
	stored, err := s.store.Log(ctx, cluster)
	if err != nil {
		return status.Report{}, err
	}
	return reconciler.DescribeAt(ctx, cluster, stored, reconciler.Moment{Sequence: last})
}

func (s webSource) Follow(ctx context.Context, cluster string, after events.Sequence, handle func(events.Event) error) error {
	stored, err := s.store.Log(ctx, cluster)
	if err != nil {
		return err
	}
	return stored.Follow(ctx, after, handle)
}

func (s webSource) Index(ctx context.Context, cluster string) (web.Index, error) {
	stored, err := s.store.Log(ctx, cluster)
	if err != nil {
		return web.Index{}, err
	}
	return pageIndex(ctx, stored)
}

func (webSource) Describe(event events.Event) (string, zerolog.Level) { return humanize.Event(event) }
