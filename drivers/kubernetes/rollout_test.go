package kubernetes

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// apiWith returns a client of an API that has the pods, a node "up", a node "down", and perhaps an autoscaler and a cordoned node.
func apiWith(t *testing.T, pods []string, others string) *Client {
	t.Helper()
	list := func(kind, has, item string) string {
		if !strings.Contains(others, has) {
			item = ""
		}
		return "{" + kind + ", items: [" + item + "]}"
	}
	answers := map[string]string{
		"/api/v1/namespaces/n/pods": list("apiVersion: v1, kind: PodList", "", strings.Join(pods, ",")),
		"/api/v1/nodes/up":          "{apiVersion: v1, kind: Node, status: {conditions: [{type: Ready, status: 'True'}]}}",
		"/api/v1/nodes/down":        "{apiVersion: v1, kind: Node, status: {conditions: [{type: Ready, status: Unknown}]}}",
		"/api/v1/nodes":             list("apiVersion: v1, kind: NodeList", "cordon", "{}"),
		"/apis/autoscaling/v1/namespaces/n/horizontalpodautoscalers": list("apiVersion: autoscaling/v1, kind: HorizontalPodAutoscalerList",
			"autoscaler", "{spec: {scaleTargetRef: {kind: Deployment, name: w}}}"),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, err := yaml.YAMLToJSON([]byte(answers[r.URL.Path]))
		if err != nil {
			t.Error(err)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(answer)
	}))
	t.Cleanup(server.Close)
	core, err := coreclient.NewForConfig(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return &Client{core: core}
}

func TestRolloutIsJudgedByPods(t *testing.T) {
	ago := func(d time.Duration) string { return "'" + time.Now().Add(-d).Format(time.RFC3339) + "'" }
	pod := func(name, node string, generation int, status string) string {
		return fmt.Sprintf(`{metadata: {name: %s, namespace: "n", creationTimestamp: %s, labels: {pod-template-hash: h, pod-template-generation: "%d"},
			ownerReferences: [{controller: true, name: w-h, uid: u}]}, spec: {nodeName: "%s"}, status: {%s}}`, name, ago(time.Minute), generation, node, status)
	}
	const (
		ready       = "conditions: [{type: Ready, status: 'True'}]"
		unpulled    = "containerStatuses: [{image: gone, state: {waiting: {reason: ErrImagePull}}}]"
		unscheduled = "conditions: [{type: PodScheduled, status: 'False', message: no room}]"
	)
	restarted := func(reason string, since time.Duration) string {
		return fmt.Sprintf("%s, containerStatuses: [{restartCount: 3, state: {running: {startedAt: %s}}, lastState: {terminated: {reason: %s, startedAt: %s, finishedAt: %s}}}]",
			ready, ago(since), reason, ago(since+time.Minute), ago(since+time.Second))
	}
	daemonSet := func(strategy string, updated, available int) string {
		return fmt.Sprintf(`kind: DaemonSet, spec: {selector: {}, updateStrategy: {type: %s}}, status: {observedGeneration: 2,
			desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: %d, numberAvailable: %d, numberReady: %[3]d}`, strategy, updated, available)
	}
	deployment := func(progress string, available int) string {
		return fmt.Sprintf(`kind: Deployment, spec: {selector: {}, replicas: 2}, status: {observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: %d,
			readyReplicas: %[1]d, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: %s}]}`, available, progress)
	}
	paused := func(updated int) string {
		return fmt.Sprintf("kind: Deployment, spec: {selector: {}, replicas: 2, paused: true}, status: {observedGeneration: 2, replicas: 2, updatedReplicas: %d}", updated)
	}
	const rolled, rolling = "NewReplicaSetAvailable", "ReplicaSetUpdated"
	well := pod("a", "up", 2, ready)
	for name, c := range map[string]struct {
		workload     string
		pods         []string
		others, want string
	}{
		"the pod at fault":          {daemonSet("RollingUpdate", 2, 0), []string{pod("a", "up", 2, ""), pod("b", "up", 2, unpulled)}, "", "pod n/b cannot pull gone"},
		"a node is down":            {daemonSet("RollingUpdate", 1, 1), []string{well, pod("b", "down", 1, "")}, "", ""},
		"and holds the rollout up":  {daemonSet("RollingUpdate", 1, 1), []string{pod("a", "up", 1, ready), pod("b", "down", 2, "")}, "", "pod n/b holds up the rollout"},
		"old pods are ready":        {daemonSet("RollingUpdate", 1, 2), []string{well, pod("b", "up", 1, ready)}, "", "Updated: 1/2"},
		"and are meant to stay":     {daemonSet("OnDelete", 1, 2), []string{well, pod("b", "up", 1, ready)}, "", ""},
		"between two crashes":       {deployment(rolled, 2), []string{well, pod("b", "up", 2, restarted("Error", time.Minute))}, "", "pod n/b keeps ending"},
		"long after them":           {deployment(rolled, 2), []string{well, pod("b", "up", 2, restarted("Error", time.Hour))}, "", ""},
		"after reboots":             {deployment(rolled, 2), []string{well, pod("b", "up", 2, restarted("Unknown", time.Minute))}, "", ""},
		"no room":                   {deployment(rolled, 1), []string{well, pod("b", "", 2, unscheduled)}, "", "pod n/b cannot be scheduled"},
		"while a node is drained":   {deployment(rolled, 1), []string{well, pod("b", "", 2, unscheduled)}, "cordon", ""},
		"in a rollout":              {deployment(rolling, 1), []string{well, pod("b", "", 2, unscheduled)}, "cordon", "pod n/b cannot be scheduled"},
		"paused at rest":            {paused(2), nil, "", ""},
		"paused half way":           {paused(1), nil, "", "Deployment n/w is paused"},
		"a pod is starting":         {deployment(rolled, 1), []string{well, pod("b", "up", 2, "")}, "", "pod n/b is not ready"},
		"for an autoscaler":         {deployment(rolled, 1), []string{well, pod("b", "up", 2, "")}, "autoscaler", ""},
		"and fails":                 {deployment(rolled, 1), []string{well, pod("b", "up", 2, unpulled)}, "autoscaler", "pod n/b cannot pull gone"},
		"another's pod has crashed": {deployment(rolled, 2), []string{strings.Replace(pod("b", "up", 2, restarted("Error", time.Minute)), "w-h", "hook", 1)}, "", ""},
	} {
		object := new(unstructured.Unstructured)
		if err := yaml.Unmarshal([]byte(`{apiVersion: apps/v1, metadata: {name: w, namespace: "n", uid: u, generation: 2,
			annotations: {deprecated.daemonset.template.generation: "2"}}, `+c.workload+"}"), object); err != nil {
			t.Fatal(err)
		}
		got, err := apiWith(t, c.pods, c.others).Rollout(t.Context(), object)
		if err != nil || !strings.Contains(got.Trouble, c.want) || c.want == "" && got.Trouble != "" {
			t.Errorf("%s: got %q and %v, want %q", name, got.Trouble, err, c.want)
		}
	}
}
