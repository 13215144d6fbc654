package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/e2e/lab"
	"github.com/reckon/reckon/e2e/lab/labtest"
	"github.com/reckon/reckon/events"
)

func TestSoakControlPlanesGrowRollAndOutliveAllOfEtcd(t *testing.T) {
	c := newCluster(t, 8, newerKubernetes).give(core, 1).give(worker, 2, 3, 4)
	c.file.top = "policy: {readyTimeout: 75s}"
	c.apply()
	c.serve()
	sawNoOutage := c.pollAPI(4)

	c.step("one control plane grows to three, on hosts that were workers")
	c.give(core+", "+worker, 2, 3).apply()
	c.logIn().ready(1, 2, 3, 4)
	c.apiServersKnow([]int{1, 2, 3}, 1, 2, 3)

	c.step("settings roll out")
	mark := c.mark()
	good := "apiServer: {args: {event-ttl: 2h}}\n  kubelet: {maxPods: 77}\n  patches: {kube-scheduler: {metadata: {labels: {patched: indeed}}}}"
	c.file.settings = good
	c.apply()
	for _, i := range []int{1, 2, 3} {
		c.says(c.commandLine(i, "kube-apiserver"), "--event-ttl=2h")
	}
	c.awaitKubectl("77 77 77 77", "get", "nodes", "-o", "jsonpath={.items[*].status.capacity.pods}")
	c.awaitKubectl("indeed indeed indeed", "get", "pods", "-n", "kube-system", "-l", "component=kube-scheduler", "-o", "jsonpath={.items[*].metadata.labels.patched}")
	c.never(mark, "evict")

	c.step("a bad flag takes down one API server, is named, and is fixed by reverting")
	mark = c.mark()
	c.file.settings = strings.Replace(good, "event-ttl", "no-such-flag", 1)
	c.expect(1, c.applyArgs(), "NodeCrashLoop", "pod kube-apiserver-h", "unknown flag: --no-such-flag", "RollHalted")
	if restarts := c.actions(mark); len(restarts) != 1 {
		t.Fatalf("the actions were %q", restarts)
	}
	c.file.settings = good
	c.apply()

	c.step("a setting that kubeadm refuses disturbs nothing")
	processes := c.processes(1, 2, 3, 4)
	c.file.settings = strings.Replace(good, "patches: {", "patches: {kube-scheduler+json: [{op: remove, path: /spec/noSuchField}], ", 1)
	c.expect(1, c.applyArgs(), "kubeadm refuses the settings", "noSuchField")
	c.sameProcesses(processes, 1, 2, 3, 4)
	c.file.settings = good

	c.step("every etcd member is replaced, one by one; then a control plane joins")
	c.give(controlPlane, 1).give(etcdOnly, 5).apply()
	c.give(controlPlane+", "+worker, 2).give(etcdOnly, 6).apply()
	c.give(controlPlane+", "+worker, 3).give(etcdOnly, 7).apply()
	c.give(controlPlane, 8).apply()
	c.healthy(5, 6, 7)
	c.apiServersKnow([]int{1, 2, 3, 8}, 5, 6, 7)
	sawNoOutage()
}

func TestSoakHostsChangeRolesDieAndAreReinstalled(t *testing.T) {
	c := newCluster(t, 5, newerKubernetes).give(controlPlane, 1).give(controlPlane+", "+worker, 2, 3).give(worker, 4).give(etcdOnly, 5)
	c.apply()
	c.logIn().serve()
	sawNoOutage := c.pollAPI(4)

	c.step("a control plane becomes a worker alone, and another stops being one")
	c.give(worker, 2).give(controlPlane, 3).apply()
	c.says(c.sh(2, "ls /etc/kubernetes/manifests /etc/kubernetes/pki | xargs"), "manifests: haproxy.yaml /etc/kubernetes/pki: ca.crt kubelet-client.crt kubelet-client.key")
	c.says(c.field("node h3", "{.spec.taints}"), "node-role.kubernetes.io/control-plane")
	sawNoOutage()

	c.step("a control plane dies, and leaves; its clean-up is owed")
	c.check(c.host(1).Stop())
	c.drop(1).apply("--yes")
	c.logIn().ready(2, 3, 4)
	if !c.status().node("h1").CleanupOwed {
		t.Fatal("no clean-up is owed")
	}
	c.check(c.host(1).Start())
	c.eventually("h1 to be forgotten", func() bool { return c.status().node("h1").Name == "" })
	c.untouched(1)

	c.step("a reinstalled worker joins again once it is trusted")
	c.check(c.host(4).Wipe())
	c.awaitBlock("h4", "HostKeyChanged")
	c.reckon("trust", "h4")
	c.wait()
	c.ready(2, 3, 4)
	c.startPod("fresh", "h4")
	c.reckon("destroy", "--yes")
	c.untouched(2, 3, 4, 5)
}

func TestSoakNameAtANewAddressMovesOrIsReplaced(t *testing.T) {
	c := newCluster(t, 4, newerKubernetes).give(core, 1).give(worker, 2, 3)
	c.apply()
	c.logIn().startPod("stays", "h2")
	c.startPod("client", "h3")
	uid, mark := c.field("node h2", "{.metadata.uid}"), c.mark()

	c.step("the same machine moves, and keeps its Node and its pod")
	const moved = "10.77.0.112"
	c.sh(2, "ip address add "+moved+"/24 dev eth0")
	c.set(2, "internalAddress: "+moved).apply("--yes")
	if c.never(mark, "evict"); !c.log(mark).has(events.HostMoved, "h2") {
		t.Fatal("no move is in the log")
	}
	c.awaitKubectl(uid+moved, "get", "node", "h2", "-o", "jsonpath={.metadata.uid}{.status.addresses[0].address}")
	c.fetches("client", "http://"+c.field("pod stays", "{.status.podIP}")+":8080", "stays")

	c.step("another machine replaces it")
	c.kubectl("delete", "pod", "stays")
	c.drop(2)
	c.file.nodes = append(c.file.nodes, c.node("h2", 4)+", roles: [worker]")
	c.apply("--yes")
	c.ready(1, 2, 3)
	if now := c.field("node h2", "{.metadata.uid} {.status.addresses[0].address}"); strings.Contains(now, uid) || !strings.HasSuffix(now, c.host(4).Address().String()) {
		t.Fatalf("the Node is %s", now)
	}
	c.untouched(2)
}

func TestSoakOwnEtcdBalancerAndPodNetworkAreUsed(t *testing.T) {
	c := newCluster(t, 3, olderKubernetes)
	theirs := c.withNewOperator()
	theirs.file.kubernetes = ""
	env := theirs.members(1).apply().env()

	c.file.version = ""
	c.file.etcd = fmt.Sprintf("external: {endpoints: [%q], caFile: %q, certFile: %q, keyFile: %q}",
		env["ETCDCTL_ENDPOINTS"], env["ETCDCTL_CACERT"], env["ETCDCTL_CERT"], env["ETCDCTL_KEY"])
	c.file.settings = "network: {plugin: none}\n  endpoint: api.example.com"
	c.file.top = "hostAliases: {api.example.com: " + c.host(2).Address().String() + "}"

	c.step("nodes wait for the user's network")
	c.expect(1, c.give(controlPlane, 2).give(worker, 3).applyArgs(), "NetworkMissing", "the external etcd answers")
	if state := c.status().node("h3").State; state != "member" {
		t.Fatalf("h3 is %s", state)
	}
	c.says(c.sh(3, "ls /etc/kubernetes/manifests | wc -l; grep server /etc/kubernetes/kubelet.conf"), "0\n", "https://api.example.com:6443")
	c.logIn().through(2)
	for _, i := range []int{2, 3} {
		c.sh(i, fmt.Sprintf(`mkdir -p /etc/cni/net.d; echo '{"cniVersion": "1.0.0", "name": "own", "plugins": [{"type": "bridge", "isDefaultGateway": true, "ipMasq": true,
			"ipam": {"type": "host-local", "subnet": %q}}]}' >/etc/cni/net.d/10-own.conflist`, c.field("node "+c.host(i).Name(), "{.spec.podCIDR}")))
	}
	c.serve()
	c.wait()
	c.ready(2, 3)

	c.step("the external etcd is watched, and left alone")
	c.sh(1, "systemctl stop etcd")
	c.says(c.awaitBlock("h2", "ExternalEtcdDown").Fix, env["ETCDCTL_ENDPOINTS"])
	c.sh(1, "! systemctl is-active etcd; systemctl start etcd")
	c.wait()
}

func TestSoakKubernetesRunsOverIPv6(t *testing.T) {
	c := newCluster(t, 2, newerKubernetes, lab.WithIPv6()).give(core+", "+worker, 1).give(worker, 2)
	for i := 1; i <= 2; i++ {
		c.set(i, fmt.Sprintf("internalAddress: %q", c.host(i).IPv6Address()))
	}
	c.apply()
	c.logIn().ready(1, 2)
	c.startPod("client", "h1")
	c.startPod("web", "h2")
	c.kubectl("expose", "pod", "web", "--port", "80", "--target-port", "8080")
	c.fetches("client", "http://web.default.svc.cluster.local", "web")
}

func TestSoakWorkerOnARealKernelIsReadyAfterAReboot(t *testing.T) {
	c := newCluster(t, 1, newerKubernetes).give(core+", "+worker, 1)
	c.apply()
	m := labtest.Machine(t, c.lab)
	onMachine := func(script string) string {
		t.Helper()
		output, err := m.Run(t.Context(), script)
		c.check(err)
		return output
	}
	// Swap comes from fstab and from a unit, and a later file turns forwarding off.
	onMachine(`yes | head -c 16M >/more; chmod 600 /more; mkswap -q /more
		printf '[Swap]\nWhat=/more\n[Install]\nWantedBy=swap.target\n' >/etc/systemd/system/more.swap; systemctl enable -q --now more.swap
		echo net.ipv4.ip_forward=0 >/etc/sysctl.d/zzz-hardening.conf`)
	const kernel = "stat -f -c %T /sys/fs/cgroup; swapon --noheadings | wc -l; cat /proc/sys/net/ipv4/ip_forward; grep -c '^br_netfilter' /proc/modules || true"
	c.says(onMachine(kernel), "cgroup2fs\n2\n0\n0")

	c.file.top = "policy: {readyTimeout: 10m}"
	c.file.nodes = append(c.file.nodes, fmt.Sprintf("name: vm, address: %s, roles: [worker]", m.Address()))
	c.save().serve()
	// Its processor is emulated, and takes minutes to check what it is sent.
	for range 3 {
		if c.try("wait", "-f", c.path, "--timeout", patience.String()).status == 0 {
			break
		}
	}
	c.reckon("pause")
	c.logIn().startPod("client", "h1")
	c.startPod("before", "vm")
	c.fetches("client", "http://"+c.field("pod before", "{.status.podIP}")+":8080", "before")

	boot := onMachine("cat /proc/sys/kernel/random/boot_id; systemd-run -q --on-active=1 systemctl reboot")
	c.eventually("the machine to be back", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		now, err := m.Run(ctx, "cat /proc/sys/kernel/random/boot_id")
		if err != nil || now == boot {
			return false
		}
		boot = now
		return true
	})
	c.awaitKubectl(boot+"True", "get", "node", "vm", "-o", `jsonpath={.status.nodeInfo.bootID}{.status.conditions[?(@.type=="Ready")].status}`)
	c.startPod("after", "vm")
	c.fetches("client", "http://"+c.field("pod after", "{.status.podIP}")+":8080", "after")
	c.says(onMachine(kernel), "cgroup2fs\n0\n1\n1")
	c.says(c.kubectl("exec", "after", "--", "sh", "-c", "ulimit -Sn; ulimit -Hn"), "65536\n1048576")
	c.says(onMachine("iptables -t mangle -S RECKON-PODS-INPUT; systemctl is-active reckon-node"), "-m bpf")
	c.wait()
}
