package kubernetes

import (
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestRestartedKubeletIsAwaitedOnlyForPodsThatItMayHaveTakenOut(t *testing.T) {
	started := time.Unix(1000, 0)
	before, after := meta.NewTime(started.Add(-time.Hour)), meta.NewTime(started.Add(time.Second))
	becomes := func(status core.ConditionStatus, at meta.Time) func(*core.Pod) {
		return func(pod *core.Pod) {
			pod.Status.Conditions = []core.PodCondition{
				{Type: core.PodReady, Status: status, LastTransitionTime: at}, {Type: core.ContainersReady, Status: status, LastTransitionTime: at},
			}
		}
	}
	// A kubelet that is away for long has its pods marked by the controller manager, and takes that back before it probes.
	marked := func(status core.ConditionStatus, at meta.Time) func(*core.Pod) {
		return func(pod *core.Pod) {
			pod.Status.Conditions[0].Status, pod.Status.Conditions[0].LastTransitionTime = status, at
		}
	}
	for name, c := range map[string]struct {
		edit  func(*core.Pod)
		since time.Duration
		want  bool
	}{
		"not reported yet": {becomes(core.ConditionTrue, before), 2 * time.Second, true},
		"taken out":        {becomes(core.ConditionFalse, after), 15 * time.Second, true},
		"ready again":      {becomes(core.ConditionTrue, after), 2 * time.Second, false},
		"not ready before": {becomes(core.ConditionFalse, before), 2 * time.Second, false},
		"marked not ready": {marked(core.ConditionFalse, before), 2 * time.Second, true},
		"mark taken back":  {marked(core.ConditionTrue, after), 2 * time.Second, true},
		"fails its probe":  {becomes(core.ConditionFalse, after), 21 * time.Second, false},
		"startup probe":    {func(pod *core.Pod) { pod.Spec.Containers[0].StartupProbe = pod.Spec.Containers[0].ReadinessProbe }, 25 * time.Second, true},
		"no probe":         {func(pod *core.Pod) { pod.Spec.Containers[0].ReadinessProbe = nil }, 2 * time.Second, false},
		"started since":    {func(pod *core.Pod) { pod.Status.ContainerStatuses[0].State.Running.StartedAt = after }, 2 * time.Second, false},
		"static":           {func(pod *core.Pod) { pod.Annotations = map[string]string{core.MirrorPodAnnotationKey: "x"} }, 2 * time.Second, false},
	} {
		var pod core.Pod
		pod.Spec.Containers = []core.Container{{Name: "web", ReadinessProbe: &core.Probe{PeriodSeconds: 10, SuccessThreshold: 1}}}
		pod.Status.ContainerStatuses = []core.ContainerStatus{{Name: "web", State: core.ContainerState{Running: &core.ContainerStateRunning{StartedAt: before}}}}
		becomes(core.ConditionTrue, before)(&pod)
		if c.edit(&pod); awaitsProbe(pod, started, started.Add(c.since)) != c.want {
			t.Errorf("%s: awaited is %t", name, !c.want)
		}
	}
}
