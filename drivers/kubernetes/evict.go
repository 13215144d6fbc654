package kubernetes

import (
	"cmp"
	"context"
	goerrors "errors"
	"fmt"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// evictionTimeout is how long the API has for one pod, its admission webhooks included.
const evictionTimeout = 8 * time.Second

// Eviction says how to drain a node.
type Eviction struct {
	Node string
	// Force deletes pods whatever their budgets, and bare pods too.
	Force bool
	// Abandon leaves the pods to go with the Node if that is not Ready: no kubelet is there to end them.
	Abandon bool
	// Cost gains the pods that are evicted or abandoned.
	Cost Cost
}

// Cost names the pods that do not come back as they were.
type Cost struct {
	// Scratch have volumes that end with them, and Bare have no controller.
	Scratch, Bare []string
}

func (c *Cost) add(pods ...core.Pod) {
	for _, pod := range pods {
		name := pod.Namespace + "/" + pod.Name
		if slices.ContainsFunc(pod.Spec.Volumes, func(volume core.Volume) bool { return volume.EmptyDir != nil || volume.Ephemeral != nil }) {
			c.Scratch = append(c.Scratch, name)
		}
		if meta.GetControllerOf(&pod) == nil {
			c.Bare = append(c.Bare, name)
		}
	}
}

// DrainCost returns what it would cost to drain a node now, as far as the API says.
func (c *Client) DrainCost(ctx context.Context, node string) (cost Cost) {
	if pods, err := c.podsOn(ctx, node); err == nil {
		cost.add(slices.DeleteFunc(pods.Items, func(pod core.Pod) bool { return stays(pod) || pod.DeletionTimestamp != nil })...)
	}
	return cost
}

// Evict cordons a node and asks each of its pods, once, to go. It names a pod
// that is still there and says why, or returns nothing if the node is drained.
// Refused says that the pod will not go by itself.
func (c *Client) Evict(ctx context.Context, fence Fence, eviction *Eviction) (holding string, refused bool, err error) {
	node, err := c.edit(ctx, fence, eviction.Node, func(node *core.Node) {
		if !node.Spec.Unschedulable {
			node.Spec.Unschedulable = true
			meta.SetMetaDataAnnotation(&node.ObjectMeta, cordonAnnotation, "true")
		}
	})
	if err != nil {
		return "", false, client.IgnoreNotFound(err)
	}
	silent := readiness(node).Status != core.ConditionTrue && readiness(node).Status != core.ConditionFalse
	if silent && eviction.Abandon {
		eviction.Cost = c.DrainCost(ctx, node.Name)
		return "", false, nil
	}
	pods, err := c.podsOn(ctx, node.Name)
	if err != nil {
		return "", false, err
	}
	var refusal, ending string
	began := time.Now()
	for _, pod := range slices.DeleteFunc(slices.Clone(pods.Items), stays) {
		name := "pod " + pod.Namespace + "/" + pod.Name
		if pod.DeletionTimestamp == nil {
			if refusal != "" && time.Since(began) > evictionTimeout {
				// A webhook that does not answer would take as long for each pod.
				break
			}
			why, err := c.evictPod(ctx, &pod, eviction.Force, nil)
			if err != nil {
				return "", false, fmt.Errorf("evict %s: %w", name, err)
			}
			if why != "" {
				refusal = cmp.Or(refusal, name+" "+why)
				continue
			}
			eviction.Cost.add(pod)
		}
		if !silent {
			ending = cmp.Or(ending, name+" is still terminating")
		}
	}
	// The kubelet detaches a volume only after its pod is gone, and no other node can have it until then.
	if attached := node.Status.VolumesAttached; refusal == "" && len(attached) > 0 && !silent && !eviction.Force && !slices.ContainsFunc(pods.Items, keepsVolume) {
		ending = cmp.Or(ending, "volume "+string(attached[0].Name)+" is still attached")
	}
	return cmp.Or(refusal, ending), refusal != "" && ending == "", nil
}

func (c *Client) podsOn(ctx context.Context, node string) (*core.PodList, error) {
	return c.core.Pods("").List(ctx, meta.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
}

// Drainable reports whether a drain would get further now: the API would evict one of the node's pods, or none is left.
func (c *Client) Drainable(ctx context.Context, node string) bool {
	pods, err := c.podsOn(ctx, node)
	if err != nil {
		return false
	}
	leaving := slices.DeleteFunc(pods.Items, stays)
	return len(leaving) == 0 || slices.ContainsFunc(leaving, func(pod core.Pod) bool {
		if pod.DeletionTimestamp != nil {
			return false
		}
		why, err := c.evictPod(ctx, &pod, false, []string{meta.DryRunAll})
		return why == "" && err == nil
	})
}

// keepsVolume reports whether a pod that goes on running may be why a volume is attached.
func keepsVolume(pod core.Pod) bool {
	return stays(pod) && pod.Status.Phase == core.PodRunning &&
		slices.ContainsFunc(pod.Spec.Volumes, func(volume core.Volume) bool { return volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil })
}

// stays reports whether a pod belongs to the node itself, or has ended.
func stays(pod core.Pod) bool {
	owner := meta.GetControllerOf(&pod)
	_, static := pod.Annotations[core.MirrorPodAnnotationKey]
	return static || owner != nil && owner.Kind == "DaemonSet" || pod.Status.Phase == core.PodSucceeded || pod.Status.Phase == core.PodFailed
}

// evictPod says why the pod may not go, if it may not.
func (c *Client) evictPod(ctx context.Context, pod *core.Pod, force bool, dryRun []string) (why string, err error) {
	thisPod := meta.NewPreconditionDeleteOptions(string(pod.UID))
	thisPod.DryRun = dryRun
	switch {
	case force:
		err = c.core.RESTClient().Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Timeout(evictionTimeout).Body(thisPod).Do(ctx).Error()
	case meta.GetControllerOf(pod) == nil:
		return "has no controller, so nothing would make it again", nil
	default:
		// The typed client would sit out the server's Retry-After, ten times over.
		err = c.core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).Timeout(evictionTimeout).
			Body(&policy.Eviction{ObjectMeta: meta.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace}, DeleteOptions: thisPod}).Do(ctx).Error()
	}
	if err == nil || errors.IsNotFound(err) || errors.IsConflict(err) {
		return "", nil
	}
	if strings.Contains(err.Error(), "isruption") {
		if budgets := c.budgetsOf(ctx, pod); len(budgets) > 0 {
			return "is held by the disruption budget " + strings.Join(budgets, " and "), nil
		}
	}
	switch {
	case ctx.Err() != nil:
	case errors.IsTimeout(err) || goerrors.Is(err, context.DeadlineExceeded):
		return "cannot be evicted: the API does not answer in " + evictionTimeout.String() + ", as when an admission webhook hangs", nil
	case errors.ReasonForError(err) != meta.StatusReasonUnknown || strings.Contains(err.Error(), "webhook"):
		return "cannot be evicted: " + err.Error(), nil
	}
	return "", err
}

func (c *Client) budgetsOf(ctx context.Context, pod *core.Pod) (names []string) {
	budgets, err := c.policy.PodDisruptionBudgets(pod.Namespace).List(ctx, meta.ListOptions{})
	if err != nil {
		return nil
	}
	for _, budget := range budgets.Items {
		if selector, err := meta.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			names = append(names, budget.Name)
		}
	}
	return names
}
