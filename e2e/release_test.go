package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/reckon/reckon/e2e/lab/labtest"
)

// stepsOf returns the blocks of commands under a heading of docs/release.md.
func (c *cluster) stepsOf(heading string) (blocks []string) {
	c.t.Helper()
	page, err := os.ReadFile("../docs/release.md")
	c.check(err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// approveKubelets follows the manual, once each of the hosts has asked.
func (c *cluster) approveKubelets(hosts ...int) {
	c.t.Helper()
	for _, name := range c.names(hosts) {
		c.awaitKubectl("system:node:"+name, "get", "csr", "--field-selector", "spec.signerName=kubernetes.io/kubelet-serving")
	}
	c.sh(1, c.stepsOf("Approve the kubelets' certificates")[0])
	for _, host := range hosts {
		c.sh(host, "timeout 60 sh -c 'until test -s /var/lib/kubelet/pki/kubelet-server-current.pem; do sleep 0.2; done'")
	}
}

func TestSoakReleasedClusterIsKeptWithPlainKubeadm(t *testing.T) {
	c := newCluster(t, 3, olderKubernetes).give(core, 1).give(worker, 2)
	labtest.KubernetesMirror(t, newerKubernetes)
	c.file.top = "certificates: {validity: 2000h}"
	c.apply()
	c.logIn().deploy("web", "h2")
	env, processes := c.env(), c.processes(1, 2)

	c.step("a release waits for a host that is drained or has just been lost, and then changes only the claims")
	c.reckon("drain", "h2")
	c.expect(1, []string{"release", "--yes"}, "h2 would stay cordoned")
	c.reckon("uncordon", "h2")
	c.apply()
	c.check(c.host(2).Cut())
	c.expect(1, []string{"release", "--yes"}, "nothing was released", "h2 cannot be reached")
	c.check(c.host(2).Heal())
	const files = "find /etc /usr/local /opt -type f | sort | xargs cksum | cksum"
	before := c.sh(1, files)
	c.expect(0, []string{"release", "--yes"}, "keeps running")
	c.sameProcesses(processes, 1, 2)
	if claims := c.sh(1, "ls /var/lib/reckon-host") + c.sh(2, "ls /var/lib/reckon-host"); strings.Contains(claims, "claim") || c.sh(1, files) != before {
		t.Fatalf("a file has changed, or a claim is among:\n%s", claims)
	}

	c.step("neither this log nor a new one builds over it, and it can be adopted again")
	c.expect(2, c.applyArgs("--yes"), "was released", "reckon adopt")
	c.expect(1, []string{"wait"}, "was released", "reckon adopt")
	c.withNewOperator().expect(1, c.applyArgs("--yes"), "reckon adopt")
	c.reckon(c.adoptArgs()...)
	c.apply()
	c.ready(1, 2)
	c.reckon("release", "--yes")
	c.sameProcesses(processes, 1, 2)

	c.step("it is handed to kubeadm")
	steps := c.stepsOf("Hand the cluster to kubeadm")
	c.sh(1, steps[0])
	c.sh(1, steps[1])
	c.sh(1, steps[2])
	c.sh(2, steps[2])
	c.approveKubelets(1, 2)

	c.step("its certificates are renewed")
	const outlastReckons = `for port in 2379 2380 6443; do openssl s_client -connect 10.77.0.11:$port </dev/null 2>/dev/null | openssl x509 -noout -checkend 17280000 || exit; done
		cd /etc/kubernetes/pki; for file in apiserver-*.crt front-proxy-client.crt kubelet-client.crt; do openssl x509 -in $file -noout -checkend 17280000 || exit; done
		for file in ../admin.conf ../scheduler.conf ../controller-manager.conf; do
			sed -n 's/.*client-certificate-data: //p' $file | base64 -d | openssl x509 -noout -checkend 17280000 || exit
		done`
	c.sh(1, "! ("+outlastReckons+")")
	steps = c.stepsOf("Renew certificates")
	c.sh(1, steps[0])
	c.sh(1, steps[1])
	c.awaitKubectl("ok", "get", "--raw", "/readyz")
	c.sh(1, outlastReckons+"; kubectl --kubeconfig ../admin.conf get nodes")
	c.etcdctl(env, "put", "after", "renewal")
	// This takes the controller manager and the scheduler.
	c.deploy("renewed", "h2")

	c.step("it is upgraded")
	c.file.kubernetes = newerKubernetes
	for i, step := range c.stepsOf("Upgrade") {
		c.feed(i+1, "install /dev/stdin /usr/local/bin/kubeadm", c.kubernetesProgram("kubeadm"))
		c.sh(i+1, withVars(step, "version", "v"+newerKubernetes))
		c.feed(i+1, "install /dev/stdin /usr/local/bin/kubelet; systemctl restart kubelet", c.kubernetesProgram("kubelet"))
	}
	c.awaitKubectl("v"+newerKubernetes+" v"+newerKubernetes, "get", "nodes", "-o", "jsonpath={..kubeletVersion}")
	// The new kubelet restarts the control plane's containers.
	c.deploy("upgraded", "h2")
	c.awaitKubectl("condition met", "wait", "pods", "-n", "kube-system", "-l", "tier=control-plane", "--for=condition=Ready", "--timeout=20s")
	c.says(c.kubectl("version"), "Server Version: v"+newerKubernetes)

	c.step("a worker joins")
	steps = c.stepsOf("Join a worker")
	printed := c.sh(1, withVars(steps[0], "api", c.host(1).Address().String()))
	c.installKubeadm(3)
	c.sh(3, printed[strings.Index(printed, "kubeadm join"):]+" --ignore-preflight-errors SystemVerification")
	c.approveKubelets(3)
	newcomer := []string{"address", c.host(3).Address().String(), "subnet", "10.244.9.0/24", "mac", "02:00:00:00:00:09"}
	c.sh(1, withVars(steps[1], newcomer...))
	c.sh(2, withVars(steps[1], newcomer...))
	c.feed(3, "base64 -d >/root/node.tar", []byte(c.sh(2, "base64 /root/node.tar")))
	c.sh(3, withVars(steps[2], newcomer...))
	c.passesTraffic(2, 3)
}
