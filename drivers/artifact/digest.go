package artifact

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"sync"
)

// digests hashes each file once, and again only when its size, time or inode
// has changed. The zero value is ready for use.
type digests struct {
	mu   sync.Mutex
	seen map[string]digest
}

type digest struct {
	info fs.FileInfo
	sum  string
}

func (d *digests) of(path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return File{}, err
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	last, ok := d.seen[path]
	if !ok || !os.SameFile(last.info, info) || last.info.Size() != info.Size() || !last.info.ModTime().Equal(info.ModTime()) {
		sum, err := copyAndHash(io.Discard, file)
		if err != nil {
			return File{}, err
		}
		if d.seen == nil {
			d.seen = map[string]digest{}
		}
		last = digest{info, sum}
		d.seen[path] = last
	}
	return File{Path: path, SHA256: last.sum, Size: info.Size()}, nil
}

// save writes the content to a file and returns its sum.
func save(path string, content io.Reader) (string, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum, err := copyAndHash(file, content)
	if err != nil {
		return "", err
	}
	return sum, file.Close()
}

func copyAndHash(to io.Writer, from io.Reader) (string, error) {
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(to, hash), from); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
