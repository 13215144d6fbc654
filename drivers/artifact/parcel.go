package artifact

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/gzip"
)

// BlockSize is how much of a file is compressed as one piece. A transfer can change its method
// between any two, and the first host need not wait for the whole file to be compressed.
const BlockSize = 4 << 20

// compressedName is the cache's folder of compressed blocks. Each begins with the SHA-256 of its rest.
const compressedName = "compressed"

// Parcel is a file of the cache on its way to a host.
type Parcel struct {
	File
	// Origin is nil unless the host is to download the file for itself.
	Origin *Origin

	cache *Cache
}

// Origin is a download, as the cache has received and checked it. Its URL holds no credentials.
type Origin struct {
	URL    string
	SHA256 string
	Size   int64
	// Member is the file's base name in the download, if that is a .tar.gz.
	Member string
}

// Parcel returns one for a file from [Cache.Fetch].
func (c *Cache) Parcel(file File) Parcel { return Parcel{File: file, cache: c} }

// Origin returns where a host can download a member that [Cache.Fetch] has returned. It is nil
// if the mirror is a folder or has a login, or the cache has lost the member's archive.
func (c *Cache) Origin(source Source, mirror string, member File) *Origin {
	from, err := locate(source.URL, mirror)
	if err != nil || from.url == nil || from.url.Host == "" || from.url.User != nil || from.url.RawQuery != "" {
		return nil
	}
	if !source.isArchive() {
		return &Origin{URL: from.url.String(), SHA256: member.SHA256, Size: member.Size}
	}
	entry := c.entry(source)
	archive, err := c.digests.of(entry.path(archiveName))
	if err != nil || archive.SHA256 != entry.manifest().Archive {
		return nil
	}
	return &Origin{URL: from.url.String(), SHA256: archive.SHA256, Size: archive.Size, Member: filepath.Base(member.Path)}
}

// Compressed returns the block at the offset in gzip's format, which the caller must not change. Each block is compressed
// once, and kept. It returns nothing if the block does not shrink by a tenth, or cannot be read.
func (p Parcel) Compressed(offset int64) []byte {
	path := filepath.Join(p.cache.dir, compressedName, fmt.Sprintf("%s-%d", p.SHA256, offset))
	block, _, _ := p.cache.compressing.Do(path, func() (any, error) {
		if kept, _ := os.ReadFile(path); len(kept) >= sha256.Size && sha256.Sum256(kept[sha256.Size:]) == [sha256.Size]byte(kept) {
			return kept[sha256.Size:], nil
		}
		block, ok := p.compress(offset)
		if sum := sha256.Sum256(block); ok && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
			_ = renameio.WriteFile(path, append(sum[:], block...), 0o600) // without room, it is compressed again
		}
		return block, nil
	})
	return block.([]byte)
}

func (p Parcel) compress(offset int64) (block []byte, ok bool) {
	file, err := os.Open(p.Path)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	size, err := io.Copy(writer, io.NewSectionReader(file, offset, BlockSize))
	if err != nil || writer.Close() != nil {
		return nil, false
	}
	// A block of a damaged file would outlive the file's repair.
	if now, err := p.cache.digests.of(p.Path); err != nil || now.SHA256 != p.SHA256 {
		return nil, false
	}
	if int64(compressed.Len()) > size*9/10 {
		return nil, true
	}
	return compressed.Bytes(), true
}
