package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
)

// One small cluster meets services that do not stay up, by an edit and by a fault of one host.
func TestSoakNodesThatCrashAreBlockedAndHaltRolls(t *testing.T) {
	c := newCluster(t, 3, newerKubernetes).give(core, 1).give(worker, 2, 3)
	c.file.top = "policy: {maxUnavailable: 2}"
	c.apply()
	c.logIn()
	d := c.serve("--look-interval", "2s")
	defer d.stop()
	c.haltsAtTheFirstKubeletThatDies(1, 2, 3)
	c.changesTheCPUPolicy()
	c.blocksServicesThatKeepCrashing()
	c.namesAnAPIServerThatRunsOutOfMemory()
	c.startsAKubeletWithoutItsDamagedFiles()
}

// One small cluster meets what others leave on its hosts and in its API.
func TestSoakNodesOutliveProxiesCopiesAndWebhooks(t *testing.T) {
	c := newCluster(t, 2, newerKubernetes).give(core+", "+worker, 1).give(worker, 2)
	c.file.top = "policy: {settle: 1s, drainTimeout: 5s}"
	c.isBuiltBesideADeadProxy()
	d := c.serve("--look-interval", "2s")
	defer d.stop()
	c.movesACopyOfAManifestAway()
	c.drainsOnceAWebhookIsBack()
}

// staysQuiet fails if the log grows while something happens so many more times on a host.
func (c *cluster) staysQuiet(host int, counter string, times int) {
	c.t.Helper()
	count := func() (n int) {
		_, err := fmt.Sscan(c.sh(host, counter), &n)
		c.check(err)
		return n
	}
	// What comes and goes with the service has had one more turn by then.
	from := count() + 1
	c.eventually("another crash", func() bool { return count() >= from })
	mark := c.mark()
	c.eventually("more crashes", func() bool { return count() >= from+times })
	if appended := c.log(mark); len(appended) > 0 {
		c.t.Fatalf("%d events were appended meanwhile, the first a %s of %s", len(appended), appended[0].Type, appended[0].Subject)
	}
}

const kubeletRestarts = "systemctl show kubelet --value -p NRestarts"

func (c *cluster) haltsAtTheFirstKubeletThatDies(hosts ...int) {
	c.step("a setting that the kubelet dies on after its start stops at one node")
	mark, processes := c.mark(), c.processes(hosts...)
	c.file.settings = "kubelet: {kubeReserved: {memory: 900Ti}}"
	c.expect(1, c.applyArgs(), "NodeCrashLoop", "kubelet keeps crashing", "invalid Node Allocatable configuration", "RollHalted")
	restarts := slices.DeleteFunc(c.actions(mark), func(action string) bool { return !strings.Contains(action, "start-node ") })
	if len(slices.Compact(restarts)) != 1 {
		c.t.Fatalf("reckon started %q", restarts)
	}
	first := slices.Index(c.names(hosts), strings.Fields(restarts[0])[1])
	c.staysQuiet(hosts[first], kubeletRestarts, 2)

	c.step("reverting the edit repairs that node, and restarts no other")
	c.file.settings = ""
	c.apply()
	c.ready(hosts...)
	c.sameProcesses(slices.Delete(processes, first, first+1), slices.Delete(hosts, first, first+1)...)
}

func (c *cluster) changesTheCPUPolicy() {
	c.step("another CPU manager policy drains each node, and goes to one first")
	mark := c.mark()
	c.file.settings = `kubelet: {cpuManagerPolicy: static, reservedSystemCPUs: "0"}`
	c.apply()
	c.ready(1, 2, 3)
	for i := 1; i <= 3; i++ {
		name := c.host(i).Name()
		c.inOrder(mark, "evict "+name, "restart-node "+name, "uncordon "+name)
		c.says(c.sh(i, "cat /var/lib/kubelet/cpu_manager_state"), `"policyName":"static"`)
	}
	log := c.log(mark)
	settled := slices.IndexFunc(log, func(e events.Event) bool { return e.Type == events.HostSettled })
	if settled < 0 || slices.ContainsFunc(c.names([]int{1, 2, 3}), func(name string) bool {
		return name != log[settled].Subject && log[:settled].has(events.ActionStarted, name)
	}) {
		c.t.Fatalf("a node did not wait for the first: %q", c.actions(mark))
	}
}

func (c *cluster) blocksServicesThatKeepCrashing() {
	c.step("a kubelet and a containerd that die on one host each are one block each, and count as down")
	mark := c.mark()
	c.sh(2, "systemd-run --quiet --unit killer sh -c 'while sleep 6; do pkill -KILL -x kubelet; done'")
	c.sh(3, "systemd-run --quiet --unit killer sh -c 'while sleep 6; do pkill -ABRT -x containerd; done'")
	c.says(c.awaitBlock("h2", "NodeCrashLoop").Message, "kubelet keeps crashing", "9/KILL")
	c.says(c.awaitBlock("h3", "NodeCrashLoop").Message, "containerd keeps crashing", "SIGABRT")
	c.staysQuiet(2, kubeletRestarts, 3)
	c.sh(2, "systemctl stop killer")
	c.sh(3, "systemctl stop killer")
	c.wait()
	c.ready(1, 2, 3)
	c.never(mark, "start-node", "restart-node")
}

func (c *cluster) namesAnAPIServerThatRunsOutOfMemory() {
	c.step("an API server that runs out of memory is named, with no API to ask")
	good := c.file.settings
	c.file.settings += "\n  patches: {kube-apiserver.yaml: '{spec: {containers: [{name: kube-apiserver, resources: {limits: {memory: 40Mi}}}]}}'}"
	c.expect(1, c.applyArgs(), "NodeCrashLoop", "pod kube-apiserver-h1 keeps crashing", "OOMKilled")
	c.file.settings = good
	c.apply()
	c.ready(1, 2, 3)
}

func (c *cluster) startsAKubeletWithoutItsDamagedFiles() {
	c.step("a power cut leaves the kubelet's checkpoints and its own certificate damaged")
	c.sh(2, `systemctl stop kubelet; cd /var/lib/kubelet; mkdir -p pki
		for file in cpu_manager_state allocated_pods_state pki/kubelet-client-current.pem; do echo damaged >$file; done`)
	c.check(c.host(2).Stop())
	c.check(c.host(2).Start())
	c.wait()
	c.ready(1, 2, 3)
	c.startPod("afterwards", "h2")
}

func (c *cluster) isBuiltBesideADeadProxy() {
	c.step("systemd and the login name a dead proxy")
	const proxy = "HTTPS_PROXY=http://127.0.0.1:9"
	for i := 1; i <= 2; i++ {
		c.sh(i, "echo "+proxy+" >>/etc/environment; echo 'Defaults env_keep += HTTPS_PROXY' >/etc/sudoers.d/proxy; systemctl set-environment "+proxy)
	}
	c.file.settings = "endpoint: " + c.host(1).Address().String()
	c.apply()
	c.logIn().ready(1, 2)
	if pods := c.kubectl("get", "pods", "-n", "kube-system", "-o", "yaml"); strings.Contains(pods, "HTTPS_PROXY") {
		c.t.Fatalf("a pod has the proxy:\n%s", pods)
	}
}

func (c *cluster) movesACopyOfAManifestAway() {
	c.step("a copy of a manifest with another flag is moved away, and the user's own static pod stays")
	c.sh(1, `cd /etc/kubernetes/manifests
		echo '{apiVersion: v1, kind: Pod, metadata: {name: kube-scheduler-watch, namespace: kube-system}, spec: `+strings.Join(strings.Fields(fmt.Sprintf(podSpec, "hostNetwork: false")), " ")+`}' >own.yaml
		sed 's/- kube-scheduler$/&\n    - --v=3/' kube-scheduler.yaml >'kube-scheduler.yaml.bak'`)
	c.wait()
	c.says(c.sh(1, "ls /etc/kubernetes/duplicate-manifests"), "kube-scheduler.yaml.bak")
	c.says(c.sh(1, "ls /etc/kubernetes/manifests"), "kube-scheduler.yaml\nown.yaml")
	if line := c.commandLine(1, "kube-scheduler"); strings.Contains(line, "--v=3") {
		c.t.Fatalf("the scheduler runs as %s", line)
	}

	c.step("an exact copy, which the kubelet runs in the manifest's place, does not keep an edit from taking effect")
	mark, before := c.mark(), c.commandLine(1, "kube-apiserver")
	c.sh(1, "cp /etc/kubernetes/manifests/kube-apiserver.yaml /etc/kubernetes/manifests/kube-apiserver.yaml.bak")
	c.eventually("the kubelet to run the copy", func() bool {
		now := c.sh(1, "pgrep -ax kube-apiserver || :")
		return now != "" && now != before
	})
	c.wait()
	c.never(mark, "start-node", "restart-node")
	c.file.settings += "\n  apiServer: {args: {event-ttl: 2h}}"
	c.apply()
	c.says(c.commandLine(1, "kube-apiserver"), "--event-ttl=2h")
	c.says(c.sh(1, "ls /etc/kubernetes/duplicate-manifests"), "kube-apiserver.yaml.bak")
}

func (c *cluster) drainsOnceAWebhookIsBack() {
	c.step("a drain that a dead webhook holds names it, and goes on without a retry")
	c.deploy("web", "h2")
	c.says(c.field("pod -l app=web", "{.items[*].spec.nodeName}"), "h2")
	c.kubectl("create", "pdb", "lenient", "--selector", "app=web", "--max-unavailable", "1")
	c.create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: dead}, webhooks: [{
		name: dead.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://127.0.0.1:9/"},
		rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}]}]}`)
	pod := c.field("pod -l app=web", "{.items[*].metadata.name}")
	c.eventually("the webhook to be in force", func() bool {
		eviction := `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "` + pod + `"}, "deleteOptions": {"dryRun": ["All"]}}`
		return strings.Contains(c.tryKubectl(eviction, "create", "--raw", "/api/v1/namespaces/default/pods/"+pod+"/eviction", "-f", "-").all(), "dead.example.com")
	})
	c.expect(1, []string{"drain", "h2"}, "DrainTimedOut", `failed calling webhook "dead.example.com"`)
	c.kubectl("delete", "validatingwebhookconfiguration", "dead")
	c.wait()
	c.says(c.tryKubectl("", "get", "pod", pod).all(), "not found")
}

func TestSoakKubeletRollWaitsForPodsToBeProbedAgain(t *testing.T) {
	c := newCluster(t, 2, newerKubernetes).give(core+", "+worker, 1).give(worker, 2)
	c.apply()
	c.logIn().create(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {
		metadata: {labels: {app: web}},
		spec: {containers: [{name: main, image: "lab/workload:1", command: [httpd, -f, -p, "8080"],
			readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 5, successThreshold: 3}}]}}}}`)
	c.awaitKubectl("2", "get", "daemonset", "web", "-o", "jsonpath={.status.numberReady}")

	c.rollsAKubeletSetting(1, 2)
	var out [2]struct{ from, until time.Time }
	for i := range out {
		pod := "pods -l app=web --field-selector spec.nodeName=" + c.host(i+1).Name()
		status, since, _ := strings.Cut(c.field(pod, `{range .items[0].status.conditions[?(@.type=="Ready")]}{.status} {.lastTransitionTime}{end}`), " ")
		started := c.sh(i+1, `date -u -d "$(systemctl show kubelet --value -p ExecMainStartTimestamp)" +%FT%TZ`)
		out[i].from, out[i].until = decode[time.Time](c.rig, `"`+started+`"`), decode[time.Time](c.rig, `"`+since+`"`)
		if status != "True" || !out[i].until.After(out[i].from) {
			t.Fatalf("the kubelet of host %d started at %s, and its pod's readiness is %s since %s", i+1, started, status, since)
		}
	}
	if out[0].from.Before(out[1].until) && out[1].from.Before(out[0].until) {
		t.Fatalf("both pods were out of their Service at once: %+v", out)
	}
}
