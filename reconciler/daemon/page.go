package daemon

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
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
	history, err := ReadHistory(ctx, stored)
	if err != nil || revision < 1 || revision > history.Revisions() {
		return nil, false, err
	}
	changes, err := history.SettingsDiff(ctx, revision)
	return changes, true, err
}

// ReadHistory is [audit.Read] on a log in a store. A checkpoint keeps the few events that it needs.
func ReadHistory(ctx context.Context, log *store.Log) (*audit.History, error) {
	return audit.Read(ctx, auditedLog{log, &reconciler.SpecReader{Log: log}})
}

// auditedLog implements [audit.Log].
type auditedLog struct {
	log   *store.Log
	specs *reconciler.SpecReader
}

func (l auditedLog) Replay(ctx context.Context, handle func(events.Event) error) error {
	needed, err := store.Summarize(ctx, l.log, "history", func(needed *[]events.Event, event events.Event) {
		if audit.Needs(event.Type) {
			*needed = append(*needed, event)
		}
	})
	for i := 0; i < len(needed) && err == nil; i++ {
		err = handle(needed[i])
	}
	return err
}

func (l auditedLog) Spec(ctx context.Context, digest string) ([]byte, error) {
	spec, err := l.specs.Read(ctx, fsm.Digest(digest))
	if err != nil {
		return nil, err
	}
	return json.Marshal(spec)
}
