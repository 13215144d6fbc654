package live

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"filippo.io/age"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler"
)

func TestHoleInTheChainEndsItWithinMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, began := t.TempDir(), time.Now()
		w := &World{settings: config.Settings{StateDir: dir, KeyFile: filepath.Join(dir, "key")}}
		order := reconciler.RecordingOrder{LastBackup: backup.ID("test", began, 1)}
		order.Spec, order.Claim.Log, order.Chain = &config.Cluster{Name: "test", Etcd: config.Etcd{Backup: &config.Backup{}}}, "log", "log-1"
		key, errKey := age.GenerateX25519Identity()
		to, errOpen := OpenDestination(order.Spec, w.settings)
		m := backup.Manifest{ID: order.LastBackup, Log: "log", Chain: "log-1", Taken: began, Complete: began, Revision: 1, SnapshotSHA256: config.Digest(nil)}
		_, errPut := to.Put(t.Context(), key, m, strings.NewReader(""), strings.NewReader(""))
		err := errors.Join(errKey, errOpen, errPut, os.WriteFile(w.settings.KeyFile, []byte(key.String()), 0o600))
		for n := range int64(3) {
			segment := backup.Segment{Chain: "log-1", Number: n, After: n + 1, Last: n + 2, From: began, Until: began.Add(time.Second)}
			sealed, errSeal := backup.Seal(backup.Content{Segment: segment}, key.Recipient())
			err = errors.Join(err, errSeal, to.Inventory("log").Store(t.Context(), sealed))
		}
		paths, _ := filepath.Glob(filepath.Join(dir, "backups/test.changes/*"))
		if err != nil || len(paths) != 3 {
			t.Fatalf("the segments are %v, with %v", paths, err)
		}

		ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
		defer stop()
		time.AfterFunc(time.Second/2, func() { _ = os.Remove(paths[1]) })
		var offered int64
		w.Record(ctx, func() reconciler.RecordingOrder { return order }, func(news reconciler.RecordingNews) {
			if news.Status != nil {
				offered = news.Status.Spans[0].LastRevision
			} else if news.Type == events.BackupChainBroke {
				stop()
			}
		})
		if !errors.Is(ctx.Err(), context.Canceled) || offered != 2 {
			t.Errorf("it ended with %v, and offers up to revision %d", ctx.Err(), offered)
		}
	})
}

func TestNoSpanIsShownThatWouldRunBackwardsInWholeSeconds(t *testing.T) {
	from := time.UnixMilli(53_400)
	for length, want := range map[time.Duration]int{0: 0, 500 * time.Millisecond: 0, time.Second: 1} {
		if got := spansToShow([]backup.Span{{From: from, Until: from.Add(length)}}); len(got) != want {
			t.Errorf("a span of %s is shown as %v", length, got)
		}
	}
}
