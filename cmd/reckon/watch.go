package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// A reading that could not be recorded is offered again after this long.
const rereadDelay = 2 * time.Second

// watcher submits each edit of the daemon's file, or of the files in its
// folder. Every file has a goroutine of its own, so none waits for another.
type watcher struct {
	*manager
	// path is empty for a daemon that watches nothing.
	path string
	scan folderScan
	// scanTrouble is why the folder could not be listed last time.
	scanTrouble string

	watching sync.Mutex
	// rereads holds, by path, the way to have each file read afresh.
	rereads map[string]chan os.Signal
	// owners holds, by cluster, the file that is its first in the folder.
	owners map[string]string
}

func newWatcher(k *manager, path string) *watcher {
	return &watcher{
		manager: k, path: path, scan: folderScan{folder: path, stateDir: k.settings.StateDir},
		rereads: map[string]chan os.Signal{}, owners: map[string]string{},
	}
}

// findFiles begins to watch those that are new. The function that it returns waits until each has been dealt with once.
func (w *watcher) findFiles() (wait func()) {
	var first sync.WaitGroup
	for _, path := range w.newFiles() {
		reread := make(chan os.Signal, 1)
		w.watching.Lock()
		w.rereads[path] = reread
		w.watching.Unlock()

		ctx, cancel := context.WithCancel(w.ctx)
		readings := config.Watch(ctx, path, reread)
		reading := <-readings
		release := w.holdCommands(path, reading)
		first.Add(1)
		dealtWith := sync.OnceFunc(func() {
			release()
			first.Done()
		})
		w.running.Go(func() {
			defer cancel()
			defer dealtWith()
			w.watch(path, reading, readings, dealtWith)
			w.watching.Lock()
			defer w.watching.Unlock()
			delete(w.rereads, path)
		})
	}
	return first.Wait
}

func (w *watcher) newFiles() []string {
	if !w.hasFolder {
		if w.path == "" || w.watches(w.path) {
			return nil
		}
		return []string{w.path}
	}
	paths, err := w.scan.files(w.watches)
	if trouble := fmt.Sprint(err); trouble != w.scanTrouble {
		if w.scanTrouble = trouble; err != nil {
			w.logger.Error().Err(err).Msg("no new cluster file is noticed until the folder can be read")
		}
	}
	return paths
}

func (w *watcher) watches(path string) bool {
	w.watching.Lock()
	defer w.watching.Unlock()
	return w.rereads[path] != nil
}

// reload has every file read afresh, whatever its size and time say.
func (w *watcher) reload() {
	w.scan.passedOver = nil
	w.findFiles()
	w.watching.Lock()
	defer w.watching.Unlock()
	for _, reread := range w.rereads {
		select {
		case reread <- syscall.SIGHUP:
		default:
		}
	}
}

// holdCommands keeps commands from the cluster of a file that has yet to be
// dealt with at the start, so that `wait` never sees the revision before it.
func (w *watcher) holdCommands(path string, reading config.Reading) (release func()) {
	known, _ := readSources(w.settings.StateDir) // The offer tells of a failure.
	cluster := known[path].Cluster
	if cluster == "" && reading.File != nil {
		cluster = reading.File.Cluster.Name
	}
	count := func(change int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.unread[cluster] += change
	}
	if w.store.Shared() || w.listening.Load() {
		return func() {}
	}
	count(1)
	return func() { count(-1) }
}

// watch offers the readings of one file, until the keeper stops or the file has left the folder.
func (w *watcher) watch(path string, reading config.Reading, readings <-chan config.Reading, dealtWith func()) {
	var again <-chan time.Time
	for open := true; open && w.ctx.Err() == nil; {
		if w.hasFolder && reading.Digest == "" && isGone(path) {
			w.logger.Warn().Str("file", path).Msg("the file is gone; its cluster is kept at the revision in force")
			return
		}
		err := w.offer(path, reading)
		if err != nil && again == nil && w.ctx.Err() == nil {
			w.logger.Error().Err(err).Str("file", path).Msg("the file's edit is not recorded yet")
		}
		if again = nil; err != nil {
			again = time.After(rereadDelay)
		}
		dealtWith()
		select {
		case reading, open = <-readings:
		case <-again:
		}
	}
}

func isGone(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (w *watcher) offer(path string, reading config.Reading) error {
	known, err := readSources(w.settings.StateDir)
	if err != nil {
		return err
	}
	last, file := known[path], reading.File
	if last.File != "" && reading.Digest == last.File {
		w.checkLogExists(path, last.Cluster)
		return w.noteEndings(file)
	}
	offer := message{FileDigest: reading.Digest, Request: reconciler.Request{
		Op: reconciler.OpSubmit, By: operator(), File: &reconciler.File{Path: path, Watched: true, Previous: last.Spec},
	}}
	if problem := reading.Err; problem != nil {
		if last.Cluster == "" {
			w.logger.Error().Err(problem).Str("file", path).Msg("the file is invalid")
			return nil
		}
		offer.Op, offer.File.Problem = reconciler.OpReject, problem.Error()
		_, err := w.controller().handle(w.ctx, last.Cluster, offer)
		return err
	}
	for _, warning := range file.Warnings {
		w.logger.Warn().Msg(warning.String())
	}
	if last.Cluster == "" {
		if err := w.checkSoleFile(path, file.Cluster.Name, known); err != nil {
			return err
		}
		if isNew, err := w.meet(file); err != nil {
			return err
		} else if !isNew {
			return w.noteEndings(file)
		}
	}
	return w.submit(cmp.Or(last.Cluster, file.Cluster.Name), file, offer)
}

func (w *watcher) submit(cluster string, file *config.File, offer message) error {
	last, inForce := readEndings(w.settings.StateDir, file.Path), fsm.Digest("")
	if len(last.Cut) > 0 {
		report, _ := w.controller().report(w.ctx, cluster) // Without one, the doubt stays.
		inForce = report.Digest
	}
	next := last.next(file.Endings, reconciler.SpecDigest(file.Cluster), inForce)
	if offer.File.Spec, offer.File.Tail = file.Cluster, file.Tail; len(next.Cut) > 0 {
		offer.File.CutFile = next.Cut[0]
	}
	reply, err := w.controller().handle(w.ctx, cluster, offer)
	if err != nil || reply.Refusal != "" {
		return err
	}
	next.Held = reply.Held != nil
	return next.write(w.settings.StateDir, file.Path)
}

// noteEndings begins the record of a file that needs no submitting, as one that was applied.
func (w *watcher) noteEndings(file *config.File) error {
	if file == nil {
		return nil
	}
	spec := reconciler.SpecDigest(file.Cluster)
	if last := readEndings(w.settings.StateDir, file.Path); last.Spec == spec && maps.Equal(last.Files, file.Endings) {
		return nil
	}
	return endings{Files: file.Endings, Spec: spec}.write(w.settings.StateDir, file.Path)
}

// checkLogExists tells of a file that was submitted to a log which is not here, as after a move to an outside NATS.
func (w *watcher) checkLogExists(path, cluster string) {
	if _, err := w.store.Log(w.ctx, cluster); errors.Is(err, store.ErrNoCluster) {
		w.logger.Warn().Err(err).Str("file", path).
			Msg("the file's cluster is not kept; bring its log here with reckon log import, or run: reckon adopt -f " + path)
	}
}

// checkSoleFile refuses a second file for a cluster, which is most often a copy that has yet to get its own name.
func (w *watcher) checkSoleFile(path, cluster string, known sources) error {
	w.watching.Lock()
	defer w.watching.Unlock()
	others := []string{w.owners[cluster]}
	for other, source := range known {
		if source.Cluster == cluster {
			others = append(others, other)
		}
	}
	for _, other := range others {
		if w.hasFolder && other != path && filepath.Dir(other) == w.path && !isGone(other) {
			return fmt.Errorf("%s describes cluster %s already; give this one another name, or remove one of the two", other, cluster)
		}
	}
	w.owners[cluster] = path
	return nil
}

// meet takes note of a file that this state folder has never seen, and reports
// whether its cluster is new. If it is not, the file may be a stale copy, and
// only its later edits count.
func (w *watcher) meet(file *config.File) (isNew bool, err error) {
	name, spec, loop := file.Cluster.Name, reconciler.SpecDigest(file.Cluster), w.controller()
	if _, err := loop.handle(w.ctx, name, message{}); err != nil {
		if errors.Is(err, store.ErrNoCluster) {
			return true, nil
		}
		return false, err
	}
	report, err := loop.report(w.ctx, name)
	if err == nil && !report.Live {
		err = errors.New("the cluster is changing leaders")
	}
	if err != nil || report.Revision == 0 {
		return true, err
	}
	if report.Digest != spec {
		w.logger.Warn().Str("file", file.Path).Int("revision", report.Revision).
			Msg("the file differs from the revision in force, which came from elsewhere and stays; to put the file in force: reckon apply -f " + file.Path)
	}
	return false, editSources(w.settings.StateDir, func(known sources) { known[file.Path] = source{name, file.Digest, spec} })
}
