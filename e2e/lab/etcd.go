package lab

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// EtcdVersions returns the versions of etcd that the lab can build.
func EtcdVersions() ([]string, error) { return pinnedVersions("etcd") }

// Etcdctl returns the path of that version's etcdctl, building it on first use.
// Its etcd and etcdutl lie beside it.
func Etcdctl(ctx context.Context, progress io.Writer, version string) (string, error) {
	dir, err := etcdRelease(version).get(ctx, progress)
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "etcdctl"), nil
}

// etcdRelease is a version of etcd, without the leading v.
type etcdRelease string

// name is that of the release's archive, and of the one folder in it.
func (r etcdRelease) name() string { return "etcd-v" + string(r) + "-linux-" + runtime.GOARCH }

// origin is upstream's download folder, as a mirror names it.
func (r etcdRelease) origin() string {
	return "github.com/etcd-io/etcd/releases/download/v" + string(r)
}

// get returns a folder with the release's programs, and with what upstream
// offers for download in downloadsDir.
func (r etcdRelease) get(ctx context.Context, progress io.Writer) (string, error) {
	source, err := findModule("etcd", string(r))
	if err != nil {
		return "", err
	}
	recipe, err := source.recipe()
	if err != nil {
		return "", err
	}
	return product{
		name:   r.name(),
		title:  "etcd " + string(r),
		recipe: recipe,
		build: func(ctx context.Context, dir string) error {
			if err := source.build(ctx, dir); err != nil {
				return err
			}
			return r.pack(dir)
		},
	}.get(ctx, progress)
}

func (r etcdRelease) pack(dir string) error {
	// go build names a program after its package.
	if err := os.Rename(filepath.Join(dir, "server"), filepath.Join(dir, "etcd")); err != nil {
		return err
	}
	downloads := filepath.Join(dir, downloadsDir)
	if err := os.Mkdir(downloads, 0o755); err != nil {
		return err
	}
	archive := filepath.Join(downloads, r.name()+".tar.gz")
	if err := writeArchive(archive, r.name(), dir, "etcd", "etcdctl", "etcdutl"); err != nil {
		return err
	}
	return writeChecksum(filepath.Join(downloads, "SHA256SUMS"), archive)
}
