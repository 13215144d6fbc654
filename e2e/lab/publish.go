package lab

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// sumFormat is what a project's checksum file says of a file with that SHA-256.
type sumFormat func(sum, name string) string

// namedSum is what sha256sum prints.
func namedSum(sum, name string) string { return sum + "  " + name + "\n" }

func bareSum(sum, _ string) string { return sum + "\n" }

// archive is a .tar.gz of programs.
type archive struct {
	name     string
	top      string // the folder that holds the members, with its slash, if any does
	programs []string
}

// publish packs programs of dir, and offers the archive and a checksum file for download.
func (a archive) publish(dir, sumFile string, format sumFormat) error {
	if err := a.write(dir); err != nil {
		return err
	}
	if err := publish(dir, a.name, sumFile, format); err != nil {
		return err
	}
	return os.Remove(filepath.Join(dir, a.name))
}

func (a archive) write(dir string) error {
	file, err := os.Create(filepath.Join(dir, a.name))
	if err != nil {
		return err
	}
	defer file.Close()
	zipper, err := gzip.NewWriterLevel(file, gzip.BestSpeed)
	if err != nil {
		return err
	}
	members := tar.NewWriter(zipper)
	if a.top != "" {
		if err := members.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: a.top, Mode: 0o755}); err != nil {
			return err
		}
	}
	for _, name := range a.programs {
		if err := addProgram(members, a.top+name, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return errors.Join(members.Close(), zipper.Close(), file.Close())
}

func addProgram(members *tar.Writer, name, path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := members.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err = members.Write(content)
	return err
}

// publish offers a file of dir for download, with a checksum file beside it.
func publish(dir, name, sumFile string, format sumFormat) error {
	downloads := filepath.Join(dir, downloadsDir)
	if err := os.MkdirAll(downloads, 0o755); err != nil {
		return err
	}
	sum, err := sumOf(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	return errors.Join(
		os.Link(filepath.Join(dir, name), filepath.Join(downloads, name)),
		os.WriteFile(filepath.Join(downloads, sumFile), []byte(format(sum, name)), 0o644),
	)
}

func sumOf(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}
