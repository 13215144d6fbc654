package lab_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon/reckon/e2e/lab"
	"github.com/reckon/reckon/e2e/lab/labtest"
)

func TestRegistryHasWhatEachKubeadmAsksFor(t *testing.T) {
	t.Parallel()
	l := labtest.Up(t, 1)
	registry := labtest.Registry(t, l)
	names := []string{"docker.io/library/haproxy:3.2-alpine", "docker.io/lab/workload:1"}
	for _, version := range lab.KubernetesVersions() {
		kubectl, err := lab.Kubectl(t.Context(), t.Output(), version)
		must(t, err)
		for _, repository := range []string{"registry.k8s.io", "custom.test"} {
			list, err := l.Command(t.Context(), filepath.Join(filepath.Dir(kubectl), "kubeadm"), "config", "images", "list",
				"--kubernetes-version", version, "--image-repository", repository).Output()
			must(t, err)
			names = append(names, strings.Fields(string(list))...)
		}
	}
	for _, name := range names {
		upstream, path, _ := strings.Cut(name, "/")
		repository, tag, _ := strings.Cut(path, ":")
		if repository == "etcd" {
			continue // reckon runs etcd on hosts, not in pods
		}
		url := fmt.Sprintf("http://%s/v2/%s/manifests/%s?ns=%s", registry.Plain, repository, tag, upstream)
		equal(t, name, status(t, l.Host(1), url), "200")
	}
}

func TestRegistryServesBlobsAndGuardsItsTLSPort(t *testing.T) {
	t.Parallel()
	l := labtest.Up(t, 1)
	h, registry := l.Host(1), labtest.Registry(t, l)
	ca, err := os.ReadFile(registry.CAFile)
	must(t, err)
	labtest.Run(t, h, fmt.Sprintf("echo '%s' >/run/ca.crt", ca))
	if again := labtest.Registry(t, l); again != registry {
		t.Errorf("a second start gave %+v, want %+v", again, registry)
	}

	const manifest = "/v2/lab/workload/manifests/1"
	plain, secure := "http://"+registry.Plain.String(), "https://"+registry.TLS.String()
	login := "-u " + registry.User + ":" + registry.Password
	for request, want := range map[string]string{
		plain + "/v2/":                                            "200",
		plain + "/v2/lab/workload/manifests/2":                    "404",
		plain + "/v2/workload/manifests/1":                        "404",
		"-X DELETE " + plain + manifest:                           "405",
		login + " " + secure + manifest:                           "000", // nobody trusts the CA unasked
		"--cacert /run/ca.crt " + secure + manifest:               "401",
		"--cacert /run/ca.crt -u lab:wrong " + secure + manifest:  "401",
		"--cacert /run/ca.crt " + login + " " + secure + manifest: "200",
	} {
		equal(t, request, status(t, h, request), want)
	}

	equal(t, "whoami, asked by the workload's wget", labtest.Run(t, h, fmt.Sprintf(`
		cd /root
		mkdir tree
		for digest in $(curl -fsS %[1]s%[2]s | sed 's/.*"layers"//' | grep -o 'sha256:[0-9a-f]*'); do
			curl -fsS -o layer %[1]s/v2/lab/workload/blobs/$digest
			echo "${digest#*:}  layer" | sha256sum --quiet -c
			tar -xf layer -C tree
		done
		chroot tree /bin/wget -qO- %[1]s/whoami`, plain, manifest)), h.Address().String())

	log, err := os.ReadFile(registry.LogFile)
	must(t, err)
	if want := "10.77.0.11 10.77.0.1:5443 GET " + manifest + " 401\n"; !strings.Contains(string(log), want) {
		t.Errorf("the log lacks %q:\n%s", want, log)
	}
}

func TestDownEndsTheRegistry(t *testing.T) {
	t.Parallel()
	l := labtest.Up(t, 1)
	labtest.Registry(t, l)
	equal(t, "processes", fmt.Sprint(processesNaming(t, l.Dir()+"/registry/")), "1")
	must(t, l.Down())
	eventually(t, "the registry is gone", func() bool { return processesNaming(t, l.Dir()+"/") == 0 })
}

// processesNaming counts the processes that have path in their arguments.
func processesNaming(t *testing.T, path string) (n int) {
	t.Helper()
	files, err := filepath.Glob("/proc/[0-9]*/cmdline")
	must(t, err)
	for _, file := range files {
		if command, err := os.ReadFile(file); err == nil && strings.Contains(string(command), path) {
			n++
		}
	}
	return n
}

// status is the HTTP status that curl gets on a host, or 000 if it gets none.
func status(t *testing.T, h *lab.Host, arguments string) string {
	t.Helper()
	return labtest.Run(t, h, "curl -s -o /dev/null -w '%{http_code}' "+arguments+" || true")
}
