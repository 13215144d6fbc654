package daemon

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/internal/statedir"
)

const (
	// scanInterval is how often a watched folder is listed.
	scanInterval = time.Second
	// An edit that could not be recorded is submitted again after this long.
	resubmitDelay = 2 * time.Second
)

// watcher submits each edit of the daemon's file, or of the files in its folder.
type watcher struct {
	*Manager
	// path is empty for a daemon that watches nothing.
	path string
	// skipped holds the folder's other files as they were when last read.
	skipped map[string]os.FileInfo
	// scanError is why the folder could not be listed last time.
	scanError string

	filesMu sync.Mutex
	// rereads holds, by path, the channel that has each file read again.
	rereads map[string]chan os.Signal
	// owners holds, by cluster, the first file in the folder that described it.
	owners map[string]string
}

// watchNew starts watching the files that are new. The function that it returns waits until each has been handled once.
func (w *watcher) watchNew() (wait func()) {
	var first sync.WaitGroup
	for _, path := range w.newFiles() {
		reread := make(chan os.Signal, 1)
		w.filesMu.Lock()
		w.rereads[path] = reread
		w.filesMu.Unlock()

		ctx, cancel := context.WithCancel(w.ctx)
		readings := config.Watch(ctx, path, reread)
		reading := <-readings
		release := w.holdRequests(path, reading)
		first.Add(1)
		handled := sync.OnceFunc(func() {
			release()
			first.Done()
		})
		w.running.Go(func() {
			defer cancel()
			defer handled()
			w.watch(path, reading, readings, handled)
			w.filesMu.Lock()
			defer w.filesMu.Unlock()
			delete(w.rereads, path)
		})
	}
	return first.Wait
}

func (w *watcher) newFiles() []string {
	if !w.watchesFolder {
		if w.path == "" || w.watches(w.path) {
			return nil
		}
		return []string{w.path}
	}
	paths, err := w.scanFolder()
	if text := fmt.Sprint(err); text != w.scanError {
		if w.scanError = text; err != nil {
			w.logger.Error().Err(err).Msg("no new cluster file is noticed until the folder can be read")
		}
	}
	return paths
}

// scanFolder finds the cluster files that are not watched yet, among the tasks and manifests that they name.
func (w *watcher) scanFolder() ([]string, error) {
	entries, err := os.ReadDir(w.path)
	if err != nil {
		return nil, err
	}
	known, err := statedir.ReadSources(w.settings.StateDir)
	if err != nil {
		return nil, err
	}
	var paths []string
	before := w.skipped
	w.skipped = map[string]os.FileInfo{}
	for _, entry := range entries {
		path := filepath.Join(w.path, entry.Name())
		switch info, err := os.Stat(path); {
		case err != nil || !info.Mode().IsRegular() || w.watches(path):
		case known[path].Cluster != "", !unchanged(before[path], info) && config.IsClusterFile(path):
			paths = append(paths, path)
		default:
			w.skipped[path] = info
		}
	}
	return paths, nil
}

func unchanged(before, now os.FileInfo) bool {
	return before != nil && os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

func (w *watcher) watches(path string) bool {
	w.filesMu.Lock()
	defer w.filesMu.Unlock()
	return w.rereads[path] != nil
}

// reload has every file read again, even if its size and time are unchanged.
func (w *watcher) reload() {
	w.skipped = nil
	w.watchNew()
	w.filesMu.Lock()
	defer w.filesMu.Unlock()
	for _, reread := range w.rereads {
		select {
		case reread <- syscall.SIGHUP:
		default:
		}
	}
}

// holdRequests turns requests away from a file's cluster while the daemon
// starts, so that `wait` never sees the revision before that file.
func (w *watcher) holdRequests(path string, reading config.Reading) (release func()) {
	if w.store.Shared() || w.listening.Load() {
		return func() {}
	}
	known, _ := statedir.ReadSources(w.settings.StateDir) // handleReading reports a failure.
	cluster := known[path].Cluster
	if cluster == "" && reading.File != nil {
		cluster = reading.File.Cluster.Name
	}
	count := func(change int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.pendingFiles[cluster] += change
	}
	count(1)
	return func() { count(-1) }
}

// watch handles the readings of one file, until the manager stops or the file has left the folder.
func (w *watcher) watch(path string, reading config.Reading, readings <-chan config.Reading, handled func()) {
	defer w.noteUnused(path, nil)
	var again <-chan time.Time
	for open := true; open && w.ctx.Err() == nil; {
		if w.watchesFolder && reading.Digest == "" && statedir.IsMissing(path) {
			w.logger.Warn().Str("file", path).Msg("the file is gone; its cluster stays at the current revision")
			return
		}
		err := w.handleReading(path, reading)
		if err != nil && again == nil && w.ctx.Err() == nil {
			w.logger.Error().Err(err).Str("file", path).Msg("the file's edit is not recorded yet")
		}
		if again = nil; err != nil {
			again = time.After(resubmitDelay)
		}
		handled()
		select {
		case reading, open = <-readings:
		case <-again:
		}
	}
}
