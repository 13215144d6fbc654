package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/web"
)

// newGate gives a usage error for settings with which HTTP must not or cannot be served.
func newGate(settings config.Settings, logger zerolog.Logger) (*web.Gate, error) {
	gate, err := web.NewGate(web.Access{
		Listen: settings.Listen, CertFile: settings.TLSCertFile, KeyFile: settings.TLSKeyFile, TokenFile: settings.TokenFile,
	}, logger)
	if err != nil {
		return nil, usageError(err)
	}
	return gate, nil
}

// serveHTTP serves until the keeper stops. It always returns an error.
func (k *manager) serveHTTP(listener net.Listener, collector prometheus.Collector, unready func() string) error {
	gate, err := newGate(k.settings, k.logger)
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	source := web.Source(webSource{k})
	// With a token file, the gate lets nobody near a cluster without the token.
	if k.settings.TokenFile == "" {
		source = web.WithoutOutput(source)
	}
	mux.Handle("GET /", web.New(source))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		switch why := unready(); {
		case why == "":
			fmt.Fprintln(w, "ok")
		case gate.Authenticate(r) != nil:
			http.Error(w, "not ready; with the token, this says why", http.StatusServiceUnavailable)
		default:
			http.Error(w, why, http.StatusServiceUnavailable)
		}
	})
	server := web.NewServer(gate.Guard(mux))
	server.ErrorLog = log.New(httpErrors{k.logger}, "", 0)
	defer context.AfterFunc(k.ctx, func() { _ = server.Close() })()
	return fmt.Errorf("serve HTTP: %w", server.Serve(gate.Secure(listener)))
}

// httpErrors puts the server's complaints in the daemon's log.
type httpErrors struct{ logger zerolog.Logger }

func (h httpErrors) Write(line []byte) (int, error) {
	level := zerolog.WarnLevel
	if strings.Contains(string(line), "TLS handshake error") {
		level = zerolog.DebugLevel // anyone who can reach the port can cause these
	}
	h.logger.WithLevel(level).Msg(strings.TrimSpace(string(line)))
	return len(line), nil
}
