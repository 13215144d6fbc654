package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/reckon/reckon/config"
)

// The components of the system, by the names of their main objects in kube-system.
const (
	kubeadmConfig = "kubeadm-config"
	kubeProxy     = "kube-proxy"
	coreDNS       = "coredns"

	// inputsAnnotation holds the digest of what a component was made from.
	inputsAnnotation = "reckon/inputs"
)

// needs holds the objects without which a component stops working, now or when its pods next start.
var needs = []struct{ component, resource, name string }{
	{coreDNS, "services", "kube-dns"}, {coreDNS, "configmaps", coreDNS}, {kubeProxy, "configmaps", kubeProxy},
}

// System is what the API says of the objects that kubeadm makes.
type System struct {
	// Inputs holds the receipt of each component that has one.
	Inputs map[string]string
	// DNS says that a pod of CoreDNS is available. Trouble says why none is.
	DNS     bool
	Trouble string
	// Rollouts holds those of kube-proxy and CoreDNS that are not complete.
	Rollouts map[string]Rollout
}

// System reads the system.
func (c *Client) System(ctx context.Context) (System, error) {
	system := System{Inputs: map[string]string{}, Rollouts: map[string]Rollout{}}
	note := func(object meta.Object, err error) error {
		if inputs := object.GetAnnotations()[inputsAnnotation]; err == nil && inputs != "" {
			system.Inputs[object.GetName()] = inputs
		}
		return client.IgnoreNotFound(err)
	}
	dns, err := c.apps.Deployments(meta.NamespaceSystem).Get(ctx, coreDNS, meta.GetOptions{})
	proxy, proxyErr := c.apps.DaemonSets(meta.NamespaceSystem).Get(ctx, kubeProxy, meta.GetOptions{})
	if err = cmp.Or(
		note(dns, err),
		note(c.core.ConfigMaps(meta.NamespaceSystem).Get(ctx, kubeadmConfig, meta.GetOptions{})),
		note(proxy, proxyErr),
	); err != nil {
		return system, err
	}
	for _, need := range needs {
		if system.Inputs[need.component] == "" || need.component == coreDNS && dns.Spec.Replicas != nil && *dns.Spec.Replicas == 0 {
			continue
		}
		err := c.core.RESTClient().Get().Namespace(meta.NamespaceSystem).Resource(need.resource).Name(need.name).Do(ctx).Error()
		if errors.IsNotFound(err) {
			// Without its receipt, the component is made again.
			delete(system.Inputs, need.component)
		} else if err != nil {
			return system, err
		}
	}
	// Whoever scales it to nothing has another DNS.
	if system.DNS = dns.Status.AvailableReplicas > 0 || dns.Spec.Replicas != nil && *dns.Spec.Replicas == 0; !system.DNS && dns.Name != "" {
		system.Trouble, err = c.LackOfPods(ctx, meta.NamespaceSystem, "k8s-app=kube-dns", 1)
	}
	if err == nil && system.Inputs[kubeProxy] != "" {
		system.Rollouts[kubeProxy], err = c.rolloutOf(ctx, "DaemonSet", proxy)
	}
	if err == nil && system.Inputs[coreDNS] != "" && dns.Status.AvailableReplicas > 0 {
		system.Rollouts[coreDNS], err = c.rolloutOf(ctx, "Deployment", dns)
	}
	maps.DeleteFunc(system.Rollouts, func(_ string, rollout Rollout) bool { return rollout.Trouble == "" })
	return system, err
}

// LackOfPods is empty if so many of some pods are ready. If not, it names the first that is not, with its last reason or words.
func (c *Client) LackOfPods(ctx context.Context, namespace, selector string, need int) (string, error) {
	pods, err := c.core.Pods(namespace).List(ctx, meta.ListOptions{LabelSelector: selector})
	if err != nil {
		return "", err
	}
	all := len(pods.Items)
	switch unready := slices.DeleteFunc(pods.Items, isReady); {
	case all-len(unready) >= need:
		return "", nil
	case len(unready) > 0:
		return "pod " + namespace + "/" + unready[0].Name + " " + c.reasonOf(ctx, unready[0]), nil
	}
	return "no more pods match " + selector, nil
}

func isReady(pod core.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == core.PodReady {
			return condition.Status == core.ConditionTrue && pod.DeletionTimestamp == nil
		}
	}
	return false
}

func (c *Client) reasonOf(ctx context.Context, pod core.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == core.PodScheduled && condition.Status == core.ConditionFalse {
			return "cannot be scheduled: " + condition.Message
		}
	}
	for _, container := range append(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses...) {
		// The kubelet goes to and fro between the words for one fault, which are not news.
		switch waiting := container.State.Waiting; {
		case container.Ready:
		case waiting != nil && (waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff"):
			return "cannot pull " + container.Image
		case container.RestartCount > 0:
			return "keeps ending: " + c.lastWords(ctx, pod, container)
		case waiting != nil:
			return strings.TrimSuffix("waits: "+waiting.Reason+": "+waiting.Message, ": ")
		}
	}
	return "is not ready"
}

func (c *Client) lastWords(ctx context.Context, pod core.Pod, container core.ContainerStatus) string {
	// Its kubelet may be out of reach, which must not cost the rest of an observation.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	options := &core.PodLogOptions{Container: container.Name, Previous: container.State.Running != nil, TailLines: new(int64(1)), LimitBytes: new(int64(400))}
	words, err := c.core.Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	if err != nil {
		return "its log cannot be read"
	}
	return strings.TrimSpace(strings.ToValidUTF8(string(words), "?"))
}

// ProxyGeneration counts the changes to kube-proxy's DaemonSet. It is 0 if there is none.
func (c *Client) ProxyGeneration(ctx context.Context) (int64, error) {
	set, err := c.apps.DaemonSets(meta.NamespaceSystem).Get(ctx, kubeProxy, meta.GetOptions{})
	return set.Generation, client.IgnoreNotFound(err)
}

// ProxySettings returns kube-proxy's configuration, or nil if there is no kube-proxy.
func (c *Client) ProxySettings(ctx context.Context) (config.Fields, error) {
	if generation, err := c.ProxyGeneration(ctx); generation == 0 || err != nil {
		return nil, err
	}
	fields := config.Fields{}
	settings, err := c.core.ConfigMaps(meta.NamespaceSystem).Get(ctx, kubeProxy, meta.GetOptions{})
	if err != nil {
		return fields, client.IgnoreNotFound(err)
	}
	return fields, yaml.Unmarshal([]byte(settings.Data["config.conf"]), &fields)
}

// Receipt records what a component that kubeadm has just made was made from. With no inputs, kube-proxy is removed.
//
// kube-proxy reads its settings only as it starts. Unless kubeadm has changed
// its DaemonSet since the generation given, its pods are replaced too.
func (c *Client) Receipt(ctx context.Context, component, inputs string, proxyGeneration int64) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]string{inputsAnnotation: inputs}}})
	if err != nil {
		return err
	}
	sets := c.apps.DaemonSets(meta.NamespaceSystem)
	switch {
	case component == kubeadmConfig:
		_, err = c.core.ConfigMaps(meta.NamespaceSystem).Patch(ctx, component, types.MergePatchType, patch, meta.PatchOptions{})
	case component == coreDNS:
		_, err = c.apps.Deployments(meta.NamespaceSystem).Patch(ctx, component, types.MergePatchType, patch, meta.PatchOptions{})
	case inputs == "":
		err = client.IgnoreNotFound(sets.Delete(ctx, component, meta.DeleteOptions{}))
	default:
		var now int64
		if now, err = c.ProxyGeneration(ctx); err == nil && now == proxyGeneration {
			_, err = sets.Patch(ctx, component, types.MergePatchType, []byte(`{"spec": {"template": `+string(patch)+`}}`), meta.PatchOptions{})
		}
		if err == nil {
			_, err = sets.Patch(ctx, component, types.MergePatchType, patch, meta.PatchOptions{})
		}
	}
	return err
}

// PublishTrust replaces the CAs that aggregated API servers and the scheduler take from the API.
// API servers add their own to that list, and drop none before it has expired.
func (c *Client) PublishTrust(ctx context.Context, clients, frontProxy []byte) error {
	patch, err := json.Marshal(core.ConfigMap{Data: map[string]string{"client-ca-file": string(clients), "requestheader-client-ca-file": string(frontProxy)}})
	if err == nil {
		_, err = c.core.ConfigMaps(meta.NamespaceSystem).Patch(ctx, "extension-apiserver-authentication", types.MergePatchType, patch, meta.PatchOptions{})
	}
	return client.IgnoreNotFound(err)
}
