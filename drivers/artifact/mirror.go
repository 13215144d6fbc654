package artifact

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// InMirror returns the source of a file that has no upstream, and lies at this path in a mirror.
func InMirror(name string) Source {
	url := "mirror:///" + name
	return Source{URL: url, ChecksumURL: url + ".sha256", Members: []string{path.Base(name)}}
}

// Offers reports whether a mirror has a checksum for the source. No mirror offers nothing.
func Offers(ctx context.Context, source Source, mirror string) (bool, error) {
	return newDownloader().offers(ctx, source, mirror)
}

func (d downloader) offers(ctx context.Context, source Source, mirror string) (bool, error) {
	if mirror == "" {
		return false, nil
	}
	_, _, err := d.publishedSum(ctx, source, mirror)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Holds reports whether [Cache.Fetch] would find the source, in the cache or in the mirror.
func (c *Cache) Holds(ctx context.Context, source Source, mirror string) (bool, error) {
	entry := c.entry(source)
	if _, cached := entry.intact(entry.manifest()); cached {
		return true, nil
	}
	return c.downloader.offers(ctx, source, mirror)
}

// Mirror is a folder that is being filled for use as a mirror. A file appears
// in it whole or not at all, and before its checksum.
type Mirror string

// Intact returns the source's download, if it is there and matches the checksum beside it.
func (m Mirror) Intact(ctx context.Context, source Source) (File, bool) {
	want, _, err := newDownloader().publishedSum(ctx, source, string(m))
	if err != nil {
		return File{}, false
	}
	file, err := m.file(source)
	return file, err == nil && file.SHA256 == want
}

// Copy puts in the source's download and checksum file, from upstream or from another mirror.
func (m Mirror) Copy(ctx context.Context, source Source, from string) (File, error) {
	d := newDownloader()
	want, list, err := d.publishedSum(ctx, source, from)
	if err != nil {
		return File{}, err
	}
	err = m.write(source.URL, func(to *os.File) error {
		return d.checked(ctx, source, from, want, to.Name(), nil)
	})
	if err != nil {
		return File{}, err
	}
	return m.finish(source, list)
}

// Put puts in a source from [InMirror], with the content that fill writes.
func (m Mirror) Put(source Source, fill func(io.Writer) error) (File, error) {
	hash := sha256.New()
	if err := m.write(source.URL, func(to *os.File) error { return fill(io.MultiWriter(to, hash)) }); err != nil {
		return File{}, err
	}
	return m.finish(source, fmt.Appendf(nil, "%x  %s\n", hash.Sum(nil), path.Base(source.URL)))
}

func (m Mirror) finish(source Source, checksums []byte) (File, error) {
	err := m.write(source.ChecksumURL, func(to *os.File) error {
		_, err := to.Write(checksums)
		return err
	})
	if err != nil {
		return File{}, err
	}
	return m.file(source)
}

func (m Mirror) file(source Source) (File, error) {
	at, err := locate(source.URL, string(m))
	if err != nil {
		return File{}, err
	}
	return new(digests).of(at.path)
}

func (m Mirror) write(origin string, fill func(*os.File) error) error {
	at, err := locate(origin, string(m))
	if err != nil {
		return err
	}
	folder := filepath.Dir(at.path)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return saveError(err)
	}
	pending, err := renameio.NewPendingFile(at.path, renameio.WithTempDir(folder), renameio.WithPermissions(0o644))
	if err != nil {
		return saveError(err)
	}
	defer pending.Cleanup() //nolint:errcheck // What is left is hidden, and never read.
	if err := fill(pending.File); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return saveError(err)
	}
	return nil
}
