package lab

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// downloadsDir is the part of a built release that goes into the mirror.
const downloadsDir = "downloads"

// Mirror returns a folder for a cluster file's artifacts.mirror that holds at
// least those versions of etcd, building them on first use. Its layout is
// upstream's, so reckon treats the lab like anywhere else.
//
// The folder is the same for all labs: a test that tampers with it needs a copy.
func Mirror(ctx context.Context, progress io.Writer, etcdVersions ...string) (dir string, err error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	mirror := filepath.Join(cache, "mirror")
	for _, version := range etcdVersions {
		release := etcdRelease(version)
		built, err := release.get(ctx, progress)
		if err != nil {
			return "", err
		}
		err = withLock(ctx, mirror, func() error {
			return linkFiles(filepath.Join(built, downloadsDir), filepath.Join(mirror, release.origin()))
		})
		if err != nil {
			return "", err
		}
	}
	return mirror, nil
}

// linkFiles makes each file of one folder appear in another, in place of any
// from an earlier build.
func linkFiles(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	for _, entry := range entries {
		source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		if sameFile(source, target) {
			continue
		}
		if err := errors.Join(removeIfExists(target), os.Link(source, target)); err != nil {
			return err
		}
	}
	return nil
}

// writeArchive packs programs of dir into a .tar.gz, inside the folder top.
func writeArchive(path, top, dir string, programs ...string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	zipper := gzip.NewWriter(file)
	archive := tar.NewWriter(zipper)
	if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: top + "/", Mode: 0o755}); err != nil {
		return err
	}
	for _, name := range programs {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: top + "/" + name, Mode: 0o755, Size: int64(len(content))}); err != nil {
			return err
		}
		if _, err := archive.Write(content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipper.Close(), file.Close())
}

// writeChecksum writes what sha256sum prints for file, run in its folder.
func writeChecksum(path, file string) error {
	content, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return os.WriteFile(path, fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(content), filepath.Base(file)), 0o644)
}
