// Package containerd knows where the container runtime and its companions are
// published, and how images get to it: from a registry, or through a mirror.
//
// It keeps no state, so every function is safe for concurrent use.
package containerd

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/artifact"
	"github.com/reckon/reckon/drivers/host"
)

// Unit is the name of containerd's service.
const Unit = "containerd.service"

// Release returns containerd's static build, which asks nothing of a host's libc.
func Release(version config.Version, arch string) artifact.Source {
	url := fmt.Sprintf("https://github.com/containerd/containerd/releases/download/v%s/containerd-static-%[1]s-linux-%s.tar.gz", version, arch)
	return artifact.Source{URL: url, ChecksumURL: url + ".sha256sum", Members: []string{"containerd", "ctr", "containerd-shim-runc-v2"}}
}

// Runc returns a release of runc.
func Runc(version config.Version, arch string) artifact.Source {
	folder := fmt.Sprintf("https://github.com/opencontainers/runc/releases/download/v%s/", version)
	return artifact.Source{URL: folder + "runc." + arch, ChecksumURL: folder + "runc.sha256sum", Members: []string{"runc"}}
}

// Crictl returns a release of crictl.
func Crictl(version config.Version, arch string) artifact.Source {
	url := fmt.Sprintf("https://github.com/kubernetes-sigs/cri-tools/releases/download/v%s/crictl-v%[1]s-linux-%s.tar.gz", version, arch)
	return artifact.Source{URL: url, ChecksumURL: url + ".sha256", Members: []string{"crictl"}}
}

// CNIPlugins returns a release of the reference CNI plugins.
func CNIPlugins(version config.Version, arch string) artifact.Source {
	url := fmt.Sprintf("https://github.com/containernetworking/plugins/releases/download/v%s/cni-plugins-linux-%s-v%[1]s.tgz", version, arch)
	return artifact.Source{URL: url, ChecksumURL: url + ".sha256", Members: []string{"bridge", "host-local", "loopback", "portmap"}}
}

// What to do about the plain causes of a failed pull.
const (
	fixLogin   = "the registry refuses the username or password, or wants one: correct them in containerd.registries"
	fixTrust   = "the registry's certificate is not trusted: give its CA as caFile in containerd.registries"
	fixPlain   = "the registry has no TLS: write its mirror with http://, or set insecure in containerd.registries"
	fixMissing = "put the image in the registry, or correct kubernetes.version, imageRepository or the mirrors"
)

// plainAnswer is what Go says of a registry without TLS.
const plainAnswer = "server gave HTTP response to HTTPS client"

// PullFix returns what to do about a failed pull, if its cause is plain and will not pass.
func PullFix(err error) string {
	failure, ok := errors.AsType[*host.ScriptError](err)
	says := func(words ...string) bool {
		return ok && slices.ContainsFunc(words, func(word string) bool { return strings.Contains(failure.Output, word) })
	}
	switch {
	case says("401 Unauthorized", "403 Forbidden", "authorization failed", "no basic auth credentials"):
		return fixLogin
	case says("x509: "):
		return fixTrust
	case says(plainAnswer):
		return fixPlain
	case says(": not found"):
		return fixMissing
	}
	return ""
}
