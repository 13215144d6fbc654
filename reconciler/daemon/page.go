package daemon

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/web"
)

func (s webSource) LookInterval() time.Duration { return s.settings.LookInterval }

func (s webSource) UnusedFiles() (files []web.UnusedFile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(s.unusedFiles)) {
		files = append(files, web.UnusedFile{Path: path, Problem: s.unusedFiles[path].Error()})
	}
	return files
}

// noteUnused records why a file has not become a revision or, with nil, that there is no such reason.
func (m *Manager) noteUnused(path string, problem error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unusedFiles[path] = problem; problem == nil {
		delete(m.unusedFiles, path)
	}
}

func (s webSource) Changes(ctx context.Context, cluster string, revision int) ([]audit.Change, bool, error) {
	stored, err := s.store.Log(ctx, cluster)
	if err != nil {
		return nil, false, err
	}
	history, err := audit.Read(ctx, logWithSpecs{stored, &reconciler.SpecReader{Log: stored}})
	if err != nil || revision < 1 || revision > history.Revisions() {
		return nil, false, err
	}
	changes, err := history.SettingsDiff(ctx, revision)
	return changes, true, err
}

// logWithSpecs implements [audit.Log].
type logWithSpecs struct {
	*store.Log
	specs *reconciler.SpecReader
}

func (l logWithSpecs) Spec(ctx context.Context, digest string) ([]byte, error) {
	spec, err := l.specs.Read(ctx, fsm.Digest(digest))
	if err != nil {
		return nil, err
	}
	return json.Marshal(spec)
}
