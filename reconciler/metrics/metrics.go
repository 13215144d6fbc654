// Package metrics shows clusters to Prometheus. Gauges are read from a cluster's
// report at each scrape, so the series of a node that has left go with it.
// Counters count the events that this process has appended.
//
// A [Collector] is safe for concurrent use.
package metrics

import (
	"encoding/json"
	"runtime"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/status"
)

// Collector is a [prometheus.Collector] of all of reckon's own metrics.
type Collector struct {
	reports func() []status.Report

	build     prometheus.GaugeFunc
	events    *prometheus.CounterVec
	actions   *prometheus.CounterVec
	durations *prometheus.HistogramVec
	drift     *prometheus.CounterVec

	mu sync.Mutex
	// hostDrift is kept here, so that only hosts that have not left get a series.
	hostDrift map[clusterHost]float64
}

type clusterHost struct{ cluster, name string }

// New returns a collector of the clusters that reports describes.
func New(version string, reports func() []status.Report) *Collector {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"cluster"}, labels...))
	}
	return &Collector{
		reports: reports, hostDrift: map[clusterHost]float64{},
		build: prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "reckon_build_info", Help: "Always 1, with reckon's version.",
			ConstLabels: prometheus.Labels{"version": version, "goversion": runtime.Version()},
		}, func() float64 { return 1 }),
		events:  counter("reckon_events_total", "Events appended to the log.", "type"),
		actions: counter("reckon_actions_total", "Actions that have ended, by result: succeeded or failed.", "action", "result"),
		drift:   counter("reckon_drift_total", "Times that a host was found changed by someone else."),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "reckon_action_duration_seconds", Help: "How long actions took.", Buckets: prometheus.ExponentialBuckets(0.05, 2, 14),
		}, []string{"cluster", "action"}),
	}
}

// Count takes in an event that has been appended.
func (c *Collector) Count(event events.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cluster := event.Cluster()
	c.events.WithLabelValues(cluster, string(event.Type)).Inc()
	switch event.Type {
	case events.HostDrifted:
		c.drift.WithLabelValues(cluster).Inc()
		c.hostDrift[clusterHost{cluster, event.Subject}]++
	case events.HostForgotten:
		delete(c.hostDrift, clusterHost{cluster, event.Subject})
	case events.ActionSucceeded, events.ActionFailed:
		var action events.Action
		if json.Unmarshal(event.Data, &action) == nil {
			c.actions.WithLabelValues(cluster, action.Action, event.Type.Verb()).Inc()
			c.durations.WithLabelValues(cluster, action.Action).Observe(action.Seconds)
		}
	default:
	}
}

func (c *Collector) driftOf(host clusterHost) float64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hostDrift[host]
}

var hostDrift = prometheus.NewDesc("reckon_host_drift_total", "Times that the host was found changed by someone else.", []string{"cluster", "node"}, nil)

var skipped = prometheus.NewDesc("reckon_notifications_skipped_total", "Events that the receiver refused, and will not be offered again.", []string{"cluster", "receiver"}, nil)

func (c *Collector) collectors() []prometheus.Collector {
	return []prometheus.Collector{c.build, c.events, c.actions, c.durations, c.drift}
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range gauges {
		out <- desc
	}
	out <- hostDrift
	out <- skipped
	for _, collector := range c.collectors() {
		collector.Describe(out)
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	for _, report := range c.reports() {
		// A counter that starts at its first increase hides that increase from rate().
		c.drift.WithLabelValues(report.Cluster)
		collectCluster(func(desc *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{report.Cluster}, labels...)...)
		}, report)
		for _, host := range hosts(report) {
			out <- prometheus.MustNewConstMetric(hostDrift, prometheus.CounterValue, c.driftOf(clusterHost{report.Cluster, host.Name}), report.Cluster, host.Name)
		}
		for _, receiver := range report.Notifications {
			if report.Live {
				out <- prometheus.MustNewConstMetric(skipped, prometheus.CounterValue, float64(receiver.Skipped), report.Cluster, receiver.Name)
			}
		}
	}
	for _, collector := range c.collectors() {
		collector.Collect(out)
	}
}
