package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/reckon/reckon/config"
)

var chainBegan = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func second(n int64) time.Time { return chainBegan.Add(time.Duration(n) * time.Second) }

// history is a cluster in which revision n is written in second n, and puts the key n%3.
type history struct {
	*Inventory
	t      *testing.T
	key    *age.X25519Identity
	dir    string
	log    string
	forks  Forks
	chain  Chain
	number int64
	// value is what is written.
	value string
}

func newHistory(t *testing.T) *history {
	h := &history{t: t, dir: t.TempDir(), log: "log", chain: NewChain("log", 1), value: "v"}
	destination, errOpen := Open(&config.Cluster{Name: "test"}, h.dir)
	key, errKey := age.GenerateX25519Identity()
	must(t, errors.Join(errOpen, errKey))
	h.Inventory, h.key = destination.Inventory("log"), key
	return h
}

func (h *history) write(revision int64) *mvccpb.KeyValue {
	create := 2 + (revision-2)%3
	return &mvccpb.KeyValue{Key: fmt.Append(nil, revision%3), Value: fmt.Append(nil, h.value, revision), CreateRevision: create, ModRevision: revision, Version: 1 + (revision-create)/3}
}

func (h *history) scratch() *os.File {
	file, err := Scratch(h.t.TempDir())
	must(h.t, err)
	h.t.Cleanup(func() { _ = file.Close() })
	return file
}

func (h *history) backUp(revision int64, early bool) Manifest {
	file := h.scratch()
	db, err := openDatabase(file, bbolt.Options{NoSync: true})
	must(h.t, err)
	must(h.t, errors.Join(db.Update(func(tx *bbolt.Tx) error {
		keys, _ := tx.CreateBucket(keyBucket)
		for n := int64(2); n <= revision; n++ {
			record, _ := proto.Marshal(h.write(n))
			must(h.t, keys.Put(position{main: n}.encode(false), record))
		}
		_, err := tx.CreateBucket(metaBucket)
		return err
	}), db.Close()))
	found, err := Inspect(file)
	must(h.t, err)
	h.number++
	m := Manifest{
		ID: ID("test", second(revision), uint64(h.number)), Log: h.log, Forks: h.forks, Taken: second(revision), Complete: second(revision), Revision: revision,
		Chain: h.chain, Early: early, SnapshotSize: found.Size, SnapshotSHA256: found.SHA256,
	}
	m, err = h.Put(h.t.Context(), h.key, m, bytes.NewReader(nil), io.NewSectionReader(file, 0, found.Size))
	must(h.t, errors.Join(err, h.Refresh(h.t.Context())))
	return m
}

// record stores a segment from each revision to the next, and returns their files.
func (h *history) record(revisions ...int64) (paths []string) {
	for i, last := range revisions[1:] {
		h.number++
		c := Content{Segment: Segment{h.chain, h.number, revisions[i], last, second(revisions[i]), second(last), 0}, Closed: second(last)}
		for n := c.After + 1; n <= last; n++ {
			c.Changes = c.Changes.Append(Change{KeyValue: h.write(n), Arrived: second(n)})
			c.Checkpoints = append(c.Checkpoints, Checkpoint{n, second(n), second(n)})
		}
		sealed, err := Seal(c, h.key.Recipient())
		must(h.t, errors.Join(err, h.Store(h.t.Context(), sealed)))
		paths = append(paths, filepath.Join(h.dir, "test.changes", sealed.name()))
	}
	return paths
}

func (h *history) list() *Catalog {
	catalog, err := h.Catalog(h.t.Context())
	must(h.t, err)
	return catalog
}

func (h *history) hasSpans(want string) {
	h.t.Helper()
	var got []string
	for _, s := range h.list().Spans() {
		got = append(got, fmt.Sprintf("%d-%d", s.FirstRevision, s.LastRevision))
	}
	if strings.Join(got, " ") != want {
		h.t.Fatalf("the spans are %v, want %s", got, want)
	}
}

// restore returns the values in the snapshot of a moment.
func (h *history) restore(moment Moment) (string, error) {
	ctx := h.t.Context()
	point, err := h.Find(ctx, h.list(), moment, h.key)
	if err != nil {
		return "", err
	}
	base, written := h.scratch(), h.scratch()
	must(h.t, h.unpackSnapshot(ctx, point.Base.ID, base, h.key))
	data, err := ReadKeyspace(ctx, base, point.Base.Revision)
	if must(h.t, err); err == nil {
		err = h.Replay(ctx, data, point, h.key)
	}
	if err != nil {
		return "", err
	}
	must(h.t, data.WriteSnapshot(written, func([]byte) bool { return true }))
	found, errInspect := Inspect(written)
	data, err = ReadKeyspace(ctx, written, found.Revision)
	must(h.t, errors.Join(errInspect, err))
	values := []string{fmt.Sprint(found.Revision, ":")}
	err = data.Each(func(kv *mvccpb.KeyValue) error {
		values = append(values, string(kv.Value))
		return nil
	})
	return strings.Join(values, " "), err
}

func (h *history) restores(moment Moment, want string) {
	h.t.Helper()
	if got, err := h.restore(moment); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
		h.t.Fatalf("%+v gives %q and %v, want %q", moment, got, err, want)
	}
}

// proveNext returns io.EOF if no proof is due.
func (h *history) proveNext() error {
	tried, err := h.Prove(h.t.Context(), h.t.TempDir(), h.key)
	if !tried {
		return io.EOF
	}
	return err
}

func TestMomentHasNoLaterWrite(t *testing.T) {
	h := newHistory(t)
	h.backUp(5, false)
	h.record(3, 10, 20)
	// A former leader's last segment comes in late.
	h.record(10, 15)
	h.record(20, 30)
	h.hasSpans("5-30")
	h.restores(Moment{Time: second(5)}, "5: v3 v4 v5")
	h.restores(Moment{Time: second(12).Add(-time.Millisecond)}, "11: v9 v10 v11")
	h.restores(Moment{Time: second(21)}, "21: v19 v20 v21")
	h.restores(Moment{Revision: 20}, "20: v18 v19 v20")
	h.restores(Moment{}, "30: v28 v29 v30")
	for _, moment := range []Moment{{Time: second(4)}, {Time: second(31)}, {Revision: 4}, {Revision: 31}} {
		h.restores(moment, ErrNotCovered.Error())
	}
}

func TestFlawedSegmentIsNeverPassedOver(t *testing.T) {
	for want, damage := range map[string]func(path string) error{
		"no backup reaches": func(path string) error { return os.Remove(path) },
		"reaches that":      func(path string) error { return os.Truncate(path, 100) },
		"it is damaged": func(path string) error {
			content, err := os.ReadFile(path)
			content[len(content)-1] ^= 1
			return errors.Join(err, os.WriteFile(path, content, 0o600))
		},
	} {
		h := newHistory(t)
		h.backUp(5, false)
		paths := h.record(5, 10, 20, 30)
		must(t, damage(paths[1]))
		h.restores(Moment{Revision: 10}, "10: v8 v9 v10")
		for _, moment := range []Moment{{}, {Revision: 15}, {Time: second(25)}} {
			h.restores(moment, want)
		}
	}
}

func TestSegmentCannotStandInForAnother(t *testing.T) {
	h := newHistory(t)
	h.backUp(5, false)
	path := h.record(5, 10)[0]
	must(t, os.Rename(path, strings.Replace(path, "_5-10_", "_5-11_", 1)))
	h.restores(Moment{}, "another segment than its name says")
}

func TestProofWithdrawsWhatDoesNotGiveTheNextBackup(t *testing.T) {
	h := newHistory(t)
	prove := h.proveNext
	h.backUp(5, false)
	h.backUp(15, false)
	h.record(5, 10)
	if err := prove(); !errors.Is(err, io.EOF) {
		t.Fatalf("before the last segment, the proof gives %v", err)
	}
	h.record(10, 20)
	if first, again := prove(), prove(); first != nil || !errors.Is(again, io.EOF) {
		t.Fatalf("the proof gives %v, and then %v", first, again)
	}
	h.backUp(25, false)
	h.value = "other"
	h.record(20, 30)
	if err := prove(); !errors.As(err, new(*ProofError)) || !strings.Contains(err.Error(), "in 3 of the keys") || !errors.Is(prove(), io.EOF) {
		t.Fatalf("the proof gives %v", err)
	}
	h.hasSpans("5-10 15-15 25-25")
	h.restores(Moment{Revision: 22}, ErrNotCovered.Error())
	h.restores(Moment{Revision: 27}, ErrNotCovered.Error())
}

func TestRevisionThatTheClusterHadTwiceIsNotGuessedAt(t *testing.T) {
	h := newHistory(t)
	h.backUp(5, false)
	h.record(5, 20)
	chainBegan = chainBegan.Add(time.Hour)
	defer func() { chainBegan = chainBegan.Add(-time.Hour) }()
	h.chain, h.value = NewChain("log", 9), "other"
	h.backUp(10, true)
	h.record(10, 30)
	h.restores(Moment{Revision: 8}, "8: v6 v7 v8")
	h.restores(Moment{Revision: 15}, "has gone back")
	h.restores(Moment{Revision: 25}, "25: other23 other24 other25")
}

func TestPruningCountsEarlyBackupsApartAndTakesTheirSegments(t *testing.T) {
	h := newHistory(t)
	for i, early := range []bool{false, true, false, true, true, true, false} {
		h.backUp(int64(10*i+5), early)
		h.record(int64(10*i+5), int64(10*i+10), int64(10*i+15))
	}
	h.chain = NewChain("log", 8)
	orphan := h.record(2, 3)[0]
	h.chain = NewChain("rehearsal", 1)
	others := h.record(2, 3)[0]
	_, err := h.Prune(t.Context(), "log", 2, func() error { return nil })
	must(t, err)
	var left []int64
	for _, m := range h.list().Backups {
		left = append(left, m.Revision)
	}
	_, errOrphan := os.Stat(orphan)
	_, errOthers := os.Stat(others)
	if !slices.Equal(left, []int64{65, 55, 45, 25}) || errOrphan == nil || errOthers != nil || len(h.list().chains[NewChain("log", 1)]) != 11 {
		t.Fatalf("the backups at %v are left, with %v", left, h.list().chains)
	}
	h.hasSpans("25-75")
}

func TestQuietClusterKeepsOneSegment(t *testing.T) {
	h := newHistory(t)
	h.backUp(5, false)
	for n := range int64(3) {
		sealed, err := Seal(Content{Segment: Segment{h.chain, n, 5, 5, second(5), second(10 * (n + 1)), 0}}, h.key.Recipient())
		must(t, errors.Join(err, h.Store(t.Context(), sealed)))
	}
	if segments := h.list().chains[h.chain]; len(segments) != 1 {
		t.Fatalf("the segments are %v", segments)
	}
	h.restores(Moment{Time: second(29)}, "5: v3 v4 v5")
}
