package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/reckon/reckon/reconciler/plan"
)

// serveHTTP serves until ctx ends. It always returns an error.
func serveHTTP(ctx context.Context, listener net.Listener, collector prometheus.Collector, reports func() []plan.Report, started <-chan struct{}) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if why := unready(reports(), started); why != "" {
			http.Error(w, why, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return fmt.Errorf("serve HTTP: %w", server.Serve(listener))
}

// unready says why the daemon cannot do its job, if it cannot. The health of
// the clusters is not its own: the metrics tell of that.
func unready(reports []plan.Report, started <-chan struct{}) string {
	for _, report := range reports {
		switch {
		case report.Trouble != "":
			return fmt.Sprintf("cluster %s: %s", report.Cluster, report.Trouble)
		case !report.Live:
			return fmt.Sprintf("cluster %s: reading the log", report.Cluster)
		}
	}
	select {
	case <-started:
		return ""
	default:
		return "reading the cluster file"
	}
}
