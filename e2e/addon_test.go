package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon/reckon/events"
)

const networkManifest = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: network}
spec:
  selector: {matchLabels: {app: network}}
  template:
    metadata: {labels: {app: network}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      volumes: [{name: cni, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}]
      containers:
        - name: main
          image: lab/workload:1
          volumeMounts: [{name: cni, mountPath: /cni}]
          command: [sh, -c]
          args:
            - >
              echo '{"cniVersion": "1.0.0", "name": "own", "plugins": [{"type": "bridge", "isDefaultGateway": true,
              "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}' >/cni/10-own.conflist; exec httpd -f -p 8099
`

// The custom object comes before its CRD, and before its namespace.
const widgetManifest = `
apiVersion: example.com/v1
kind: Widget
metadata: {name: first, namespace: widgets}
---
apiVersion: v1
kind: Namespace
metadata: {name: widgets}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

const webTemplates = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{.Release.Name}}}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  strategy: {type: Recreate}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: "{{.Values.image}}", command: [sh, -c, "exec httpd -f -p 8080"]}]
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData: {password: "{{.Values.auth.password}}", colour: "{{.Values.colour}}"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
`

const networkAddon = `
addons:
  - {name: network, namespace: kube-system, manifests: network.yaml, ready: [{selector: app=network}]}
`

const otherAddons = `
  - {name: widgets, manifests: [widgets], ready: [{path: /apis/example.com/v1}]}
  - name: web
    namespace: shop
    needs: [network, widgets]
    chart: {path: %s, values: {%s}, secretValues: {auth.password: {file: password}}}
    ready: [{selector: app=web, minReady: 1, timeout: %s}]
`

func TestSoakAddonIsThePodNetwork(t *testing.T) {
	c := newCluster(t, 1, newerKubernetes).give(core+", "+worker, 1)
	c.file.settings = "network: {plugin: none}"
	c.addonsAreAppliedRepairedAndPruned(networkManifest, 1)
}

// idleNetworkManifest leaves the pod network of a cluster that has one alone.
var idleNetworkManifest = strings.Replace(networkManifest, "/etc/cni/net.d", "/srv/cni", 1)

func (c *cluster) addonsAreAppliedRepairedAndPruned(network string, hosts ...int) {
	c.write("network.yaml", network)
	c.write("widgets/all.yaml", widgetManifest)
	c.write("widgets/more/settings.json", `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}`)
	c.write("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}")
	c.write("web/values.yaml", "{image: 'lab/workload:1', colour: plain}")
	c.write("web/templates/all.yaml", webTemplates)
	c.write("web/crds/gadgets.yaml", strings.NewReplacer("widget", "gadget", "Widget", "Gadget").Replace(strings.Split(widgetManifest, "---")[2]))
	c.write("password", "swordfish")
	c.file.top = networkAddon + fmt.Sprintf(otherAddons, "web", "colour: red", patience)
	releases := func() string {
		return c.field("secrets -n shop -l owner=helm", "{range .items[*]}{.metadata.labels.status} {end}")
	}

	c.step("a chart waits for the addons that it needs")
	c.says(c.reckon("plan", "-f", c.save().path), "web: it is not installed")
	c.apply()
	c.logIn().ready(hosts...)
	c.says(c.kubectl("get", "widgets,gadgets", "--all-namespaces")+c.kubectl("get", "pods", "-n", "shop"), "first", "web-")
	c.says(c.field("secret web -n shop", "{.data}"), "c3dvcmRmaXNo", "cmVk")
	c.says(releases(), "deployed")
	mark := c.mark()
	if c.apply(); len(c.actions(mark)) > 0 {
		c.t.Fatalf("a second apply did %q", c.actions(mark))
	}

	c.step("a hand edit is put back, and deleted objects come back")
	c.kubectl("scale", "deployment", "web", "-n", "shop", "--replicas", "2")
	c.apply()
	if replicas, history := c.field("deployment web -n shop", "{.spec.replicas}"), releases(); replicas != "1" || history != "deployed" {
		c.t.Fatalf("it has %s replicas, and the release's history is %s", replicas, history)
	}
	c.kubectl("delete", "secret", "web", "-n", "shop")
	c.kubectl("delete", "widget", "first", "-n", "widgets")
	c.apply()
	c.kubectl("get", "secret/web", "-n", "shop")
	c.kubectl("get", "widget/first", "-n", "widgets")
	if log := c.log(mark); !log.has(events.AddonDrifted, "test") || strings.Contains(c.reckon("events", "-o", "json"), "swordfish") {
		c.t.Fatal("the log does not hold the drift, or holds the secret")
	}

	c.step("an edit, as an archive, whose gate times out")
	c.check(exec.Command("tar", "-C", filepath.Dir(c.path), "-czf", filepath.Join(filepath.Dir(c.path), "web.tgz"), "web").Run())
	c.file.top = networkAddon + fmt.Sprintf(otherAddons, "web.tgz", "image: lab/missing:1", "5s")
	c.eventually("the gate to name the pod and why", func() bool {
		said := c.try(c.applyArgs()...)
		return said.status == 1 && strings.Contains(said.all(), "AddonNotReady") && strings.Contains(said.all(), "cannot pull lab/missing:1")
	})
	c.says(c.field("secret web -n shop", "{.data.colour}"), "cGxhaW4")
	c.says(releases(), "superseded deployed")

	c.step("removal prunes, but nothing that holds data without approval")
	c.file.top = networkAddon
	said := c.expect(1, c.applyArgs("--yes"), "PruneHeld", "namespaces widgets", "persistentvolumeclaims shop/data", "gadgets.example.com")
	c.says(c.tryKubectl("", "get", "configmap/settings").all(), "NotFound")
	if left := releases() + c.field("deployments,widgets --all-namespaces -l reckon/addon", "{..name}"); left != "" {
		c.t.Fatalf("%s is left", left)
	}
	c.kubectl("label", "pvc", "data", "-n", "shop", "reckon/addon-")
	_, command, _ := strings.Cut(said.all(), "to delete them: reckon ")
	command, _, _ = strings.Cut(command, ";")
	c.reckon(strings.Fields(command)...)
	c.awaitKubectl("data", "get", "pvc", "-n", "shop")
	c.eventually("the CRDs to go", func() bool { return c.field("crds", "{..name}") == "" })
	if records := c.field("configmaps -n kube-system -l reckon/addon-record", "{.items[*].metadata.name}"); records != "reckon-addon-network" {
		c.t.Fatalf("the records are %s", records)
	}
}
