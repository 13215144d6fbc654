package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	apps "k8s.io/api/apps/v1"
	autoscaling "k8s.io/api/autoscaling/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// fewPods is up to how many the pods of a workload that seems well are read, for one that is between two crashes.
	fewPods = 50
	// manyPods is the most that are ever read of one workload, so that an observation ends in time.
	manyPods = 1000
)

// Rollout is how far an object is from being in effect.
type Rollout struct {
	// Trouble is empty if it is. It names a pod that is at fault, if there is one.
	Trouble string
	// Updated counts the pods that are of its latest template.
	Updated int
	// OnHosts says that those need no pod network.
	OnHosts bool
	// Excused says that it lacks pods through no fault of its own, which may change though the object does not.
	Excused bool
}

// workload holds what is read of a DaemonSet, a Deployment, a StatefulSet or a Job.
type workload struct {
	meta.TypeMeta   `json:",inline"`
	meta.ObjectMeta `json:"metadata"`

	Spec struct {
		Selector       *meta.LabelSelector          `json:"selector"`
		Template       core.PodTemplateSpec         `json:"template"`
		Suspend        bool                         `json:"suspend"`
		Paused         bool                         `json:"paused"`
		UpdateStrategy apps.DaemonSetUpdateStrategy `json:"updateStrategy"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration     int64            `json:"observedGeneration"`
		Conditions             []meta.Condition `json:"conditions"`
		Replicas               int              `json:"replicas"`
		UpdatedReplicas        int              `json:"updatedReplicas"`
		AvailableReplicas      int              `json:"availableReplicas"`
		DesiredNumberScheduled int              `json:"desiredNumberScheduled"`
		CurrentNumberScheduled int              `json:"currentNumberScheduled"`
		UpdatedNumberScheduled int              `json:"updatedNumberScheduled"`
		Active                 int              `json:"active"`
		Ready                  int              `json:"ready"`
	} `json:"status"`
}

// Rollout judges an object as kstatus does, and then a workload by its pods.
func (c *Client) Rollout(ctx context.Context, object *unstructured.Unstructured) (Rollout, error) {
	var rollout Rollout
	name := object.GetKind() + " " + strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
	// A status that follows none of the conventions says nothing.
	if result, err := status.Compute(object); err == nil && result.Status != status.CurrentStatus {
		rollout.Trouble = strings.TrimSuffix(name+" is not ready: "+result.Message, ": ")
	}
	switch object.GroupVersionKind().GroupKind().String() {
	case "PersistentVolumeClaim":
		// Most are bound only once a pod needs them, and that pod will tell.
		return Rollout{}, nil
	case "DaemonSet.apps", "Deployment.apps", "StatefulSet.apps", "Job.batch":
	default:
		return rollout, nil
	}
	var w workload
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &w); err != nil || w.Spec.Suspend {
		return Rollout{}, err
	}
	// To kstatus, a Deployment that is paused is never rolled out.
	if w.Spec.Paused && w.Status.ObservedGeneration == w.Generation {
		if w.Status.UpdatedReplicas < w.Status.Replicas {
			return Rollout{Trouble: name + " is paused, and still has old pods; kubectl rollout resume goes on", Updated: w.Status.UpdatedReplicas}, nil
		}
		return Rollout{}, nil
	}
	if w.Status.Active > 0 && w.Status.Ready == 0 {
		// To kstatus, a Job has started as soon as it has a pod.
		rollout.Trouble = name + " has no pod that runs"
	}
	if rollout.Trouble == "" && (w.Kind == "Job" || w.Status.Replicas+w.Status.DesiredNumberScheduled > fewPods) {
		return Rollout{}, nil
	}
	trouble, err := c.judgePods(ctx, w, rollout.Trouble)
	if trouble == "" || err != nil {
		return Rollout{Excused: rollout.Trouble != ""}, err
	}
	return Rollout{Trouble: trouble, Updated: w.Status.UpdatedReplicas + w.Status.UpdatedNumberScheduled, OnHosts: w.Spec.Template.Spec.HostNetwork}, nil
}

// judgePods sharpens what kstatus has said of a workload. Its counts hold a pod that is between two crashes for
// ready. And they hold against it what is no fault of its own: a node that is down or drained, or an autoscaler at work.
func (c *Client) judgePods(ctx context.Context, w workload, trouble string) (string, error) {
	pods, err := c.podsOf(ctx, w)
	if err != nil {
		return "", err
	}
	name := func(pod core.Pod) string { return "pod " + pod.Namespace + "/" + pod.Name + " " }
	if i := slices.IndexFunc(pods, func(pod core.Pod) bool { return isReady(pod) && crashed(pod) != nil }); i >= 0 {
		return name(pods[i]) + "keeps ending: " + c.lastWords(ctx, pods[i], *crashed(pods[i])), nil
	}
	if trouble == "" || w.Status.ObservedGeneration != w.Generation {
		return trouble, nil
	}
	outdated := slices.ContainsFunc(pods, func(pod core.Pod) bool { return isReady(pod) && w.replaces(pod) })
	pods = slices.DeleteFunc(pods, isReady)
	slices.SortStableFunc(pods, func(a, b core.Pod) int { return cmp.Compare(severity(b), severity(a)) })
	for _, pod := range pods {
		if excused, err := c.excuses(ctx, w, pod); err != nil {
			return "", err
		} else if !excused {
			return name(pod) + c.reasonOf(ctx, pod), nil
		}
	}
	switch {
	case w.Status.CurrentNumberScheduled < w.Status.DesiredNumberScheduled, w.Status.Replicas+w.Status.DesiredNumberScheduled > manyPods:
	case outdated && len(pods) > 0:
		return name(pods[0]) + "holds up the rollout, since its node " + pods[0].Spec.NodeName + " is down", nil
	case len(pods) > 0, w.Kind == "DaemonSet" && w.Spec.UpdateStrategy.Type == apps.OnDeleteDaemonSetStrategyType:
		return "", nil
	}
	for _, condition := range w.Status.Conditions {
		if condition.Type == string(apps.DeploymentReplicaFailure) {
			return trouble + ": " + condition.Message, nil
		}
	}
	return trouble, nil
}

// podsOf leaves out those that only match its selector, as a hook's often do, and those that have been replaced.
func (c *Client) podsOf(ctx context.Context, w workload) ([]core.Pod, error) {
	pods, err := c.core.Pods(w.Namespace).List(ctx, meta.ListOptions{LabelSelector: meta.FormatLabelSelector(w.Spec.Selector), Limit: manyPods})
	if err != nil {
		return nil, fmt.Errorf("list the pods of %s: %w", w.Name, err)
	}
	return slices.DeleteFunc(pods.Items, func(pod core.Pod) bool {
		owner := meta.GetControllerOf(&pod)
		if w.Kind != "Deployment" {
			return owner == nil || owner.UID != w.UID || pod.Status.Phase == core.PodSucceeded
		}
		return owner == nil || owner.Name != w.Name+"-"+pod.Labels[apps.DefaultDeploymentUniqueLabelKey] ||
			pod.DeletionTimestamp != nil || pod.Status.Phase == core.PodSucceeded || pod.Status.Phase == core.PodFailed
	}), nil
}

// replaces reports whether a DaemonSet has yet to replace the pod.
func (w workload) replaces(pod core.Pod) bool {
	return w.Kind == "DaemonSet" && w.Spec.UpdateStrategy.Type != apps.OnDeleteDaemonSetStrategyType &&
		w.Status.UpdatedNumberScheduled < w.Status.DesiredNumberScheduled &&
		pod.Labels["pod-template-generation"] != w.Annotations[apps.DeprecatedTemplateGeneration]
}

// serves reports whether a Deployment or a StatefulSet has finished its last rollout, and has a pod that is available.
func (w workload) serves() bool {
	return w.Status.AvailableReplicas > 0 && w.Status.UpdatedReplicas == w.Status.Replicas &&
		(w.Kind == "StatefulSet" || slices.ContainsFunc(w.Status.Conditions, func(c meta.Condition) bool { return c.Reason == "NewReplicaSetAvailable" }))
}

// excuses reports whether a pod that is not ready says nothing about its workload.
func (c *Client) excuses(ctx context.Context, w workload, pod core.Pod) (bool, error) {
	if w.Kind != "DaemonSet" && !w.serves() {
		return false, nil
	}
	if pod.Spec.NodeName != "" {
		if down, err := c.nodeIsDown(ctx, pod.Spec.NodeName); down || err != nil {
			return down, err
		}
	}
	switch {
	case w.Kind == "DaemonSet" || severity(pod) == failing:
		return false, nil
	case severity(pod) == unplaced:
		cordoned, err := c.core.Nodes().List(ctx, meta.ListOptions{FieldSelector: "spec.unschedulable=true", Limit: 1})
		return err == nil && len(cordoned.Items) > 0, err
	case time.Since(pod.CreationTimestamp.Time) > startTime:
		return false, nil
	}
	return c.Autoscaled(ctx, w.Kind, w.Namespace, w.Name)
}

// startTime is how long a pod that an autoscaler has added may take to become ready.
const startTime = 5 * time.Minute

// nodeIsDown reports whether a node is gone or silent, or is drained and not Ready.
func (c *Client) nodeIsDown(ctx context.Context, name string) (bool, error) {
	node, err := c.core.Nodes().Get(ctx, name, meta.GetOptions{})
	if err != nil {
		return client.IgnoreNotFound(err) == nil, client.IgnoreNotFound(err)
	}
	ready := readiness(node).Status
	return ready != core.ConditionTrue && (ready != core.ConditionFalse || node.Spec.Unschedulable), nil
}

// Autoscaled reports whether a HorizontalPodAutoscaler sets an object's replicas.
func (c *Client) Autoscaled(ctx context.Context, kind, namespace, name string) (bool, error) {
	var scalers autoscaling.HorizontalPodAutoscalerList
	err := c.core.RESTClient().Get().AbsPath("/apis/autoscaling/v1").Namespace(namespace).Resource("horizontalpodautoscalers").Do(ctx).Into(&scalers)
	return slices.ContainsFunc(scalers.Items, func(scaler autoscaling.HorizontalPodAutoscaler) bool {
		return scaler.Spec.ScaleTargetRef.Kind == kind && scaler.Spec.ScaleTargetRef.Name == name
	}), err
}

// How much a pod that is not ready has to say.
const (
	starting = iota
	unplaced
	failing
)

func severity(pod core.Pod) int {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := container.State.Waiting
		if !container.Ready && (container.RestartCount > 0 || waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing") {
			return failing
		}
	}
	if slices.ContainsFunc(pod.Status.Conditions, func(c core.PodCondition) bool { return c.Type == core.PodScheduled && c.Status == core.ConditionFalse }) {
		return unplaced
	}
	return starting
}

// crashed returns a container that has ended again and again, and has yet to outlive its last short run by a good margin.
func crashed(pod core.Pod) *core.ContainerStatus {
	for _, container := range pod.Status.ContainerStatuses {
		// The reason is Unknown if its host went down.
		last, now := container.LastTerminationState.Terminated, container.State.Running
		if container.RestartCount < 2 || last == nil || last.Reason == "Unknown" || now == nil {
			continue
		}
		if lived := last.FinishedAt.Sub(last.StartedAt.Time); lived < 2*time.Minute && time.Since(now.StartedAt.Time) < 2*lived+10*time.Second {
			return &container
		}
	}
	return nil
}

// rolloutOf is [Client.Rollout] for an object of apps/v1 that a typed client has read.
func (c *Client) rolloutOf(ctx context.Context, kind string, typed runtime.Object) (Rollout, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return Rollout{}, err
	}
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(apps.SchemeGroupVersion.WithKind(kind))
	return c.Rollout(ctx, object)
}
