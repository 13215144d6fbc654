// Package artifact downloads releases, checks them against their published
// checksums, and keeps the programs from them in a folder.
//
// A file in the cache appears whole or not at all, and several processes may
// share one folder.
package artifact

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sourcegraph/conc/panics"
	"golang.org/x/sync/singleflight"
)

// Source is a release and what is wanted from it.
type Source struct {
	// URL is upstream's address of a .tar.gz or .tgz, or else of the one member itself.
	URL string
	// ChecksumURL is upstream's address of its checksum, alone or in sha256sum's
	// format. A PGP signature around the lines is passed over, not verified.
	ChecksumURL string
	// Members are the base names of regular files in the archive. Where there
	// is no archive, the one name is what to call the download.
	Members []string
}

func (s Source) isArchive() bool {
	return strings.HasSuffix(s.URL, ".tar.gz") || strings.HasSuffix(s.URL, ".tgz")
}

// File is a member of a release, unpacked.
type File struct {
	Path   string
	SHA256 string // in hexadecimal
	Size   int64
}

// Cache is a folder of releases. It is safe for concurrent use.
type Cache struct {
	dir        string
	downloader downloader
	digests    digests
	// compressing lets the hosts that ask for a block at once share it.
	compressing singleflight.Group

	mu   sync.Mutex
	jobs map[string]*job
}

// job is one fetch, shared by all who ask for the same thing while it runs.
type job struct {
	cancel   context.CancelFunc
	watchers map[*watcher]struct{} // guarded by Cache.mu

	done  chan struct{} // closed once files and err are set
	files map[string]File
	err   error
}

type watcher struct{ progress func(done, total int64) }

// NewCache returns the cache in dir, which is made when first needed.
func NewCache(dir string) *Cache {
	return &Cache{dir: dir, downloader: newDownloader(), jobs: map[string]*job{}}
}

// Fetch returns the source's members by base name.
//
// It downloads only if the cache has neither the members nor their archive
// intact. The mirror is empty, or a folder or http(s) URL that holds each
// download at <mirror>/<origin host>/<origin path>.
//
// If progress is not nil it is told how much of the download has arrived; total
// is 0 where the server does not say. It must not block or call Fetch, and is
// not called after Fetch returns.
func (c *Cache) Fetch(ctx context.Context, source Source, mirror string, progress func(done, total int64)) (map[string]File, error) {
	if !source.isArchive() && len(source.Members) != 1 {
		return nil, fmt.Errorf("%s is not an archive, so it has one member, not %d", source.URL, len(source.Members))
	}
	key := strings.Join(append([]string{mirror, source.URL, source.ChecksumURL}, source.Members...), "\x00")
	me := &watcher{progress}

	c.mu.Lock()
	shared := c.jobs[key]
	if shared == nil {
		shared = c.start(ctx, key, source, mirror)
		c.jobs[key] = shared
	}
	shared.watchers[me] = struct{}{}
	c.mu.Unlock()

	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(shared.watchers, me)
		if len(shared.watchers) == 0 {
			c.end(key, shared)
		}
	}()
	select {
	case <-shared.done:
		return maps.Clone(shared.files), shared.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// start begins a job that outlives the caller who asked first, for the sake of the others.
func (c *Cache) start(ctx context.Context, key string, source Source, mirror string) *job {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	started := &job{cancel: cancel, watchers: map[*watcher]struct{}{}, done: make(chan struct{})}
	report := func(done, total int64) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for w := range started.watchers {
			if w.progress != nil {
				w.progress(done, total)
			}
		}
	}
	go func() {
		defer close(started.done)
		// The job belongs to no one caller, so a panic over an odd archive fails the download, and not the process.
		if bug := panics.Try(func() { started.files, started.err = c.entry(source).fetch(ctx, mirror, report) }); bug != nil {
			started.err = bug.AsError()
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.end(key, started)
	}()
	return started
}

// end stops a job and lets no one else join it. The caller holds c.mu.
func (c *Cache) end(key string, ended *job) {
	ended.cancel()
	if c.jobs[key] == ended {
		delete(c.jobs, key)
	}
}

// entry is named by the origin, so that a change of mirror downloads nothing again.
func (c *Cache) entry(source Source) entry {
	origin := sha256.Sum256([]byte(source.URL))
	name := fmt.Sprintf("%s-%x", strings.TrimSuffix(path.Base(source.URL), ".tar.gz"), origin[:6])
	return entry{dir: filepath.Join(c.dir, name), source: source, downloader: c.downloader, digests: &c.digests}
}
