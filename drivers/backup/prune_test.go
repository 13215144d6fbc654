package backup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
)

func prune(t *testing.T, s *Destination, keep int) []string {
	t.Helper()
	removed, err := s.Prune(t.Context(), "log", keep, func() error { return nil })
	must(t, err)
	return removed
}

func TestPruneKeepsTheNewestAndEachLineageAndOtherLogs(t *testing.T) {
	onEachDestination(t, func(t *testing.T, s *Destination) {
		equal(t, prune(t, s, 1), nil)
		otherLog := func(m *Manifest) { m.Log = "other" }
		rebuilt := func(m *Manifest) { m.Lineage = "second" }
		ids := []string{put(t, s, 0, otherLog), put(t, s, 1), put(t, s, 2), put(t, s, 3, rebuilt), put(t, s, 4, rebuilt), put(t, s, 5, rebuilt), put(t, s, 6, otherLog)}
		equal(t, prune(t, s, 2), []string{ids[1], ids[3]})
		equal(t, prune(t, s, 0), []string{ids[4]})
		equal(t, listed(t, s), []string{ids[6], ids[5], ids[2], ids[0]})
		equal(t, len(names(t, s)), 8)
	})
}

func TestPruneRemovesNothingUnconfirmed(t *testing.T) {
	s := inFolder(t, t.TempDir())
	older, newer := put(t, s, 1), put(t, s, 2)
	removed, err := s.Prune(t.Context(), "log", 1, func() error { return os.ErrDeadlineExceeded })
	equal(t, removed, nil)
	equal(t, errors.Is(err, os.ErrDeadlineExceeded), true)
	equal(t, listed(t, s), []string{newer, older})
}

func TestPruneKeepsTheLastBackupAfterTheClockIsSetBack(t *testing.T) {
	s := inFolder(t, t.TempDir())
	future := put(t, s, 1000, func(m *Manifest) { m.ID = ID("prod", m.Taken, 1) })
	middle, last := put(t, s, 2), put(t, s, 3)
	equal(t, prune(t, s, 1), []string{middle})
	equal(t, listed(t, s), []string{future, last})
}

func TestPruneRemovesOnlyOldLeftoversOfItsOwn(t *testing.T) {
	onEachDestination(t, func(t *testing.T, s *Destination) {
		old, newer := ID("prod", noon, 0), manifestOf(9, nil).ID
		unreadable := put(t, s, 1)
		put(t, s, 2)
		for _, name := range []string{
			unreadable + manifestSuffix, newer + archiveSuffix, ID("prod-2", noon, 0) + archiveSuffix, ID("prod-2", noon, 0) + archiveSuffix + ".1.partial",
			"prod-notes.json", "prod-copy" + archiveSuffix, old + archiveSuffix + ".bak", old + ".1.partial",
		} {
			must(t, putBytes(t.Context(), s.to, name, []byte("x")))
		}
		killPut(t, s, newer+archiveSuffix)
		// An archive without its manifest may have been put there by hand.
		must(t, putBytes(t.Context(), s.to, old+archiveSuffix, []byte("x")))
		kept, keptUnfinished := names(t, s), unfinished(t, s)

		killPut(t, s, old+archiveSuffix)
		all := names(t, s)
		equal(t, prune(t, s, 1), nil)
		equal(t, names(t, s), all)
		equal(t, slices.Contains(unfinished(t, s), old+archiveSuffix), true)

		s.now = func() time.Time { return time.Now().Add(leftoverAge + time.Minute) }
		equal(t, prune(t, s, 1), nil)
		equal(t, names(t, s), kept)
		equal(t, unfinished(t, s), keptUnfinished)
	})
}

// killPut leaves what a process does that is killed while it writes.
func killPut(t *testing.T, s *Destination, name string) {
	t.Helper()
	if b, ok := s.to.(*bucket); ok {
		_, err := b.client.NewMultipartUpload(t.Context(), b.name, b.prefix+name, minio.PutObjectOptions{})
		must(t, err)
		return
	}
	must(t, os.WriteFile(filepath.Join(s.String(), name+".123.partial"), nil, 0o600))
}
