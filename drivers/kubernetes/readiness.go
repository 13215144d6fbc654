package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon/reckon/config"
)

// Before 1.35, a kubelet that starts takes its pods for not ready, and probes each at a random moment of the probe's
// first period. So they are out of their Services for a while, though the Node is Ready.
const keepsReadinessSince = 35

const (
	// probeSlack is for the kubelet to get going, and to report.
	probeSlack = 10 * time.Second
	// longestProbing bounds the wait for probes with a long period.
	longestProbing = 90 * time.Second
)

// Probing reports whether a node's kubelet has yet to find its pods ready again since it started. The times are by the node's clock.
func (c *Client) Probing(ctx context.Context, node string, version config.Version, started, now time.Time) (bool, error) {
	if version.Minor >= keepsReadinessSince || now.Sub(started) > longestProbing {
		return false, nil
	}
	pods, err := c.core.Pods("").List(ctx, meta.ListOptions{FieldSelector: "spec.nodeName=" + node, ResourceVersion: "0"})
	if err != nil {
		return false, fmt.Errorf("list the pods on %s: %w", node, err)
	}
	return slices.ContainsFunc(pods.Items, func(pod core.Pod) bool { return awaitsProbe(pod, started, now) }), nil
}

func awaitsProbe(pod core.Pod, started, now time.Time) bool {
	// Only the kubelet writes this condition. Ready also changes when the controller manager misses the kubelet.
	i := slices.IndexFunc(pod.Status.Conditions, func(c core.PodCondition) bool { return c.Type == core.ContainersReady })
	if _, static := pod.Annotations[core.MirrorPodAnnotationKey]; static || i < 0 || pod.DeletionTimestamp != nil {
		return false
	}
	// It is ready again, or it was not ready before either. A pod's times have whole seconds.
	started = started.Truncate(time.Second)
	containers := pod.Status.Conditions[i]
	if changed := !containers.LastTransitionTime.Time.Before(started); changed == (containers.Status == core.ConditionTrue) {
		return false
	}
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(container core.Container) bool {
		outlived := slices.ContainsFunc(statuses, func(s core.ContainerStatus) bool {
			return s.Name == container.Name && s.State.Running != nil && s.State.Running.StartedAt.Time.Before(started)
		})
		takes := timeToPass(container.StartupProbe) + timeToPass(container.ReadinessProbe)
		return outlived && takes > 0 && now.Sub(started) < takes+probeSlack
	})
}

func timeToPass(probe *core.Probe) time.Duration {
	if probe == nil {
		return 0
	}
	return time.Duration(probe.PeriodSeconds) * time.Duration(probe.SuccessThreshold) * time.Second
}
