package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/reckon/reckon/events"
)

// serverSpec serves on a port, and ends at once when asked to.
const serverSpec = `terminationGracePeriodSeconds: 0, containers: [{name: main, image: "%s", command: [sh, -c, "exec httpd -f -p 8080"], env: [{name: MODE, value: plain}]}]`

func deployment(name, image, more string) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: 1, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {`+serverSpec+`, %[3]s}}}}
`, name, image, more)
}

func configMap(name, data string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {%s}\n", name, data)
}

func hook(name, when, script string) string {
	return fmt.Sprintf(`---
apiVersion: batch/v1
kind: Job
metadata: {name: %s, annotations: {helm.sh/hook: "%s"}}
spec:
  backoffLimit: 0
  template: {spec: {restartPolicy: Never, terminationGracePeriodSeconds: 0, containers: [{name: main, image: "lab/workload:1", command: [sh, -c, "%s"]}]}}
`, name, when, script)
}

const (
	claimSpec = `spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}`

	// Its token is another each time that it is rendered.
	chartSecret = `---
apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData: {password: "{{.Values.password}}", token: "{{randAlphaNum 8}}"}
`
)

// addonCluster is a cluster under a daemon, with the keys of each of its addons.
type addonCluster struct {
	*cluster
	addons map[string]string
	policy string
}

func (c *addonCluster) chart(name, templates string) {
	c.write(name+"/Chart.yaml", "{apiVersion: v2, name: "+name+", version: 1.0.0}\n")
	c.write(name+"/templates/all.yaml", templates)
}

// submit puts the addons in the file, and applies it. It may end in a block.
func (c *addonCluster) submit(status int, phrases ...string) result {
	c.t.Helper()
	c.file.top = "policy: {" + c.policy + "}\naddons:\n"
	for _, name := range slices.Sorted(maps.Keys(c.addons)) {
		c.file.top += "  - {name: " + name + ", " + c.addons[name] + "}\n"
	}
	return c.expect(status, c.applyArgs("--yes"), phrases...)
}

func (c *addonCluster) approve() {
	c.t.Helper()
	c.reckon("approve", strconv.Itoa(c.status().Revision), "--timeout", patience.String())
}

func (c *addonCluster) is(object, template, want string) {
	c.t.Helper()
	if got := c.field(object, template); got != want {
		c.t.Fatalf("%s of %s is %q, and not %q", template, object, got, want)
	}
}

func (c *addonCluster) becomes(object, template, want string) {
	c.t.Helper()
	c.eventually(template+" of "+object+" to be "+want, func() bool { return c.field(object, template) == want })
}

func (c *addonCluster) uid(object string) string { return c.field(object, "{.metadata.uid}") }

// staysIdle has every host observed afresh a few times, and fails if that appends anything about addons.
func (c *addonCluster) staysIdle() {
	c.t.Helper()
	c.wait()
	mark := c.mark()
	for range 2 {
		c.submit(0)
	}
	if log := c.log(mark); len(c.actions(mark)) > 0 || log.has(events.ClusterSystemObserved, "test") {
		c.t.Fatalf("while idle, it has logged %d events, and done %q", len(log), c.actions(mark))
	}
}

func TestSoakAddonsAreRolledOutKeptAndHeld(t *testing.T) {
	c := &addonCluster{cluster: newCluster(t, 2, newerKubernetes).give(core+", "+worker, 1).give(worker, 2), addons: map[string]string{
		"front": "manifests: front.yaml",
		"shop":  "chart: {path: shop, secretValues: {password: {file: password}}}",
	}}
	c.write("front.yaml", deployment("front", "lab/workload:1", "nodeName: h1")+configMap("front", "colour: red, size: small"))
	c.chart("shop", deployment("shop", "lab/workload:1", "nodeName: h1")+chartSecret+hook("migrate", "pre-install,pre-upgrade", "true"))
	c.write("password", "swordfish")
	c.apply()
	c.logIn().ready(1, 2)
	c.startDaemon(nil, observeOften...)
	defer c.pollAPI(1)()
	c.submit(0)
	c.is("deployments front shop", "{.items[*].status.availableReplicas}", "1 1")

	c.putsEditsBack()
	c.leavesFieldsToControllers()
	c.namesWhatIsNotRolledOut()
	c.runsNoFailedHookAgain()
	c.holdsAnothersRelease()
	c.movesObjects()
	c.holdsWhatOwnsVolumes()
	c.excusesADrainedHost()
}

func (c *addonCluster) putsEditsBack() {
	c.step("hand edits are put back, with no hook and no new release")
	migration, token := c.uid("job migrate"), c.field("secret shop", "{.data.token}")
	c.kubectl("patch", "configmap", "front", "-p", `{"data": {"colour": "green", "size": null, "added": "mine"}}`)
	c.kubectl("set", "env", "deployment/shop", "MODE-")
	c.kubectl("patch", "secret", "shop", "-p", `{"stringData": {"password": "guess"}}`)
	c.becomes("configmap front", "{.data.colour} {.data.size} {.data.added}", "red small mine")
	c.becomes("deployment shop", "{..env[*].value}", "plain")
	c.becomes("secret shop", "{.data.password}", "c3dvcmRmaXNo")
	c.staysIdle()
	c.is("job/migrate secret/shop", "{.items[0].metadata.uid} {.items[1].data.token}", migration+" "+token)

	c.step("a secret's new value is applied")
	c.write("password", "marlin-blue")
	c.becomes("secret shop", "{.data.password}", "bWFybGluLWJsdWU=")
	c.staysIdle()
	if told := c.reckon("events", "-o", "json") + c.kubectl("get", "configmaps", "-A", "-o", "json"); strings.Contains(told, "marlin") || strings.Contains(told, "bWFybGlu") {
		c.t.Fatal("the log or a ConfigMap holds the secret")
	}
}

func (c *addonCluster) leavesFieldsToControllers() {
	c.step("what a controller or an autoscaler sets stays, also beside a hand edit and through an upgrade")
	c.kubectl("patch", "configmap", "front", "--field-manager", "injector", "-p", `{"data": {"size": "large"}}`)
	c.kubectl("patch", "configmap", "front", "-p", `{"data": {"colour": "green"}}`)
	c.kubectl("autoscale", "deployment", "shop", "--min", "2", "--max", "3")
	c.becomes("configmap front", "{.data.colour} {.data.size}", "red large")
	c.becomes("deployment shop", "{.status.availableReplicas}", "2")
	c.addons["shop"] = "chart: {path: shop, values: {unused: 1}, secretValues: {password: {file: password}}}"
	generation := c.field("deployment shop", "{.metadata.generation}")
	c.submit(0)
	c.staysIdle()
	c.is("deployment shop", "{.spec.replicas} {.metadata.generation}", "2 "+generation)
	c.says(c.reckon("status"), ".data.size is left to injector")
	c.kubectl("delete", "hpa", "shop")
	c.becomes("deployment shop", "{.spec.replicas}", "1")

	c.step("a script that keeps making its edit is not fought")
	for range 4 {
		c.becomes("deployment front", "{.spec.replicas}", "1")
		c.wait()
		c.kubectl("scale", "deployment", "front", "--replicas", "0")
	}
	c.says(c.awaitBlock("test", "AddonContested").Message, "deployments.apps default/front .spec.replicas")
	c.is("deployment front", "{.spec.replicas}", "0")
	c.reckon("retry")
	c.becomes("deployment front", "{.status.availableReplicas}", "1")
}

func (c *addonCluster) namesWhatIsNotRolledOut() {
	c.step("an image that does not exist, while the old pod is ready")
	c.write("front.yaml", deployment("front", "lab/missing:1", "nodeName: h1"))
	c.addons["front"] = "manifests: front.yaml, timeout: 15s"
	c.submit(1, "AddonNotReady", "pod default/front-", "cannot pull lab/missing:1")
	c.is("deployment front", "{.status.availableReplicas}", "1")
	c.write("front.yaml", deployment("front", "lab/workload:1", "nodeName: h1"))
	c.addons["front"], c.policy = "manifests: front.yaml", "readyTimeout: 30s"
	c.submit(0)

	c.step("kube-proxy and CoreDNS, half rolled out")
	c.kubectl("set", "image", "-n", "kube-system", "daemonset/kube-proxy", "deployment/coredns", "*=lab/missing:2")
	c.says(c.awaitBlock("test", "ProxyNotReady").Message, "pod kube-system/kube-proxy-", "cannot pull lab/missing:2")
	c.says(c.awaitBlock("test", "DNSNotReady").Message, "is not rolled out: pod kube-system/coredns-", "cannot pull lab/missing:2")
	c.kubectl("rollout", "undo", "-n", "kube-system", "daemonset/kube-proxy", "deployment/coredns")
	c.wait()
	c.policy = ""
	c.is("daemonset kube-proxy -n kube-system", "{.status.updatedNumberScheduled} {.status.numberReady}", "2 2")
}

func (c *addonCluster) runsNoFailedHookAgain() {
	c.step("a hook that takes too long is a block, and is not run again unasked")
	c.chart("slow", configMap("slow", "a: b")+hook("slow", "pre-install", "sleep 12"))
	c.addons["slow"] = "chart: slow, timeout: 5s"
	mark := c.mark()
	c.submit(1, "AddonHookFailed", "jobs.batch default/slow has not ended within 5s")
	first := c.uid("job slow")
	c.becomes("job slow", "{.status.succeeded}", "1")
	if c.is("job slow", "{.metadata.uid}", first); len(c.actions(mark)) != 1 {
		c.t.Fatalf("it did %q", c.actions(mark))
	}
	c.addons["slow"] = "chart: slow, timeout: 1m"
	c.submit(0)
	c.is("configmap slow", "{.data.a}", "b")
	delete(c.addons, "slow")
}

func (c *addonCluster) holdsAnothersRelease() {
	c.step("a release that someone else has installed is taken over only with approval")
	object := strings.Replace(configMap("theirs", "owner: them"), "name: theirs",
		"name: theirs, labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: theirs, meta.helm.sh/release-namespace: default}", 1)
	manifest, err := json.Marshal(object)
	c.check(err)
	release := `{"name": "theirs", "namespace": "default", "version": 1, "info": {"status": "deployed"}, "config": {"owner": "them"},
		"chart": {"metadata": {"apiVersion": "v2", "name": "theirs", "version": "1.0.0"}}, "manifest": ` + string(manifest) + "}"
	c.feedKubectl(object+`---
{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, stringData: {release: `+base64.StdEncoding.EncodeToString([]byte(release))+`},
  metadata: {name: sh.helm.release.v1.theirs.v1, labels: {owner: helm, name: theirs, status: deployed, version: "1"}}}
`, "create", "--field-manager", "helm", "-f", "-")
	c.chart("theirs", configMap("theirs", "owner: us"))
	c.addons["theirs"] = "chart: theirs"
	c.submit(1, "ForeignRelease", "release default/theirs")
	c.is("configmap theirs", "{.data.owner}", "them")
	c.approve()
	c.is("configmap theirs", "{.data.owner}", "us")

	c.step("a chart that the server's side refuses is applied on the client's, and kept")
	c.chart("twice", strings.Replace(deployment("twice", "lab/workload:1", "nodeName: h1"), "env: [", "env: [{name: MODE, value: plain}, ", 1))
	c.addons["twice"] = "chart: twice"
	c.submit(1, "duplicate entries")
	c.addons["twice"] = "chart: {path: twice, serverSide: false}"
	c.submit(0)
	c.kubectl("scale", "deployment", "twice", "--replicas", "0")
	c.becomes("deployment twice", "{.spec.replicas}", "1")
	c.staysIdle()
	delete(c.addons, "twice")
}

func (c *addonCluster) movesObjects() {
	c.step("an object moves between charts and manifests, and stays")
	uid := c.uid("configmap theirs")
	holds := func(data string) {
		c.t.Helper()
		c.submit(0)
		c.is("configmap theirs", "{.metadata.uid} {.data}", uid+" "+data)
	}
	c.write("moved.yaml", configMap("theirs", "form: own-manifests"))
	c.addons["theirs"] = "manifests: moved.yaml"
	holds(`{"form":"own-manifests"}`)

	delete(c.addons, "theirs")
	c.chart("first", configMap("theirs", "chart: first")+configMap("stays", "a: b"))
	c.addons["first"] = "chart: first"
	holds(`{"chart":"first"}`)

	c.chart("first", configMap("stays", "a: b"))
	c.chart("second", configMap("theirs", "other: second"))
	c.addons["second"] = "chart: second"
	holds(`{"other":"second"}`)

	delete(c.addons, "second")
	c.addons["third"] = "manifests: moved.yaml"
	holds(`{"form":"own-manifests"}`)
	c.is("secrets -l owner=helm,name=second", "{.items}", "[]")
	c.staysIdle()
	delete(c.addons, "first")
	delete(c.addons, "third")
}

func (c *addonCluster) holdsWhatOwnsVolumes() {
	c.step("whatever would take a volume with it goes only with approval")
	for _, name := range []string{"one", "two", "three"} {
		c.feedKubectl(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: `+name+`},
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, hostPath: {path: /srv/`+name+`}}}`, "create", "-f", "-")
	}
	statefulSet := fmt.Sprintf(`---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: {{.Values.replicas}}
  selector: {matchLabels: {app: db}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  template: {metadata: {labels: {app: db}}, spec: {`+serverSpec+`}}
  volumeClaimTemplates: [{metadata: {name: data}, `+claimSpec+`}]
`, "lab/workload:1")
	c.chart("db", statefulSet+configMap("db", "a: b")+hook("wipe", "pre-delete", "true"))
	c.write("widgets.yaml", widgetManifest)
	c.write("owners.yaml", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: owner}}\n"+configMap("beside", "a: b")+
		deployment("scratch", "lab/workload:1", "volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {"+claimSpec+"}}}]"))
	c.addons["db"], c.addons["widgets"], c.addons["owners"] = "chart: {path: db, values: {replicas: 2}}", "manifests: widgets.yaml", "manifests: owners.yaml, needs: widgets"
	c.submit(0)
	c.addons["db"] = "chart: {path: db, values: {replicas: 1}}"
	c.submit(1, "PruneHeld", "replicas of statefulsets.apps default/db beyond 1")
	c.is("statefulset db", "{.status.readyReplicas}", "2")
	c.approve()
	c.becomes("pvc -l app=db", "{.items[*].metadata.name}", "data-db-0")
	c.feedKubectl(`{apiVersion: v1, kind: PersistentVolumeClaim, `+claimSpec+`,
  metadata: {name: owned, ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: owner, uid: `+c.uid("widget owner")+`}]}}`, "create", "-f", "-")
	claims := c.field("pvc", "{..uid}")

	c.chart("db", configMap("db", "a: b")+hook("wipe", "pre-delete", "true"))
	delete(c.addons, "owners")
	c.submit(1, "PruneHeld", "statefulsets.apps default/db", "deployments.apps default/scratch", "widgets.example.com default/owner")
	c.says(c.tryKubectl("", "get", "configmap/beside").all(), "NotFound")
	delete(c.addons, "db")
	c.submit(1, "PruneHeld", "delete hooks of release default/db")
	c.says(c.tryKubectl("", "get", "job/wipe").all(), "NotFound")
	c.is("pvc", "{..uid}{..deletionTimestamp}", claims)
	c.approve()
	c.is("job wipe", "{.status.succeeded}", "1")
	c.becomes("pvc", "{.items}", "[]")
}

func (c *addonCluster) excusesADrainedHost() {
	c.step("a DaemonSet's pod on a host that is drained and off is not waited for")
	c.write("agent.yaml", fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}},
  template: {metadata: {labels: {app: agent}}, spec: {tolerations: [{operator: Exists}], `+serverSpec+`}}}}`, "lab/workload:1"))
	c.reckon("drain", "h2", "--timeout", patience.String())
	c.check(c.host(2).Stop())
	c.becomes("daemonset kube-proxy -n kube-system", "{.status.numberUnavailable}", "1")
	c.addons["agent"] = "manifests: agent.yaml"
	c.submit(0)
	c.is("daemonset agent", "{.status.numberReady} of {.status.desiredNumberScheduled}", "1 of 2")
}

// The network is listed as needing an addon whose pod cannot start without it.
func TestSoakPodNetworkIsAppliedThoughItsDependencyNeedsIt(t *testing.T) {
	c := newCluster(t, 1, newerKubernetes).give(core+", "+worker, 1)
	c.write("network.yaml", networkManifest)
	c.write("operator.yaml", deployment("operator", "lab/workload:1", ""))
	c.file.settings = "network: {plugin: none}"
	c.file.top = "addons: [{name: operator, manifests: operator.yaml}, {name: network, manifests: network.yaml, needs: operator}]"
	c.apply()
	c.logIn().ready(1)
	c.says(c.field("deployment operator", "{.status.availableReplicas} available"), "1 available")
}
