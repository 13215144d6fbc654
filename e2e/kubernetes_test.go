package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
)

// One highly available cluster goes through all of this, since it takes a while to build.
func TestSoakKubernetesIsBuiltAndReshapedWithoutAnOutage(t *testing.T) {
	c := newCluster(t, 7, newerKubernetes).give(core, 1, 2, 3)
	c.isBuiltThroughCrashes(4, 5)
	c.servesPods(4, 5)
	c.spreadsDNS()
	c.isIdleWhenAppliedAgain(1, 2, 3, 4, 5)
	c.isAdoptedAfterALostLog(1, 2, 3, 4, 5)
	c.file.top = "policy: {settle: 5s, maxUnavailable: 2}"
	d := c.serve("--look-interval", "2s")
	c.haltsAtTheFirstKubeletThatDies(1, 2, 3, 4, 5)
	d.stop()
	c.followsEditsWithoutAnOutage()
	c.survivesPowerCutsWithoutTheDaemon([]int{2, 3, 6}, []int{4, 7})
}

// isBuiltThroughCrashes builds the control planes that the file has, and then adds the workers.
func (c *cluster) isBuiltThroughCrashes(workers ...int) {
	c.step("the daemon is killed as the first control plane starts, and as a worker joins")
	c.expect(3, []string{"plan", "-f", c.give(worker, workers...).save().path, "--exit-code"}, "create-keys", "pull", "join-node", "configure")
	c.untouched(1, workers[0])
	c.drop(workers...).killAt(crashPoint{1, "join-node", 700 * time.Millisecond})
	c.apply()
	c.give(worker, workers...).killAt(crashPoint{1, "join-node", 300 * time.Millisecond})
	c.apply()
	c.logIn().ready(slices.Sorted(maps.Keys(c.roles))...)
	for _, name := range c.names([]int{1, workers[len(workers)-1]}) {
		if states := c.log(0).statesOf(events.KindNode, name); !slices.Equal(states[:4], []string{"certs", "installed", "member", "healthy"}) {
			c.t.Fatalf("%s went through %q", name, states)
		}
	}
}

func (c *cluster) servesPods(client, server int) {
	c.step("a pod reaches a Service on another worker by name, and the world through NAT")
	c.startPod("client", c.host(client).Name())
	c.deploy("web", c.host(server).Name())
	c.says(c.field("pod -l app=web", "{.items[*].spec.nodeName}"), c.host(server).Name())
	c.kubectl("expose", "deployment", "web", "--port", "80", "--target-port", "8080")
	c.fetches("client", "http://web.default.svc.cluster.local", "web-")
	c.fetches("client", fmt.Sprintf("http://%s/whoami", c.registry.Plain), c.host(client).Address().String())

	c.step("Secrets are encrypted, and no token lies about")
	c.kubectl("create", "secret", "generic", "password", "--from-literal", "word=swordfish")
	if stored := c.etcdctl(c.env(), "get", "/registry/secrets/default/password"); !strings.Contains(stored, "k8s:enc:") || strings.Contains(stored, "swordfish") {
		c.t.Fatalf("etcd holds %q", stored)
	}
	c.eventually("no bootstrap token", func() bool { return c.field("secrets -n kube-system", "{.items[*].metadata.name}") == "" })
}

// spreadsDNS holds only for a cluster that began with several nodes.
func (c *cluster) spreadsDNS() {
	c.awaitKubectl("2", "get", "deployment", "coredns", "-n", "kube-system", "-o", "jsonpath={.status.readyReplicas}")
	if nodes := strings.Fields(c.field("pods -n kube-system -l k8s-app=kube-dns", "{.items[*].spec.nodeName}")); nodes[0] == nodes[1] {
		c.t.Fatalf("DNS runs on %q", nodes)
	}
}

func (c *cluster) isIdleWhenAppliedAgain(hosts ...int) {
	c.step("applying again restarts nothing and appends nothing")
	c.apply()
	processes, mark := c.processes(hosts...), c.mark()
	c.expect(0, []string{"plan", "-f", c.path, "--exit-code"}, "nothing to do")
	if appended := c.apply().log(mark); len(appended) > 0 {
		c.t.Fatalf("%d events were appended, the first a %s", len(appended), appended[0].Type)
	}
	c.sameProcesses(processes, hosts...)
}

func (c *cluster) rollsAKubeletSetting(hosts ...int) {
	c.step("a setting of the kubelet reaches every node")
	c.file.settings = "kubelet: {maxPods: 77}"
	c.apply()
	c.ready(hosts...)
	if ready := c.field("pods -n kube-system -l k8s-app=kube-dns", "{.items[*].status.containerStatuses[*].ready}"); ready != "true true" {
		c.t.Fatalf("reckon has converged, and the readiness of CoreDNS is %q", ready)
	}
	for _, name := range c.names(hosts) {
		c.awaitKubectl("77", "get", "node", name, "-o", "jsonpath={.status.capacity.pods}")
	}
}

func (c *cluster) followsEditsWithoutAnOutage() {
	d := c.serve()
	defer d.stop()
	sawNoOutage := c.pollAPI(4)

	c.step("a worker is added, and the others get a route and no more")
	mark, processes := c.mark(), c.processes(1, 2, 3, 4, 5)
	c.give(worker, 7).save().wait()
	c.sameProcesses(processes, 1, 2, 3, 4, 5)
	for _, action := range c.actions(mark) {
		if !strings.HasPrefix(action, "route ") && !strings.HasSuffix(action, " h7") {
			c.t.Fatalf("reckon started %q", action)
		}
	}

	c.step("a worker is removed, and its pod moves")
	mark = c.mark()
	c.drop(5).save().wait()
	c.inOrder(mark, "evict h5", "delete-node h5", "clean-node h5")
	c.untouched(5)
	c.fetches("client", "http://web.default.svc.cluster.local", "web-")

	c.step("a control plane and its etcd member are replaced")
	mark = c.mark()
	c.drop(1).give(core, 6).save().wait()
	c.inOrder(mark, "promote h6", "join-node h6", "delete-node h1", "remove h1", "clean h1")
	c.untouched(1)
	c.healthy(2, 3, 6)
	c.logIn().ready(2, 3, 4, 6, 7)
	c.apiServersKnow([]int{2, 3, 6}, 2, 3, 6)
	sawNoOutage()
	c.says(c.metrics(), `reckon_node_state{cluster="test",node="h7",state="healthy"} 1`, `reckon_kubernetes_api_servers{cluster="test"} 3`)
}

// apiServersKnow checks that the running API servers, and kubeadm's ConfigMap, name exactly these members.
func (c *cluster) apiServersKnow(controlPlanes []int, members ...int) {
	c.t.Helper()
	endpoints := c.at(environment{}, members...)["ETCDCTL_ENDPOINTS"]
	for _, i := range controlPlanes {
		c.says(c.commandLine(i, "kube-apiserver"), "--etcd-servers="+endpoints+" ")
	}
	stored := c.field("configmap kubeadm-config -n kube-system", "{.data.ClusterConfiguration}")
	if c.says(stored, strings.Split(endpoints, ",")...); strings.Count(stored, ":2379") != len(members) {
		c.t.Fatalf("kubeadm's ConfigMap names other members too:\n%s", stored)
	}
}

func (c *cluster) survivesPowerCutsWithoutTheDaemon(controlPlanes, workers []int) {
	for turn, i := range controlPlanes {
		c.step("control plane " + c.host(i).Name() + " is off")
		c.through(controlPlanes[(turn+1)%len(controlPlanes)])
		c.check(c.host(i).Stop())
		c.startPod("without-"+c.host(i).Name(), c.host(workers[0]).Name())
		c.fetches("without-"+c.host(i).Name(), "http://web.default.svc.cluster.local", "web-")
		// By the time that the silent node is given up, a silent worker would be too.
		c.awaitKubectl("NotReady", "get", "node", c.host(i).Name())
		for _, name := range c.names(workers) {
			c.says(c.field("node "+name, `{.status.conditions[?(@.type=="Ready")].status}`), "True")
		}
		c.check(c.host(i).Start())
		c.through(i).awaitKubectl("ok", "get", "--raw", "/readyz")
	}

	c.step("every host is power-cycled")
	all := slices.Sorted(slices.Values(slices.Concat(controlPlanes, workers)))
	for _, i := range all {
		c.check(c.host(i).Stop())
	}
	for _, i := range all {
		c.check(c.host(i).Start())
	}
	c.startPod("afterwards", c.host(workers[1]).Name())
	c.fetches("afterwards", "http://web.default.svc.cluster.local", "web-")
	mark := c.mark()
	c.apply()
	c.ready(all...)
	if actions := c.actions(mark); len(actions) > 0 {
		c.t.Fatalf("the cluster did not come back by itself: %q", actions)
	}
}
