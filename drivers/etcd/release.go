package etcd

import (
	"fmt"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/artifact"
)

// Release returns where upstream publishes a version for amd64 or arm64.
func Release(version config.Version, arch string) artifact.Source {
	folder := fmt.Sprintf("https://github.com/etcd-io/etcd/releases/download/v%s/", version)
	return artifact.Source{
		URL:         fmt.Sprintf("%setcd-v%s-linux-%s.tar.gz", folder, version, arch),
		ChecksumURL: folder + "SHA256SUMS",
		Members:     []string{"etcd", "etcdctl", "etcdutl"},
	}
}
