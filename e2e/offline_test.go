package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSoakKubernetesComesUpFromABundleWithNoRegistry(t *testing.T) {
	c := newCluster(t, 2, newerKubernetes).give(core, 1).give(worker, 2)
	folder := filepath.Join(t.TempDir(), "bundle")

	c.step("the bundle is made through a registry with a password and a private CA")
	password := filepath.Join(filepath.Dir(c.path), "password")
	c.check(os.WriteFile(password, []byte(c.registry.Password), 0o600))
	c.file.registries = fmt.Sprintf(`{registry.k8s.io: {mirrors: ["%s"]}, docker.io: {mirrors: ["%[1]s"]}, "%[1]s": {caFile: %q, username: %s, password: {file: password}}}`,
		c.registry.TLS, c.registry.CAFile, c.registry.User)
	pause := "registry.k8s.io/pause:3.10.1"
	balancer := "docker.io/library/haproxy:3.2-alpine@" + c.digestOf("library/haproxy", "3.2-alpine")
	c.file.settings = "balancerImage: " + balancer
	c.expect(0, []string{"bundle", "-f", c.save().path, "--to", folder}, "coredns/coredns:v1.12.1", "kubelet "+newerKubernetes, "etcd "+etcdVersion)

	c.step("the hosts know of no registry within reach, and their sshd forwards nothing")
	c.file.mirror, c.file.registries = folder, "{}"
	requests, err := os.ReadFile(c.registry.LogFile)
	c.check(err)
	for i := 1; i <= 2; i++ {
		c.configureSSHD(i, "AllowTcpForwarding no", "MaxSessions 1")
	}
	c.apply()
	c.logIn().ready(1, 2)
	c.awaitKubectl("2", "get", "deployment", "coredns", "-n", "kube-system", "-o", "jsonpath={.status.readyReplicas}")
	c.awaitKubectl("2", "get", "daemonset", "kube-proxy", "-n", "kube-system", "-o", "jsonpath={.status.numberReady}")
	if after, err := os.ReadFile(c.registry.LogFile); err != nil || len(after) != len(requests) {
		t.Fatalf("the registry was asked: %v\n%s", err, after[len(requests):])
	}

	c.step("only what a host lacks is sent, and an image that is no longer needed is given up")
	const dns = "registry.k8s.io/coredns/coredns:v1.12.1"
	created := func() string { return c.sh(2, "ctr -n k8s.io images inspect "+pause+" | grep Created") }
	before := created()
	c.check(os.Remove(filepath.Join(folder, "images/registry.k8s.io/pause/3.10.1/linux-amd64.tar")))
	c.check(os.RemoveAll(filepath.Join(c.state, "downloads")))
	c.sh(2, "ctr -n k8s.io images rm "+dns+`; rm /etc/reckon-node/images
		ctr -n k8s.io images tag --local registry.k8s.io/kube-proxy:v`+newerKubernetes+` example.org/old:1
		ctr -n k8s.io images label example.org/old:1 reckon=pinned io.cri-containerd.pinned=pinned`)
	c.apply()
	if labels := c.sh(2, "ctr -n k8s.io images list name==example.org/old:1"); strings.Contains(labels, "pinned") || created() != before {
		t.Fatalf("the pause image was made %q and then %q, and the old one is:\n%s", before, created(), labels)
	}

	c.step("the kubelet may collect none of them, and no archive is left")
	for _, image := range []string{pause, balancer, dns, "registry.k8s.io/kube-proxy:v" + newerKubernetes} {
		c.says(c.sh(2, "crictl inspecti "+image), `"pinned": true`)
	}
	if left := c.sh(2, "find /var/lib/containerd -maxdepth 1 -name 'reckon*'"); left != "" {
		t.Fatalf("%s was left", left)
	}
}

// digestOf asks the lab's registry for an image's digest.
func (c *cluster) digestOf(repository, tag string) string {
	client := http.Client{Transport: &http.Transport{DialContext: c.lab.Dial, DisableKeepAlives: true}}
	response, err := client.Head(fmt.Sprintf("http://%s/v2/%s/manifests/%s", c.registry.Plain, repository, tag))
	c.check(err)
	defer response.Body.Close()
	return response.Header.Get("Docker-Content-Digest")
}
