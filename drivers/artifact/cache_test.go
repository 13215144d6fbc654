package artifact

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	archivePath  = "origin.invalid/v1/tool.tar.gz"
	checksumPath = "origin.invalid/v1/SHA256SUMS"
)

var (
	source   = Source{URL: "https://" + archivePath, ChecksumURL: "https://" + checksumPath, Members: []string{"tool", "toolctl"}}
	programs = map[string]string{"tool": "the server", "toolctl": "the client"}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// newMirror returns a folder that holds the release, and the release's archive.
func newMirror(t *testing.T) (dir string, archive []byte) {
	t.Helper()
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	members := tar.NewWriter(compressor)
	check(t, members.WriteHeader(&tar.Header{Name: "links/tool", Typeflag: tar.TypeSymlink, Linkname: "../v1/tool"}))
	for name, content := range programs {
		check(t, members.WriteHeader(&tar.Header{Name: "v1/" + name, Size: int64(len(content))}))
		_, err := members.Write([]byte(content))
		check(t, err)
	}
	check(t, errors.Join(members.Close(), compressor.Close()))

	dir, archive = t.TempDir(), packed.Bytes()
	check(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(archivePath)), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, archivePath), archive, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, checksumPath), []byte(sum(nil)+"  other.zip\n"+sum(archive)+"  tool.tar.gz\n"), 0o600))
	return dir, archive
}

// serveMirror serves the release on loopback, and leaves each request for the archive to handle.
func serveMirror(t *testing.T, handle func(try int32, archive []byte, w http.ResponseWriter, r *http.Request)) (url string, tries *atomic.Int32) {
	t.Helper()
	dir, archive := newMirror(t)
	tries = new(atomic.Int32)
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(dir)))
	mux.HandleFunc("/"+archivePath, func(w http.ResponseWriter, r *http.Request) { handle(tries.Add(1), archive, w, r) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL, tries
}

func newTestCache(dir string) *Cache {
	cache := NewCache(dir)
	cache.downloader.firstRetry = time.Millisecond
	return cache
}

// fetch fetches the release and checks what it gets.
func fetch(t *testing.T, cache *Cache, mirror string) map[string]File {
	t.Helper()
	files, err := cache.Fetch(t.Context(), source, mirror, nil)
	check(t, err)
	for name, want := range programs {
		content, err := os.ReadFile(files[name].Path)
		check(t, err)
		if string(content) != want || files[name].SHA256 != sum(content) || files[name].Size != int64(len(want)) {
			t.Errorf("%s: got %q as %+v, want %q", name, content, files[name], want)
		}
	}
	return files
}

// fetchFails checks the error's words, and that the cache is left without a file.
func fetchFails(t *testing.T, cache *Cache, source Source, mirror string, words ...string) error {
	t.Helper()
	_, failure := cache.Fetch(t.Context(), source, mirror, nil)
	for _, word := range words {
		if failure == nil || !strings.Contains(failure.Error(), word) {
			t.Errorf("got %v, want an error that says %q", failure, word)
		}
	}
	check(t, filepath.WalkDir(cache.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			t.Errorf("%s was left behind", path)
		}
		return err
	}))
	return failure
}

func TestWarmCacheNeedsNoMirrorAndUnpacksNothing(t *testing.T) {
	mirror, _ := newMirror(t)
	dir := t.TempDir()
	before, err := os.Stat(fetch(t, NewCache(dir), mirror)["tool"].Path)
	check(t, err)
	check(t, os.RemoveAll(mirror))
	after, err := os.Stat(fetch(t, NewCache(dir), mirror)["tool"].Path)
	check(t, err)
	if !os.SameFile(before, after) {
		t.Error("it was unpacked again")
	}
}

func TestDamagedCacheIsMended(t *testing.T) {
	overwrite := func(path string) error { return os.WriteFile(path, []byte("same size!"), 0o600) }
	beside := func(tool, name string) string { return filepath.Join(tool, "..", "..", name) }
	for name, test := range map[string]struct {
		damage  func(tool string) error
		offline bool
	}{
		"program deleted":  {os.Remove, true},
		"program altered":  {overwrite, true},
		"archive too":      {func(tool string) error { return errors.Join(overwrite(tool), overwrite(beside(tool, archiveName))) }, false},
		"manifest altered": {func(tool string) error { return overwrite(beside(tool, manifestName)) }, false},
		"all deleted":      {func(tool string) error { return os.RemoveAll(beside(tool, "..")) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			mirror, _ := newMirror(t)
			cache := NewCache(t.TempDir())
			check(t, test.damage(fetch(t, cache, mirror)["tool"].Path))
			if test.offline {
				check(t, os.RemoveAll(mirror))
			}
			fetch(t, cache, mirror)
		})
	}
}

func TestCallersAndProcessesShareOneDownload(t *testing.T) {
	mirror, tries := serveMirror(t, func(_ int32, archive []byte, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip") // as some servers do; it must not be decoded
		_, _ = w.Write(archive)
	})
	dir := t.TempDir()
	var group errgroup.Group
	for _, cache := range []*Cache{NewCache(dir), NewCache(dir)} {
		for range 5 {
			group.Go(func() error {
				_, err := cache.Fetch(t.Context(), source, mirror, nil)
				return err
			})
		}
	}
	check(t, group.Wait())
	if tries.Load() != 1 {
		t.Errorf("downloaded %d times", tries.Load())
	}
}

func TestDownloadOutlivesTheCallerWhoStartedIt(t *testing.T) {
	started, release := make(chan struct{}), make(chan struct{})
	mirror, _ := serveMirror(t, func(try int32, archive []byte, w http.ResponseWriter, r *http.Request) {
		if try > 1 {
			http.NotFound(w, r)
			return
		}
		close(started)
		// A byte at a time, until the second caller is seen to have joined.
		for ; len(archive) > 1; archive = archive[1:] {
			select {
			case <-release:
			case <-time.After(50 * time.Millisecond):
			}
			_, _ = w.Write(archive[:1])
			_ = http.NewResponseController(w).Flush()
		}
		<-release
		_, _ = w.Write(archive)
	})
	cache := NewCache(t.TempDir())
	first, leave := context.WithCancel(t.Context())
	defer leave()
	var left error
	go func() {
		defer close(release)
		_, left = cache.Fetch(first, source, mirror, nil)
	}()
	<-started
	_, err := cache.Fetch(t.Context(), source, mirror, func(int64, int64) { leave() })
	check(t, err)
	if <-release; !errors.Is(left, context.Canceled) {
		t.Errorf("the first caller got %v", left)
	}
}

func TestProgressEndsAtTheArchivesSize(t *testing.T) {
	mirror, archive := newMirror(t)
	var done, total int64
	_, err := NewCache(t.TempDir()).Fetch(t.Context(), source, mirror, func(d, t int64) { done, total = d, t })
	check(t, err)
	if want := int64(len(archive)); done != want || total != want {
		t.Errorf("got %d of %d, want %d", done, total, want)
	}
}

func TestPassingFaultsAreRetried(t *testing.T) {
	mirror, _ := serveMirror(t, func(try int32, archive []byte, w http.ResponseWriter, _ *http.Request) {
		switch try {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			w.Header().Set("Content-Length", fmt.Sprint(len(archive)))
			_, _ = w.Write(archive[:10])
		default:
			_, _ = w.Write(archive)
		}
	})
	fetch(t, newTestCache(t.TempDir()), mirror)
}

func TestStalledTransferIsGivenUp(t *testing.T) {
	mirror, _ := serveMirror(t, func(_ int32, archive []byte, w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(archive[:10])
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	cache := newTestCache(t.TempDir())
	cache.downloader.stall = 50 * time.Millisecond
	_ = fetchFails(t, cache, source, mirror, "stalled", mirror)
}

func TestMismatchNamesTheFileAndBothSums(t *testing.T) {
	mirror, archive := newMirror(t)
	file, altered := filepath.Join(mirror, archivePath), []byte("altered")
	check(t, os.WriteFile(file, altered, 0o600))
	err := fetchFails(t, NewCache(t.TempDir()), source, mirror, file, sum(archive), sum(altered))
	if got, ok := errors.AsType[*ChecksumError](err); !ok || *got != (ChecksumError{File: file, Want: sum(archive), Got: sum(altered)}) {
		t.Errorf("got %#v", err)
	}
}

func TestMissingReleaseSaysWhereItLooked(t *testing.T) {
	empty := t.TempDir()
	_ = fetchFails(t, NewCache(t.TempDir()), source, empty, filepath.Join(empty, checksumPath), "does not exist")

	mirror, tries := serveMirror(t, func(_ int32, _ []byte, w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) })
	withPassword := strings.Replace(mirror, "//", "//me:hunter2@", 1)
	err := fetchFails(t, NewCache(t.TempDir()), source, withPassword, strings.TrimPrefix(mirror, "http://")+"/"+archivePath, "does not exist")
	if strings.Contains(err.Error(), "hunter2") || tries.Load() != 1 {
		t.Errorf("got %q after %d tries, want no password and one try", err, tries.Load())
	}
}

func TestMissingMemberIsNamed(t *testing.T) {
	mirror, _ := newMirror(t)
	more := source
	more.Members = []string{"tool", "toolutl"}
	_ = fetchFails(t, NewCache(t.TempDir()), more, mirror, "no file named toolutl")
}

func TestChecksumIsFoundInEachFormat(t *testing.T) {
	want := sum(nil)
	for list, found := range map[string]bool{
		want + "  tool.tar.gz\n":                    true,
		want + " *./release/tool.tar.gz\r\n":        true,
		strings.ToUpper(want) + "\n":                true,
		want + "  other-tool.tar.gz\n":              false,
		want + "\n" + want + "  tool.tar.gz.asc":    false,
		"<html>Sign in to get tool.tar.gz</html>\n": false,
	} {
		if got, ok := findChecksum(list, "tool.tar.gz"); ok != found || (ok && got != want) {
			t.Errorf("%q: got %q, %t", list, got, ok)
		}
	}
}
