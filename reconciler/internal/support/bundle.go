// Package support makes the archive of reckon support-bundle.
//
// Secrets are kept out in three ways. What users write freely, and what tasks print, is never put in. A line or a
// string is left out whole if it holds a known secret, or looks as if it held one. And if a secret cannot be read, so
// that nobody can look for it, all free text is left out.
package support

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/status"
	"github.com/reckon/reckon/reconciler/web"
)

const (
	mostEvents     = 5000
	mostEventBytes = 8 << 20
)

// Bundle is an archive in the making. Its files hold only what has passed its filter.
type Bundle struct {
	State  *fsm.State
	since  time.Time
	filter *filter
	files  map[string][]byte
}

// Begin takes all that a bundle needs from the log, which may be closed afterwards.
func Begin(ctx context.Context, log *store.Log, report status.Report, settings config.Settings, since time.Time) (*Bundle, error) {
	state, err := reconciler.Replay(ctx, log.Cluster(), log)
	if err != nil {
		return nil, err
	}
	b := &Bundle{State: state, since: since, filter: newFilter(), files: map[string][]byte{}}
	var recent []events.Event
	secrets, size := &gatherer{filter: b.filter, since: since}, 0
	err = log.Replay(ctx, func(event events.Event) error {
		secrets.note(event)
		if !event.Time.Before(since) {
			recent, size = append(recent, event), size+len(event.Data)
		}
		for len(recent) > mostEvents || size > mostEventBytes {
			recent, size = recent[1:], size-len(recent[0].Data)
		}
		return nil
	})
	if err == nil {
		err = secrets.finish(ctx, log, state, settings)
	}
	if err != nil {
		return nil, err
	}

	b.addJSON("status.json", b.filter.record(plain(report), "", false))
	if spec := state.Spec(); spec != nil {
		b.addJSON("revision.json", b.filter.revision(spec))
	}
	var lines []byte
	for _, event := range recent {
		quotes := event.Type == events.RevisionRejected || strings.Contains(string(event.Type), "addon")
		line, _ := json.Marshal(b.filter.record(plain(web.HideOutput(event)), "", quotes)) // it came from JSON
		lines = append(append(lines, line...), '\n')
	}
	b.files["events.jsonl"] = lines
	return b, nil
}

// Unreadable names the secrets that could not be read.
func (b *Bundle) Unreadable() []string { return slices.Sorted(maps.Keys(b.filter.unreadable)) }

func (b *Bundle) addJSON(name string, content value) {
	text, _ := json.MarshalIndent(content, "", "  ") // it came from JSON
	b.files[name] = append(text, '\n')
}

// Write writes the bundle as a compressed tar archive.
func (b *Bundle) Write(to io.Writer, build string) error {
	now := time.Now().UTC().Truncate(time.Second)
	about := fmt.Sprintf("%s\nCluster %s at %s, with events and logs since %s.\n", build, b.State.Cluster, now.Format(time.RFC3339), b.since.UTC().Format(time.RFC3339))
	if names := b.Unreadable(); len(names) > 0 {
		about += "Free text is left out, since these secrets could not be read: " + strings.Join(names, ", ") + "\n"
	}
	b.files["about.txt"] = []byte(about)

	compressed := gzip.NewWriter(to)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(b.files)) {
		header := &tar.Header{Name: "reckon-support-" + b.State.Cluster + "/" + name, Mode: 0o600, Size: int64(len(b.files[name])), ModTime: now}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(b.files[name]); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}
