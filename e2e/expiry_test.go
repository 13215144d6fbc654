package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// shortenCA gives the CA in a folder of the hosts another end, as if it had been made ten years earlier. Its key and its certificates stay.
func (r *rig) shortenCA(folder string, end time.Time, hosts ...int) {
	r.t.Helper()
	text := []byte(r.sh(hosts[0], "cd "+folder+"; cat ca.crt ca.key"))
	ca, err := tls.X509KeyPair(text, text)
	r.check(err)
	ca.Leaf.NotAfter = end
	short, err := x509.CreateCertificate(rand.Reader, ca.Leaf, ca.Leaf, ca.Leaf.PublicKey, ca.PrivateKey)
	r.check(err)
	for _, i := range hosts {
		r.sh(i, fmt.Sprintf("cd %s; for file in ca*.crt; do printf %%s '%s' >$file; done", folder, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: short})))
	}
}

func TestSoakExpiredCAOfEtcdIsReplacedAndNoWriteIsLost(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3).apply()
	id := r.healthy(1, 2, 3)

	r.step("a cluster is adopted shortly before its CA ends")
	r.shortenCA("/etc/etcd/pki", time.Now().Add(45*time.Second), 1, 2, 3)
	for i := 1; i <= 3; i++ {
		r.sh(i, "systemctl restart etcd")
	}
	r = r.withNewOperator()
	r.expect(0, r.adoptArgs(), "It is paused")
	r.reckon("resume")
	old, w, d := r.env(), r.startWriter(time.Second, 1, 2, 3), r.serve()
	r.awaitBlock("test", "CAExpiring")
	mark, runs := r.mark(), r.runs(1, 2, 3)

	r.step("it expires: new connections fail, open ones go on, and nothing restarts")
	found := r.awaitBlock("test", "CAExpired")
	r.says(found.Message+found.Fix, "only with an outage", "reckon rotate-ca etcd")
	r.says(r.tryEtcdctl(old, "get", "x", "--command-timeout", "2s").all(), "certificate has expired")
	r.expect(1, []string{"env"}, "rotate-ca")
	r.expect(1, []string{"wait", "--timeout", "15s"}, "CAExpired")
	w.getsThrough()
	r.sameRuns(runs, 1, 2, 3)
	r.never(mark, "certs", "restart")
	d.stop()

	r.step("it is replaced, through a crash of the daemon")
	r.expect(1, []string{"rotate-ca", "etcd", "--keep-old"}, "without --keep-old")
	r.expect(0, []string{"rotate-ca", "etcd", "--dry-run"}, "replace-ca", "etcd is down until a majority has", "confirm-ca")
	r.crashDuring(crashPoint{2, "restart", 300 * time.Millisecond}, "rotate-ca", "etcd")
	w.keptAll(1, 2, 3)
	if r.healthy(1, 2, 3) != id {
		t.Fatal("the cluster's id has changed")
	}
}

func TestSoakKubernetesOutlivesRevokedAdministratorsAndExpiredCAs(t *testing.T) {
	c := newCluster(t, 3, newerKubernetes)
	c.give(core, 1).give(controlPlane, 2).give(worker, 3).apply()
	c.logIn()
	c.revokesAdministrators()
	c.namesWhatADrainCosts()
	c.replacesExpiredCAs()
}

func (c *cluster) revokesAdministrators() {
	c.step("a kubeconfig of ten years and a copy of admin.conf are revoked, and nothing restarts")
	long, copied := c.kubeconfigPath()+".long", c.kubeconfigPath()+".admin"
	c.check(os.WriteFile(long, []byte(c.reckon("kubeconfig", "--ttl", "87600h")), 0o600))
	c.check(os.WriteFile(copied, []byte(c.sh(1, "cat /etc/kubernetes/admin.conf")), 0o600))
	all := []string{long, copied, c.env()["KUBECONFIG"]}
	for _, path := range all {
		c.says(c.kubectl("--kubeconfig", path, "auth", "can-i", "*", "*"), "yes")
		if who := c.kubectl("--kubeconfig", path, "auth", "whoami"); strings.Contains(who, "system:masters") {
			c.t.Fatalf("%s is %s", path, who)
		}
	}
	before := c.processes(1, 2, 3)
	c.kubectl("delete", "clusterrolebinding", "reckon:admins")
	c.apply()
	for _, path := range all {
		c.says(c.tryKubectl("", "--kubeconfig", path, "get", "nodes").all(), "Forbidden")
	}
	c.logIn().ready(1, 2, 3)
	c.says(c.sh(2, "kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes"), "h3")
	c.sameProcesses(before, 1, 2, 3)
}

func (c *cluster) namesWhatADrainCosts() {
	c.step("a drain names the pod with an emptyDir and the one with no controller, before and after")
	c.deploy("cache", "h3")
	c.kubectl("patch", "deployment", "cache", "--patch", `{"spec": {"template": {"spec": {"volumes": [{"name": "scratch", "emptyDir": {}}]}}}}`)
	c.kubectl("rollout", "status", "deployment", "cache")
	c.startPod("bare", "h3")
	c.awaitKubectl("1", "get", "pods", "-l", "app=cache", "-o", "go-template={{len .items}}")
	scratch, mark := "is lost with pod default/"+c.field("pod -l app=cache", "{.items[0].metadata.name}"), c.mark()
	for _, args := range [][]string{{"drain", "h3", "--dry-run"}, {"reboot", "h3", "--dry-run"}, {"plan", "-f", c.give("", 3).save().path}} {
		c.expect(0, args, scratch, "no controller would make pod default/bare again")
	}
	if c.give(worker, 3).apply(); len(c.log(mark)) > 0 {
		c.t.Fatal("pods that come and go are in the log")
	}
	c.expect(0, []string{"drain", "h3", "--force"}, scratch, "no controller makes pod default/bare again")
	c.says(c.reckon("events", "--type", "action.succeeded", "-o", "json"), `"discarded":"the content of emptyDir`)
	c.reckon("uncordon", "h3")
	c.apply()
}

func (c *cluster) replacesExpiredCAs() {
	c.step("the cluster is adopted shortly before both CAs end")
	c.startPod("survivor", "h3")
	c.kubectl("create", "secret", "generic", "kept", "--from-literal", "colour=blue")
	end := time.Now().Add(75 * time.Second)
	c.shortenCA("/etc/etcd/pki", end, 1)
	c.shortenCA("/etc/kubernetes/pki", end, 1, 2, 3)
	c.sh(1, "systemctl restart etcd")
	for i := 1; i <= 3; i++ {
		c.sh(i, "systemctl restart kubelet")
	}
	c.rig = c.withNewOperator()
	c.expect(0, c.adoptArgs(), "It is paused")
	c.logIn().awaitKubectl("h3", "get", "nodes")
	container := c.field("pod survivor", "{.status.containerStatuses[0].containerID}")

	c.step("they expire")
	c.serve()
	c.eventually("both CAs to expire", func() bool {
		found, _ := c.status().block("test", "CAExpired")
		return found.Fix == "reckon rotate-ca etcd; reckon rotate-ca kubernetes"
	})
	c.says(c.tryKubectl("", "get", "nodes").all(), "certificate has expired")
	c.sh(1, "systemctl restart kubelet")
	c.reckon("resume")

	c.step("both are replaced")
	c.expect(1, []string{"rotate-ca", "etcd"}, "no data is lost", "reckon rotate-ca kubernetes")
	c.expect(0, []string{"rotate-ca", "kubernetes"}, "you must restart those that use the API")
	c.logIn().ready(1, 2, 3)
	c.says(c.field("secret kept", "{.data.colour}"), "Ymx1ZQ==")
	c.says(c.field("pod survivor", "{.status.containerStatuses[0].containerID}"), container)

	c.step("kube-proxy and CoreDNS learn of a new Service")
	c.kubectl("expose", "pod", "survivor", "--port", "8080")
	c.fetches("survivor", "http://survivor.default.svc.cluster.local:8080", "survivor")
}
