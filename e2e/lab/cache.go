package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
)

// product is a folder that is slow to make and never changes afterwards.
type product struct {
	name   string // starts the folder's name
	title  string // for progress lines and errors
	recipe string // all that the content depends on
	build  func(ctx context.Context, dir string) error
}

// get returns the product's folder in the cache, building it if need be. Any
// number of processes may ask at once: one builds, and none sees half of it.
func (p product) get(ctx context.Context, progress io.Writer) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(p.recipe))
	dir := filepath.Join(cache, fmt.Sprintf("%s-%x", p.name, digest[:6]))
	if exists(dir) {
		return dir, nil
	}

	fmt.Fprintf(progress, "lab: building %s (first use only)\n", p.title)
	stop := reportWhileBusy(progress, p.title)
	err = withLock(ctx, dir, func() error { return p.buildAt(ctx, dir) })
	took := stop()
	if err != nil {
		return "", fmt.Errorf("build %s: %w", p.title, err)
	}
	fmt.Fprintf(progress, "lab: built %s in %s\n", p.title, took)
	return dir, nil
}

// getter returns a product's folder.
type getter func(ctx context.Context, progress io.Writer) (string, error)

// getAll gets products side by side, since no build keeps every core busy
// while it downloads or links. The folders are in the getters' order.
func getAll(ctx context.Context, progress io.Writer, getters ...getter) ([]string, error) {
	shared := &serialWriter{w: progress}
	dirs := make([]string, len(getters))
	builds, ctx := errgroup.WithContext(ctx)
	for i, get := range getters {
		builds.Go(func() (err error) {
			dirs[i], err = get(ctx, shared)
			return err
		})
	}
	return dirs, builds.Wait()
}

type serialWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (s *serialWriter) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.w.Write(p)
}

func (p product) buildAt(ctx context.Context, dir string) error {
	if exists(dir) {
		return nil // built by whoever had the lock before us
	}
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := os.Mkdir(partial, 0o755); err != nil {
		return err
	}
	if err := p.build(ctx, partial); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

// reportWhileBusy keeps a long build from looking hung, until stop is called.
func reportWhileBusy(progress io.Writer, title string) (stop func() time.Duration) {
	start := time.Now()
	elapsed := func() time.Duration { return time.Since(start).Round(time.Second) }
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(20 * time.Second):
				fmt.Fprintf(progress, "lab: still building %s (%s)\n", title, elapsed())
			}
		}
	}()
	return func() time.Duration {
		done <- struct{}{}
		return elapsed()
	}
}

// withLock calls f while no other process holds the lock for path.
func withLock(ctx context.Context, path string, f func() error) error {
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	defer lock.Close()
	return f()
}

// cacheDir is private, since the image in it holds set-user-ID programs.
func cacheDir() (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(base, "reckon-lab")
	return dir, os.MkdirAll(dir, 0o700)
}
