package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/internal/control"
	"github.com/reckon/reckon/reconciler/internal/statedir"
)

// handleReading submits a file that has changed, or records that it is invalid.
func (w *watcher) handleReading(path string, reading config.Reading) error {
	known, err := statedir.ReadSources(w.settings.StateDir)
	if err != nil {
		return err
	}
	last, file := known[path], reading.File
	if last.Cluster != "" {
		w.noteUnused(path, nil)
	}
	if last.File != "" && reading.Digest == last.File {
		w.warnIfNoLog(path, last.Cluster)
		return w.recordEndings(file)
	}
	request := control.Request{FileDigest: reading.Digest, Request: reconciler.Request{
		Op: reconciler.OpSubmit, By: control.Operator(), File: &reconciler.File{Path: path, Watched: true, Previous: last.Spec},
	}}
	if problem := reading.Err; problem != nil {
		if last.Cluster == "" {
			w.logger.Error().Err(problem).Str("file", path).Msg("the file is invalid")
			w.noteUnused(path, problem)
			return nil
		}
		request.Op, request.File.Problem = reconciler.OpReject, problem.Error()
		_, err := w.Controller().Handle(w.ctx, last.Cluster, request)
		return err
	}
	for _, warning := range file.Warnings {
		w.logger.Warn().Msg(warning.String())
	}
	if last.Cluster == "" {
		err := w.checkSoleFile(path, file.Cluster.Name, known)
		if w.noteUnused(path, err); err != nil {
			return err
		}
		if isNew, err := w.registerFile(file); err != nil {
			return err
		} else if !isNew {
			return w.recordEndings(file)
		}
	}
	return w.submit(cmp.Or(last.Cluster, file.Cluster.Name), file, request)
}

func (w *watcher) submit(cluster string, file *config.File, request control.Request) error {
	last, current := readEndings(w.settings.StateDir, file.Path), fsm.Digest("")
	if len(last.Cut) > 0 {
		report, _ := w.Controller().Report(w.ctx, cluster) // Without one, the file stays suspect.
		current = report.Digest
	}
	next := last.next(file.Endings, reconciler.SpecDigest(file.Cluster), current)
	if request.File.Spec, request.File.Tail = file.Cluster, file.Tail; len(next.Cut) > 0 {
		request.File.CutFile = next.Cut[0]
	}
	reply, err := w.Controller().Handle(w.ctx, cluster, request)
	if err != nil || reply.Refusal != "" {
		return err
	}
	next.Held = reply.Held != nil
	return next.write(w.settings.StateDir, file.Path)
}

// recordEndings starts the record of a file that needs no submitting, such as one that was applied.
func (w *watcher) recordEndings(file *config.File) error {
	if file == nil {
		return nil
	}
	spec := reconciler.SpecDigest(file.Cluster)
	if last := readEndings(w.settings.StateDir, file.Path); last.Spec == spec && maps.Equal(last.Files, file.Endings) {
		return nil
	}
	return endings{Files: file.Endings, Spec: spec}.write(w.settings.StateDir, file.Path)
}

// warnIfNoLog is for a file that was submitted to a log which is not here, as after a move to an outside NATS.
func (w *watcher) warnIfNoLog(path, cluster string) {
	if _, err := w.store.Log(w.ctx, cluster); errors.Is(err, store.ErrNoCluster) {
		w.logger.Warn().Err(err).Str("file", path).
			Msg("the file's cluster is not managed; bring its log here with reckon log import, or run: reckon adopt -f " + path)
	}
}

// checkSoleFile refuses a second file for a cluster, which is most often a copy that has not been given its own name yet.
func (w *watcher) checkSoleFile(path, cluster string, known statedir.Sources) error {
	w.filesMu.Lock()
	defer w.filesMu.Unlock()
	others := []string{w.owners[cluster]}
	for other, source := range known {
		if source.Cluster == cluster {
			others = append(others, other)
		}
	}
	for _, other := range others {
		if w.watchesFolder && other != path && filepath.Dir(other) == w.path && !statedir.IsMissing(other) {
			return fmt.Errorf("%s describes cluster %s already; give this one another name, or remove one of the two", other, cluster)
		}
	}
	w.owners[cluster] = path
	return nil
}

// registerFile is for a file that this state folder has never seen, and reports
// whether its cluster is new. If it is not, the file may be a stale copy, and
// only its later edits count.
func (w *watcher) registerFile(file *config.File) (isNew bool, err error) {
	name, controller := file.Cluster.Name, w.Controller()
	// An empty request returns once the loop has replayed its log.
	if _, err := controller.Handle(w.ctx, name, control.Request{}); err != nil {
		if errors.Is(err, store.ErrNoCluster) {
			return true, nil
		}
		return false, err
	}
	report, err := controller.Report(w.ctx, name)
	if err == nil && !report.Live {
		err = errors.New("the cluster is changing leaders")
	}
	if err != nil || report.Revision == 0 {
		return true, err
	}
	if report.Digest != reconciler.SpecDigest(file.Cluster) {
		w.logger.Warn().Str("file", file.Path).Int("revision", report.Revision).
			Msg("the file differs from the current revision, which came from elsewhere and stays; to use the file: reckon apply -f " + file.Path)
	}
	return false, statedir.RecordFile(w.settings.StateDir, file)
}
