package web

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

// targetGroup is the form of Prometheus's HTTP discovery.
type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// targets lists every member that etcd does, up or down. On an error,
// Prometheus keeps the list that it has.
func targets(_ *http.Request, now status.Report) ([]targetGroup, error) {
	groups := []targetGroup{}
	for _, member := range now.Members {
		if member.ID == 0 || member.State == fsm.Absent {
			continue
		}
		scheme, port := metricsPort(now.Etcd.MetricsURLs, member.Address)
		groups = append(groups, targetGroup{
			Targets: []string{net.JoinHostPort(member.Address, port)},
			Labels: map[string]string{
				"__scheme__": scheme, "cluster": now.Cluster, "member": member.Name,
				"__meta_reckon_member_id":   member.ID.String(),
				"__meta_reckon_state":       string(member.State),
				"__meta_reckon_maintenance": strconv.FormatBool(member.InMaintenance()),
			},
		})
	}
	return groups, checkLogRead(now)
}

// metricsPort picks the first of etcd's listen-metrics-urls that other machines can
// reach at the address. Without one there is the client port, which wants a client certificate.
func metricsPort(listenURLs, address string) (scheme, port string) {
	for text := range strings.SplitSeq(listenURLs, ",") {
		listener, err := url.Parse(strings.TrimSpace(text))
		if err != nil || listener.Scheme != "http" && listener.Scheme != "https" {
			continue
		}
		if ip, _ := netip.ParseAddr(listener.Hostname()); ip.IsUnspecified() || listener.Hostname() == address {
			return listener.Scheme, listener.Port()
		}
	}
	return "https", fsm.ClientPort
}
