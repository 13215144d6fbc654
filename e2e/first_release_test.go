package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/e2e/lab/labtest"
)

// firstRelease is its commit, and firstContainerd the containerd that it installs.
const firstRelease, firstContainerd = "4896f25", "2.2.10"

// buildFirstRelease builds reckon from the repository's history, unless an earlier run has.
func buildFirstRelease(t *testing.T) string {
	t.Helper()
	path, err := filepath.Abs("../bin/e2e/reckon-" + firstRelease)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(path); err == nil {
		return path
	}
	command := exec.CommandContext(t.Context(), "sh", "-ec",
		`git -C .. archive "$1" | tar -x -C "$2"; cd "$2"; CGO_ENABLED=0 go build -trimpath -o "$3" ./cmd/reckon`, "sh", firstRelease, t.TempDir(), path)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("build the first release, which a shallow clone lacks: %v\n%s", err, output)
	}
	return path
}

func TestSoakFirstReleasesClusterIsOfferedTheNewDefaultsAndTakesThemWithoutAnOutage(t *testing.T) {
	labtest.Slow(t)
	first := buildFirstRelease(t)
	c := newCluster(t, 4, newerKubernetes).give(core, 1, 2).give(core+", "+worker, 3).give(worker, 4)
	// The first release has no policy.settle.
	c.file.top = "policy: {maxUnavailable: 1}"
	todays := c.binary
	c.binary = first
	c.apply()
	c.logIn().deploy("web", "h4")
	c.kubectl("scale", "deployment", "web", "--replicas", "2")
	c.kubectl("create", "poddisruptionbudget", "web", "--selector", "app=web", "--min-available", "1")
	c.kubectl("expose", "deployment", "web", "--port", "80", "--target-port", "8080")
	c.awaitPods("web")
	// The first release converges before these have.
	for _, workload := range []string{"daemonset/kube-proxy", "deployment/coredns"} {
		c.awaitKubectl("successfully rolled out", "rollout", "status", workload, "-n", "kube-system")
	}
	c.create(policyHead + "metadata: {name: dormant}\nspec: {podSelector: {matchLabels: {app: none}}}")
	hosts, published := []int{1, 2, 3, 4}, c.field("-n kube-public configmap cluster-info", "{.data.kubeconfig}")
	processes, pods := c.processes(hosts...), c.field("pods -A", "{.items[*].metadata.uid}")
	w, sawNoOutage := c.startWriter(5*time.Second, 1, 2, 3), c.pollAPI(4)

	c.step("today's reckon converges on the same file, restarts nothing, and offers the new defaults")
	c.binary = todays
	offered := []string{"hardening", "open-files", "containerd-2.3", "closed-pod-network", "cluster-info", "begin to take effect: default/dormant", "reckon bundle", "--only defaults"}
	plan := c.expect(0, []string{"plan", "-f", c.path}, offered...).stdout
	if t.Log(plan); strings.Contains(plan, "restart-node") || strings.Contains(plan, "evict ") {
		t.Fatal("the plan disturbs a node")
	}
	c.expect(0, c.applyArgs(), append(offered, "converged")...)
	c.sameProcesses(processes, hosts...)
	if now := c.field("pods -A", "{.items[*].metadata.uid}"); now != pods {
		t.Fatalf("the pods were %s, and are %s", pods, now)
	}
	c.says(c.kubectl("get", "--raw", "/debug/pprof/"), "goroutine")
	c.says(c.kubectl("exec", "deployment/web", "--", "sh", "-c", "ulimit -n"), "1024")
	c.says(c.field("-n kube-public configmap cluster-info", "{.data.kubeconfig}"), published)
	c.sh(4, "! iptables -t mangle -S | grep RECKON")
	revision := strconv.Itoa(c.status().Revision)
	c.expect(1, []string{"approve", revision}, "--only defaults")
	t.Log(c.expect(0, []string{"approve", revision, "--only", "defaults", "--dry-run"}, "restart-node").stdout)
	c.sameProcesses(processes, hosts...)

	c.step("one approval rolls them all out")
	c.sh(2, `printf '[Manager]\nDefaultLimitNOFILE=100000:200000\n' >>/etc/systemd/system.conf; systemctl daemon-reexec`)
	// The shared kernel may be unable to enforce it, which would be a block.
	c.kubectl("delete", "networkpolicy", "dormant")
	if said := c.reckon("approve", revision, "--only", "defaults", "--timeout", (3 * patience).String()); strings.Contains(said, "--only defaults") {
		t.Fatalf("something is still offered:\n%s", said)
	}
	c.logIn().ready(hosts...)
	w.lostNothing(1, 2, 3)
	sawNoOutage()
	for _, host := range hosts[:3] {
		c.says(c.through(host).tryKubectl("", "get", "--raw", "/debug/pprof/").all(), "NotFound")
		c.says(c.commandLine(host, "kube-apiserver"), "--kubelet-certificate-authority", "--audit-log-path")
	}
	if runtimes := c.field("nodes", "{..containerRuntimeVersion}"); strings.Contains(runtimes, firstContainerd) {
		t.Fatalf("the nodes run %s", runtimes)
	}
	c.says(c.sh(2, "systemctl show containerd -p LimitNOFILESoft"), "=100000")
	c.publishes("127.0.0.1:6444")
	c.says(c.sh(4, "iptables -t mangle -S"), "RECKON-PODS-NODES -j DROP")
	c.startPod("client", "h4")
	c.fetches("client", "http://web.default.svc.cluster.local", "web-")
	if limit, err := strconv.Atoi(c.kubectl("exec", "client", "--", "sh", "-c", "ulimit -n")); err != nil || limit <= 1024 {
		t.Fatalf("a pod may open %d files: %v", limit, err)
	}
	c.isIdleWhenAppliedAgain(hosts...)
	c.isAdoptedAfterALostLog(hosts...)
}

func TestSoakFirstReleasesDaemonIsReplacedUnderAWriterAndAllThatItStoredReads(t *testing.T) {
	labtest.Slow(t)
	first := buildFirstRelease(t)
	r := newRig(t, 4).members(1, 2, 3)
	r.file.top = "policy: {maxUnavailable: 1}"
	todays, export := r.binary, filepath.Join(t.TempDir(), "export.jsonl")
	r.binary = first
	old := r.save().serve()
	r.wait()
	r.etcdctl(r.env(), "put", "era", "first")
	r.reckon("backup", "now")
	r.reckon("log", "export", export)
	backups, stored := r.backups(), r.reckon("events", "-o", "json")
	runs, w := r.runs(1, 2, 3), r.startWriter(time.Second, 1, 2, 3)

	r.step("today's daemon takes over, restarts nothing, and goes on to grow the cluster")
	old.stop()
	r.binary = todays
	d := r.serve()
	r.wait()
	r.sameRuns(runs, 1, 2, 3)
	r.members(1, 2, 3, 4).apply().healthy(1, 2, 3, 4)
	w.lostNothing(1, 2, 3)

	r.step("the old events and backups read")
	if now := r.reckon("events", "-o", "json"); len(stored) < 1000 || !strings.HasPrefix(now, stored) {
		t.Fatalf("the events were:\n%s\nand are:\n%s", stored, now)
	}
	r.says(r.reckon("log", "verify"), "intact")
	if len(backups) < 2 {
		t.Fatalf("the first release has left the backups %v", backups)
	}
	for _, backup := range backups {
		r.says(r.reckon("backup", "verify", backup.ID), "intact")
	}
	r.etcdctl(r.env(), "put", "era", "second")
	r.reckon("restore", backups[0].ID, "--yes")
	r.says(r.etcdctl(r.env(), "get", "era"), "first")
	r.healthy(1, 2, 3, 4)

	r.step("so does the old export")
	d.stop()
	other := r.withNewOperator()
	other.keyFile = filepath.Join(r.state, "reckon.key")
	other.reckon("log", "import", export)
	if imported := other.reckon("events", "-o", "json"); !strings.HasPrefix(imported, stored[:strings.IndexByte(stored, '\n')]) || strings.Count(imported, "\n") < strings.Count(stored, "\n") {
		t.Fatalf("the export holds:\n%s", imported)
	}
	other.says(other.reckon("history"), "revision 1")
}
