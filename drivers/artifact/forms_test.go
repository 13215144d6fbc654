package artifact

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

const program = "the program"

// mirrorOf returns a mirror with one download and its checksum file, and the source of its members.
func mirrorOf(t *testing.T, name string, content []byte, sums string, members ...string) (mirror string, source Source) {
	t.Helper()
	mirror = t.TempDir()
	dir := filepath.Join(mirror, "origin.invalid")
	check(t, os.Mkdir(dir, 0o700))
	check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "sums"), []byte(sums), 0o600))
	return mirror, Source{URL: "https://origin.invalid/" + name, ChecksumURL: "https://origin.invalid/sums", Members: members}
}

// fetchProgram fetches a source whose one member is the program.
func fetchProgram(t *testing.T, cache *Cache, source Source, mirror string) File {
	t.Helper()
	files, err := cache.Fetch(t.Context(), source, mirror, nil)
	check(t, err)
	file := files[source.Members[0]]
	content, err := os.ReadFile(file.Path)
	check(t, err)
	if string(content) != program || file.SHA256 != sum(content) || file.Size != int64(len(program)) {
		t.Errorf("got %q as %+v, want %q", content, file, program)
	}
	return file
}

func TestBareProgramIsItsOwnMemberAndIsStoredOnce(t *testing.T) {
	line := sum([]byte(program))
	for name, sums := range map[string]string{
		"bare hash": line,
		"sha256sum": sum(nil) + "  runc.arm64\n" + line + "  runc.amd64\n",
		"clear-signed": "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" +
			sum(nil) + "  runc.amd64.asc\n" + line + "  runc.amd64\n" +
			"-----BEGIN PGP SIGNATURE-----\n\niHUEARYIAB0WIQS2TklVsp+j1GPyqQYol\n=Qx1a\n-----END PGP SIGNATURE-----\n",
	} {
		t.Run(name, func(t *testing.T) {
			mirror, source := mirrorOf(t, "runc.amd64", []byte(program), sums, "runc")
			dir := t.TempDir()
			fetchProgram(t, NewCache(dir), source, mirror)
			check(t, os.RemoveAll(mirror))
			file := fetchProgram(t, NewCache(dir), source, mirror)
			check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() && path != file.Path && entry.Name() != manifestName {
					t.Errorf("the cache also holds %s", path)
				}
				return err
			}))
		})
	}
}

func TestDamagedBareProgramIsDownloadedAgain(t *testing.T) {
	mirror, source := mirrorOf(t, "kubeadm", []byte(program), sum([]byte(program)), "kubeadm")
	cache := NewCache(t.TempDir())
	check(t, os.WriteFile(fetchProgram(t, cache, source, mirror).Path, []byte("the damaged"), 0o600))
	fetchProgram(t, cache, source, mirror)
}

func TestBadBareProgramIsNotKept(t *testing.T) {
	mirror, source := mirrorOf(t, "kubeadm", []byte("altered"), sum([]byte(program)), "kubeadm")
	_ = fetchFails(t, NewCache(t.TempDir()), source, mirror, "published checksum")
	source.Members = []string{"kubeadm", "kubelet"}
	_ = fetchFails(t, NewCache(t.TempDir()), source, mirror, "is not an archive")
}

func TestTgzWithDottedNamesIsUnpacked(t *testing.T) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	members := tar.NewWriter(compressor)
	check(t, members.WriteHeader(&tar.Header{Name: "./", Typeflag: tar.TypeDir}))
	check(t, members.WriteHeader(&tar.Header{Name: "./bridge", Size: int64(len(program))}))
	_, err := members.Write([]byte(program))
	check(t, errors.Join(err, members.Close(), compressor.Close()))

	mirror, source := mirrorOf(t, "plugins.tgz", packed.Bytes(), sum(packed.Bytes())+"  plugins.tgz\n", "bridge")
	fetchProgram(t, NewCache(t.TempDir()), source, mirror)
}
