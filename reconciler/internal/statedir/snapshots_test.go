package statedir

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
)

func TestSnapshotsThatWereLeftAreEncryptedOrRemovedAtTheStart(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("TMPDIR", t.TempDir())
	ctx, dir := t.Context(), t.TempDir()
	s, err := store.Open(ctx, store.Options{Dir: dir})
	check(err)
	defer s.Close()
	log, err := s.CreateLog(ctx, "prod")
	check(err)
	draft := &fsm.Draft{State: fsm.NewState("prod"), Now: time.Now()}
	draft.Record(&fsm.Created{Format: fsm.Format, Log: "ours"})
	draft.Record(&fsm.RestoreRequested{Restoration: fsm.Restoration{SHA256: "needed"}})
	batch, err := draft.Take()
	check(errors.Join(err, log.Append(ctx, batch)))

	const plain = "a plain secret"
	for _, name := range []string{
		"adopted/prod.db", "adopted/.unfinished-1/snapshot-1", ".reckon-scratch-1/snapshot-1",
		"restoring/prod/needed", "restoring/prod/refused", "restoring/prod/refused.age", "restoring/prod/.needed.age123", "restoring/without-a-log/unknown",
	} {
		path := filepath.Join(dir, name)
		check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(plain), 0o600)))
	}
	check(Snapshots{config.Settings{StateDir: dir}, s}.CleanUp(ctx))

	key, err := s.KeyFile(ctx)
	check(err)
	var kept []string
	check(fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(filepath.Join(dir, name))
		if strings.Contains(string(content), plain) {
			t.Errorf("%s is not encrypted", name)
		}
		if opened, err := age.Decrypt(bytes.NewReader(content), key); err == nil {
			if content, _ := io.ReadAll(opened); string(content) == plain {
				kept = append(kept, name)
			}
		}
		return err
	}))
	if want := []string{"adopted/prod.db.age", "restoring/prod/needed.age", "restoring/without-a-log/unknown.age"}; !slices.Equal(kept, want) {
		t.Errorf("got %v, want %v", kept, want)
	}
}
