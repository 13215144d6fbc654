package backup

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/reckon/reckon/config"
)

// testSnapshot returns a file from a real etcd, in which 101 keys were put and
// one deleted. The one that is "restored" is a member/snap/db from etcdutl with --bump-revision 1000.
func testSnapshot(t testing.TB, name string) []byte {
	t.Helper()
	file, err := os.Open(filepath.Join("testdata", name+".db.gz"))
	must(t, err)
	defer file.Close()
	r, err := gzip.NewReader(file)
	must(t, err)
	content, err := io.ReadAll(r)
	must(t, err)
	return content
}

// bareDatabase has no checksum to give damage away.
func bareDatabase(t testing.TB) []byte {
	t.Helper()
	content := testSnapshot(t, "snapshot-3.6.17")
	return content[:len(content)-32]
}

func saved(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "db")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

func inspectAt(t *testing.T, path string) (Snapshot, error) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	return Inspect(file)
}

func digestOf(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return config.Digest(content)
}

func TestInspectAgreesWithEtcd(t *testing.T) {
	for name, minor := range map[string]int{"snapshot-3.5.36": 5, "snapshot-3.6.17": 6, "snapshot-3.7.4": 7} {
		content := testSnapshot(t, name)
		for _, input := range [][]byte{content, content[:len(content)-32]} {
			path := saved(t, input)
			got, err := inspectAt(t, path)
			must(t, err)
			equal(t, got, Snapshot{
				Revision: 5, Keys: 100, Members: []uint64{0x8e9e05c52164694d}, Version: config.Version{Major: 3, Minor: minor},
				Size: int64(len(content)), SHA256: config.Digest(content),
			})
			equal(t, digestOf(t, path), got.SHA256)
		}
	}
}

func TestRevisionBumpIsNoKey(t *testing.T) {
	got, err := inspectAt(t, saved(t, testSnapshot(t, "restored-3.6.17")))
	must(t, err)
	equal(t, got.Revision, 1005)
	equal(t, got.Keys, 100)
	equal(t, got.Size%512, 32)
}

func scratchOf(t *testing.T, dir string, content []byte) *os.File {
	t.Helper()
	file, err := Scratch(dir)
	must(t, err)
	t.Cleanup(func() { file.Close() })
	_, err = file.Write(content)
	must(t, err)
	return file
}

func TestBumpLeavesWhatEtcdutlLeaves(t *testing.T) {
	marks := func(file *os.File) (marks [3]string) {
		db, err := openDatabase(file, bbolt.Options{ReadOnly: true})
		must(t, err)
		must(t, errors.Join(db.View(func(tx *bbolt.Tx) error {
			at, record := tx.Bucket([]byte("key")).Cursor().Last()
			marks = [3]string{string(at), string(record), string(tx.Bucket([]byte("meta")).Get([]byte("scheduledCompactRev")))}
			return nil
		}), db.Close()))
		return marks
	}
	ours := scratchOf(t, t.TempDir(), testSnapshot(t, "snapshot-3.5.36"))
	got, err := Bump(ours, 1005)
	must(t, err)
	equal(t, marks(ours), marks(scratchOf(t, t.TempDir(), testSnapshot(t, "restored-3.6.17"))))
	equal(t, got.Keys, 100)
	again, err := Inspect(ours)
	must(t, err)
	equal(t, again, got)
}

func TestSnapshotHasANameOnlyOnceItIsEncrypted(t *testing.T) {
	dir, content := t.TempDir(), testSnapshot(t, "snapshot-3.6.17")
	scratch := scratchOf(t, dir, content)
	equal(t, names(t, inFolder(t, dir)), nil)
	must(t, Keep(filepath.Join(dir, "kept"), someKey, scratch))
	equal(t, names(t, inFolder(t, dir)), []string{"kept"})

	kept, err := os.ReadFile(filepath.Join(dir, "kept"))
	must(t, err)
	var opened bytes.Buffer
	m, err := Unpack(bytes.NewReader(kept), io.Discard, &opened, someKey)
	must(t, err)
	equal(t, m.ID, "")
	equal(t, opened.Bytes(), content)
	is(t, unpack(kept[:len(kept)-1]), ErrCutShort)
}

func edited(t *testing.T, content []byte, edit func(*bbolt.Tx) error) string {
	t.Helper()
	path := saved(t, content)
	db, err := bbolt.Open(path, 0, nil)
	must(t, err)
	must(t, errors.Join(db.Update(edit), db.Close()))
	return path
}

func TestCompactionBeyondTheLastKeyCountsAsTheRevision(t *testing.T) {
	for _, name := range []string{"finishedCompactRev", "scheduledCompactRev"} {
		got, err := inspectAt(t, edited(t, bareDatabase(t), func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte("meta")).Put([]byte(name), []byte("\x00\x00\x00\x00\x00\x00\x00\x09_\x00\x00\x00\x00\x00\x00\x00\x00"))
		}))
		must(t, err)
		equal(t, got.Revision, 9)
	}
}

func TestBadSnapshotsAreRefusedAndLeftAsTheyAre(t *testing.T) {
	good, bare := testSnapshot(t, "snapshot-3.6.17"), bareDatabase(t)
	flipped := slices.Clone(good)
	flipped[slices.Index(flipped, 'x')+100] ^= 1
	cyclic := slices.Clone(bare)
	for page := range slices.Chunk(cyclic, 4096) {
		if native.Uint16(page[8:]) == branchPage {
			copy(page[pageHeaderSize+8:], page[:8])
		}
	}
	for name, c := range map[string]struct {
		path string
		want error
	}{
		"empty":            {saved(t, nil), errNotSnapshot},
		"zeros":            {saved(t, make([]byte, 1<<16)), errNotSnapshot},
		"noise":            {saved(t, noise(1<<16+32)), errNotSnapshot},
		"another database": {edited(t, nil, func(*bbolt.Tx) error { return nil }), errNotSnapshot},
		"cut by a byte":    {saved(t, good[:len(good)-1]), errSnapshotCut},
		"cut by a page":    {saved(t, bare[:len(bare)-4096]), errSnapshotCut},
		"cut to a sector":  {saved(t, bare[:512]), errSnapshotCut},
		"flipped bit":      {saved(t, flipped), errSnapshotDamaged},
		"zeroed pages":     {saved(t, slices.Concat(bare[:8192], make([]byte, len(bare)-8192))), errSnapshotDamaged},
		"a cycle of pages": {saved(t, cyclic), errSnapshotDamaged},
	} {
		t.Run(name, func(t *testing.T) {
			before := digestOf(t, c.path)
			_, err := inspectAt(t, c.path)
			is(t, err, c.want)
			equal(t, digestOf(t, c.path), before)
		})
	}
}

// FuzzInspect patches a real database near the start of a page, since noise never gets past the first one.
func FuzzInspect(f *testing.F) {
	bare := bareDatabase(f)
	for page := range uint8(len(bare) / 4096) {
		f.Add(page, uint16(8), []byte{branchPage, 0, 0xff}, uint8(0))
		f.Add(page, uint16(24), []byte{page, 0, 0, 0}, uint8(0))
		f.Add(page, uint16(0), []byte{}, page*8)
	}
	path := filepath.Join(f.TempDir(), "db")
	f.Fuzz(func(t *testing.T, page uint8, offset uint16, patch []byte, sectorsCut uint8) {
		content := slices.Clone(bare)
		copy(content[(int(page)*4096+int(offset%4096))%len(content):], patch)
		must(t, os.WriteFile(path, content[:max(0, len(content)-int(sectorsCut)*512)], 0o600))
		first, err := inspectAt(t, path)
		if err != nil {
			if !errors.Is(err, errNotSnapshot) && !errors.Is(err, errSnapshotCut) && !errors.Is(err, errSnapshotDamaged) {
				t.Fatal(err)
			}
			return
		}
		second, err := inspectAt(t, path)
		must(t, err)
		equal(t, second, first)
	})
}
