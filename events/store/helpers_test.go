package store

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon/reckon/events"
)

const anyPort = "127.0.0.1:0"

// patience only keeps a broken test from hanging.
const patience = time.Minute

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func wantMessage(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

func wantDamage(t *testing.T, err error) {
	t.Helper()
	if _, ok := errors.AsType[*DamageError](err); !ok {
		t.Fatalf("got %v, want a DamageError", err)
	}
}

func open(t *testing.T, options Options) *Store {
	t.Helper()
	s, err := Open(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func attach(t *testing.T, to *Store) *Store {
	t.Helper()
	s, err := Attach(t.Context(), Options{Dir: string(to.folder)})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func openDaemon(t *testing.T) *Store {
	t.Helper()
	return open(t, Options{Dir: t.TempDir(), Listen: anyPort, Role: RoleDaemon})
}

// prod opens or creates the cluster that most tests use.
func prod(t *testing.T, s *Store) *Log {
	t.Helper()
	log, err := s.CreateLog(t.Context(), "prod")
	must(t, err)
	return log
}

// span returns the events of prod from first to last, always the same ones.
func span(first, last int) []events.Event {
	var batch []events.Event
	for n := first; n <= last; n++ {
		batch = append(batch, events.Event{
			SpecVersion:     "1.0",
			ID:              fmt.Sprintf("event-%d", n),
			Source:          events.Source("prod"),
			Type:            events.HostObserved,
			Subject:         fmt.Sprintf("cp%d.example", n%3),
			Time:            time.Unix(int64(n), 0).UTC(),
			DataContentType: "application/json",
			Sequence:        events.Sequence(n),
			Data:            fmt.Appendf(nil, `{"n":%d}`, n),
		})
	}
	return batch
}

func replayed(t *testing.T, log *Log) ([]events.Event, error) {
	var all []events.Event
	err := log.Replay(t.Context(), func(event events.Event) error {
		all = append(all, event)
		return nil
	})
	return all, err
}

func wantEvents(t *testing.T, log *Log, last int) {
	t.Helper()
	got, err := replayed(t, log)
	must(t, err)
	if diff := cmp.Diff(span(1, last), got); diff != "" {
		t.Fatalf("the log differs:\n%s", diff)
	}
}

const (
	sampleEvents = 20
	sampleKey    = "etcd-ca-17"
	sampleSecret = "the key of the CA"
	sampleBlob   = "the first revision"
)

var (
	sampleSummary = Summary{Events: sampleEvents, Blobs: 1, Keys: 1}
	sampleKinds   = []kind{eventsKind, blobsKind, keysKind}
)

// fillSample stores a key, a blob, a batch and a lone event.
func fillSample(t *testing.T, log *Log) {
	t.Helper()
	must(t, log.PutKey(t.Context(), sampleKey, []byte(sampleSecret)))
	_, err := log.PutBlob(t.Context(), []byte(sampleBlob))
	must(t, err)
	must(t, log.Append(t.Context(), span(1, sampleEvents-1)))
	must(t, log.Append(t.Context(), span(sampleEvents, sampleEvents)))
}

func wantSample(t *testing.T, log *Log) {
	t.Helper()
	wantEvents(t, log, sampleEvents)
	if got, err := log.Key(t.Context(), sampleKey); err != nil || string(got) != sampleSecret {
		t.Fatalf("the key is %q, %v", got, err)
	}
	if got, err := log.Blob(t.Context(), digestOf([]byte(sampleBlob))); err != nil || string(got) != sampleBlob {
		t.Fatalf("the blob is %q, %v", got, err)
	}
	if got, err := log.Verify(t.Context()); err != nil || got != sampleSummary {
		t.Fatalf("Verify gives %+v, %v", got, err)
	}
}

// sampleFolder returns a closed store that holds the sample.
func sampleFolder(t *testing.T) folder {
	t.Helper()
	s := open(t, Options{Dir: t.TempDir()})
	fillSample(t, prod(t, s))
	must(t, s.Close())
	return s.folder
}

func copyOf(t *testing.T, original folder) folder {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(string(original))))
	return folder(dir)
}

// filesIn returns the content of each file under dir.
func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(content)
		return err
	}))
	return files
}

func wantFiles(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	if !maps.Equal(filesIn(t, dir), want) {
		t.Fatalf("the files in %s have changed", dir)
	}
}
