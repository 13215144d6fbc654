package lab_test

import (
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/reckon/reckon/e2e/lab"
	"github.com/reckon/reckon/e2e/lab/labtest"
)

func TestMirrorHoldsEachEtcdAsUpstreamPublishesIt(t *testing.T) {
	t.Parallel()
	versions, err := lab.EtcdVersions()
	must(t, err)
	mirror := labtest.Mirror(t, versions...)
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			top := fmt.Sprintf("etcd-v%s-linux-%s", version, runtime.GOARCH)
			install := exec.CommandContext(t.Context(), "sh", "-ec", `
				sha256sum --check --strict SHA256SUMS
				tar -xzf "$1.tar.gz" -C "$2"
				"$2/$1/etcd" --version | head -n1
				"$2/$1/etcdctl" version | head -n1
				"$2/$1/etcdutl" version | head -n1`, "sh", top, t.TempDir())
			install.Dir = mirror + "/github.com/etcd-io/etcd/releases/download/v" + version
			install.Env = append(install.Environ(), "LC_ALL=C")
			got, err := install.CombinedOutput()
			equal(t, "installing", string(got), fmt.Sprintf(
				"%s.tar.gz: OK\netcd Version: %[2]s\netcdctl version: %[2]s\netcdutl version: %[2]s\n", top, version))
			must(t, err)

			etcdctl, err := lab.Etcdctl(t.Context(), io.Discard, version)
			must(t, err)
			got, err = exec.CommandContext(t.Context(), etcdctl, "version").Output()
			must(t, err)
			equal(t, "etcdctl", strings.Fields(string(got))[2], version)
		})
	}
}

func TestUnpinnedVersionIsAnsweredWithThePinnedOnes(t *testing.T) {
	_, err := lab.Mirror(t.Context(), io.Discard, "3.4.0")
	if err == nil || !strings.Contains(err.Error(), "3.6.17") {
		t.Errorf("error = %v, want one that lists the pinned versions", err)
	}
}
