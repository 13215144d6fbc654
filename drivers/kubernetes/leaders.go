package kubernetes

import (
	"context"
	"encoding/json"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A leader renews its lease every 2 s, and is replaced after 15 s.
const renewalTime, leaseOverdue = 3 * time.Second, time.Minute

// renewed returns when a lease last was, by its holder's clock, or the zero time if there is none.
func (c *Client) renewed(ctx context.Context, namespace, name string) (time.Time, error) {
	var lease struct{ Spec struct{ RenewTime time.Time } }
	text, err := c.core.RESTClient().Get().AbsPath("/apis/coordination.k8s.io/v1/namespaces", namespace, "leases", name).
		SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return time.Time{}, client.IgnoreNotFound(err)
	}
	err = json.Unmarshal(text, &lease)
	return lease.Spec.RenewTime, err
}

// Leaderless reports whether the controller manager or the scheduler has had a leader, and has none now.
// Each answers that it is healthy while it waits for the lease.
func (c *Client) Leaderless(ctx context.Context, component string, now time.Time) (bool, error) {
	last, err := c.renewed(ctx, meta.NamespaceSystem, component)
	if err != nil || last.IsZero() || now.Sub(last) < leaseOverdue {
		return false, err
	}
	// Its holder's clock may be behind.
	select {
	case <-time.After(renewalTime):
	case <-ctx.Done():
		return false, ctx.Err()
	}
	next, err := c.renewed(ctx, meta.NamespaceSystem, component)
	return err == nil && next.Equal(last), err
}

// LastLine returns the end of the log of a node's static pod.
func (c *Client) LastLine(ctx context.Context, component, node string) string {
	return c.lastWords(ctx, core.Pod{ObjectMeta: meta.ObjectMeta{Namespace: meta.NamespaceSystem, Name: component + "-" + node}}, core.ContainerStatus{Name: component})
}
