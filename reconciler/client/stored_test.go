package client

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/reconciler/live"
)

// twoBackups returns a restore of the latest moment of a quiet chain. Each backup's log is its id.
func twoBackups(t *testing.T) (_ *Restore, _ backupQuery, older, newer backup.Manifest) {
	check := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	c, spec := &Client{Settings: config.Settings{StateDir: t.TempDir()}, Notef: t.Logf}, &config.Cluster{Name: "test"}
	destination, errOpen := live.OpenDestination(spec, c.Settings)
	key, errKey := age.GenerateX25519Identity()
	packed, errRead := os.ReadFile("../../drivers/backup/testdata/snapshot-3.6.17.db.gz")
	unpacked, errUnpack := gzip.NewReader(bytes.NewReader(packed))
	check(errOpen, errKey, errRead, errUnpack)
	snapshot, err := c.copySnapshot("", func(to *os.File) error {
		_, err := to.ReadFrom(unpacked)
		return err
	})
	check(err)
	defer snapshot.close()
	put := func(n int64) backup.Manifest {
		taken := time.Unix(n, 0)
		m := backup.Manifest{
			ID: backup.ID("test", taken, uint64(n)), Log: "log", Chain: "log-1", Taken: taken, Complete: taken,
			Revision: snapshot.Revision, SnapshotSize: snapshot.Bytes, SnapshotSHA256: string(snapshot.SHA256),
		}
		m, err := destination.Put(t.Context(), key, m, strings.NewReader(m.ID), io.NewSectionReader(snapshot.content, 0, snapshot.Bytes))
		check(err)
		return m
	}
	quiet := backup.Segment{Chain: "log-1", After: snapshot.Revision, Last: snapshot.Revision, From: time.Unix(1, 0), Until: time.Unix(30, 0)}
	sealed, err := backup.Seal(backup.Content{Segment: quiet}, key.Recipient())
	check(err, destination.Inventory("log").Store(t.Context(), sealed))
	from := backupQuery{spec: func() (*config.Cluster, error) { return spec, nil }, key: &backup.Key{Identities: []age.Identity{key}}}
	return &Restore{RestoreOptions: RestoreOptions{Source: Latest, At: &DataMoment{}, File: &config.File{Cluster: spec}}, client: c}, from, put(10), put(20)
}

func keepAll([]byte) bool { return true }

func TestMomentIsReplayedFromAnEarlierBackupIfItsOwnIsDamaged(t *testing.T) {
	for _, offset := range []int{0, 500} {
		r, from, older, newer := twoBackups(t)
		path := filepath.Join(r.client.Settings.StateDir, "backups", newer.ID+".tar.gz.age")
		content, err := os.ReadFile(path)
		content[offset] ^= 1
		if err := errors.Join(err, os.WriteFile(path, content, 0o600)); err != nil {
			t.Fatal(err)
		}
		for _, moment := range []backup.Moment{{}, {Time: time.Unix(25, 0)}} {
			opened, err := r.client.openMoment(t.Context(), Latest, moment, from, keepAll)
			if err != nil || opened.id != older.ID {
				t.Fatalf("%v gives %v, and %v", moment, opened, err)
			}
			opened.close()
		}
	}
}

func TestNewStateFolderGetsTheNewestLogForAnEarlierMoment(t *testing.T) {
	r, from, older, newer := twoBackups(t)
	var err error
	if r.snapshot, err = r.client.openMoment(t.Context(), Latest, backup.Moment{Time: time.Unix(15, 0)}, from, keepAll); err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	err = r.takeNewestLog(t.Context(), from)
	if log, _ := io.ReadAll(io.NewSectionReader(r.snapshot.log, 0, 100)); err != nil || r.snapshot.id != older.ID || string(log) != newer.ID {
		t.Fatalf("the data is of %s, and the log of %s, with %v", r.snapshot.id, log, err)
	}
}

func TestCloneWithoutABackupOfItsOwnStopsAtTheFork(t *testing.T) {
	r, from, older, _ := twoBackups(t)
	from.logs, from.forks = []string{"log", "clone"}, backup.Forks{"log": time.Unix(15, 0)}
	if _, err := r.client.openMoment(t.Context(), Latest, backup.Moment{Time: time.Unix(25, 0)}, from, keepAll); !errors.Is(err, backup.ErrNotCovered) {
		t.Errorf("a later moment gives %v", err)
	}
	opened, err := r.client.openSnapshot(t.Context(), Latest, from)
	defer opened.close()
	if err != nil || opened.id != older.ID {
		t.Errorf("the latest is %v, with %v", opened, err)
	}
}
