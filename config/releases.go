package config

import "cmp"

// The minor versions of Kubernetes 1 that reckon knows how to run.
const (
	oldestKubernetesMinor = 33
	newestKubernetesMinor = 37
)

const (
	defaultImageRepository = "registry.k8s.io"
	defaultBalancerImage   = "docker.io/library/haproxy:3.2-alpine"
)

var (
	defaultCNIVersion  = Version{1, 9, 1}
	defaultRuncVersion = Version{1, 4, 4}
	oldestCoreDNS      = Version{1, 12, 0}
	oldestContainerd   = Version{2, 1, 0}
)

// companions are the releases that go with a minor version of Kubernetes.
type companions struct {
	// pauseTag and coreDNS are kubeadm's PauseVersion and CoreDNSVersion.
	pauseTag           string
	coreDNS            Version
	containerd, crictl Version
	// testedContainerd is the oldest 2.1 or later in the support matrix of containerd's RELEASES.md.
	testedContainerd Version
}

var companionsByMinor = map[int]companions{
	33: {"3.10", Version{1, 12, 0}, Version{2, 2, 10}, Version{1, 34, 0}, Version{2, 1, 0}},
	34: {"3.10.1", Version{1, 12, 1}, Version{2, 2, 10}, Version{1, 34, 0}, Version{2, 1, 3}},
	35: {"3.10.1", Version{1, 13, 1}, Version{2, 2, 10}, Version{1, 35, 0}, Version{2, 1, 5}},
	36: {"3.10.2", Version{1, 14, 2}, Version{2, 3, 7}, Version{1, 36, 0}, Version{2, 2, 0}},
	37: {"3.10.2", Version{1, 14, 7}, Version{2, 3, 7}, Version{1, 37, 0}, Version{2, 3, 0}},
}

// companionsOf falls back on the oldest, so that the checks can go on after a bad version.
func companionsOf(kubernetes Version) companions {
	return cmp.Or(companionsByMinor[kubernetes.Minor], companionsByMinor[oldestKubernetesMinor])
}

// release returns the version of a program that is written at path, or else the fallback.
func (c checker) release(path, text string, fallback, oldest Version) Version {
	if !c.written(path) {
		return fallback
	}
	version, err := parseVersion(text, fallback)
	if !c.check(path, err) {
		return fallback
	}
	if version.Compare(oldest) < 0 {
		c.errorf(path, "%s: %s is too old; use %s or later, or remove the key for %s", path, version, oldest, fallback)
		return fallback
	}
	return version
}
