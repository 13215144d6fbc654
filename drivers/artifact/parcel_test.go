package artifact

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestOriginIsTheCheckedDownloadAndHoldsNoLogin(t *testing.T) {
	folder, archive := newMirror(t)
	cache := newTestCache(t.TempDir())
	tool := fetch(t, cache, folder)["tool"]
	for mirror, url := range map[string]string{"": source.URL, "http://mirror.invalid/a": "http://mirror.invalid/a/" + archivePath} {
		if got, want := cache.Origin(source, mirror, tool), (Origin{url, sum(archive), int64(len(archive)), "tool"}); got == nil || *got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	for _, mirror := range []string{folder, "https://ops:hunter2@mirror.invalid", "https://token@mirror.invalid", "https://mirror.invalid?token=hunter2"} {
		if got := cache.Origin(source, mirror, tool); got != nil {
			t.Errorf("a host would be told %+v", got)
		}
	}
	if got := cache.Origin(InMirror("images/pause.tar"), "", tool); got != nil {
		t.Errorf("an image has the upstream %+v", got)
	}
}

func TestBlockIsCompressedOnceUnlessItIsDamaged(t *testing.T) {
	content := make([]byte, BlockSize+1000)
	_, _ = rand.Read(content[BlockSize:])
	dir, file := t.TempDir(), File{filepath.Join(t.TempDir(), "tool"), sum(content), int64(len(content))}
	compressed := func(offset int64) []byte { return NewCache(dir).Parcel(file).Compressed(offset) }
	unpacks := func() {
		t.Helper()
		reader, err := gzip.NewReader(bytes.NewReader(compressed(0)))
		check(t, err)
		if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, content[:BlockSize]) {
			t.Fatalf("the block unpacks to %d other bytes: %v", len(got), err)
		}
	}

	check(t, os.WriteFile(file.Path, content[1:], 0o600))
	if len(compressed(0)) > 0 {
		t.Fatal("a damaged file was compressed")
	}
	check(t, os.WriteFile(file.Path, content, 0o600))
	unpacks()
	if len(compressed(BlockSize)) > 0 {
		t.Error("random bytes are worth compressing")
	}
	check(t, os.Truncate(filepath.Join(dir, compressedName, file.SHA256+"-0"), 100))
	unpacks()
	check(t, os.Remove(file.Path))
	unpacks()
}
