package backup

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"

	"github.com/reckon/reckon/config"
)

const someLog = `{"type":"reckon.cluster.converged"}` + "\n"

var (
	someKey, _ = age.GenerateX25519Identity()
	noon       = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

// noise does not compress.
func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

// manifestOf is that of prod's backup n, which is taken n hours after noon.
func manifestOf(n int, snapshot []byte) Manifest {
	taken := noon.Add(time.Duration(n) * time.Hour)
	return Manifest{
		ID: ID("prod", taken, uint64(n)), Log: "log", Lineage: "first", Taken: taken, Member: "cp1",
		EtcdVersion: config.Version{Major: 3, Minor: 6, Patch: 17}, Revision: 42,
		SnapshotSize: int64(len(snapshot)), SnapshotSHA256: config.Digest(snapshot),
	}
}

func tryPut(ctx context.Context, s *Destination, n int, snapshot []byte) error {
	_, err := s.Put(ctx, someKey, manifestOf(n, snapshot), strings.NewReader(someLog), bytes.NewReader(snapshot))
	return err
}

// put stores backup n, and returns its id.
func put(t *testing.T, s *Destination, n int, edits ...func(*Manifest)) string {
	t.Helper()
	m := manifestOf(n, []byte("data"))
	for _, edit := range edits {
		edit(&m)
	}
	_, err := s.Put(t.Context(), someKey, m, strings.NewReader(someLog), strings.NewReader("data"))
	must(t, err)
	return m.ID
}

func listed(t *testing.T, s *Destination) (ids []string) {
	t.Helper()
	backups, err := s.List(t.Context())
	must(t, err)
	for _, m := range backups {
		ids = append(ids, m.ID)
	}
	return ids
}

func names(t *testing.T, s *Destination) (names []string) {
	t.Helper()
	objects, err := s.to.list(t.Context(), "")
	must(t, err)
	for _, o := range objects {
		names = append(names, o.name)
	}
	return names
}

func inFolder(t *testing.T, dir string) *Destination {
	t.Helper()
	s, err := Open(&config.Cluster{Name: "prod"}, dir)
	must(t, err)
	return s
}

func onEachDestination(t *testing.T, test func(*testing.T, *Destination)) {
	t.Run("folder", func(t *testing.T) { test(t, inFolder(t, filepath.Join(t.TempDir(), "new", "backups"))) })
	t.Run("bucket", func(t *testing.T) { test(t, inBucket(t, fakeS3(t))) })
}

func TestBackupComesBackAsItWasPut(t *testing.T) {
	onEachDestination(t, func(t *testing.T, s *Destination) {
		equal(t, listed(t, s), nil)
		must(t, s.Check(t.Context()))
		equal(t, names(t, s), nil)

		snapshot := noise(3 * testPartSize)
		m, err := s.Put(t.Context(), someKey, manifestOf(1, snapshot), strings.NewReader(someLog), bytes.NewReader(snapshot))
		must(t, err)
		equal(t, names(t, s), []string{"prod-20260102T130000Z-1.json", "prod-20260102T130000Z-1.tar.gz.age"})
		backups, err := s.List(t.Context())
		must(t, err)
		equal(t, backups, []Manifest{m})

		archive, err := s.Get(t.Context(), m.ID)
		must(t, err)
		defer archive.Close()
		var gotLog, gotSnapshot bytes.Buffer
		inner, err := Unpack(archive, &gotLog, &gotSnapshot, someKey)
		must(t, err)
		m.Size = 0
		equal(t, inner, m)
		equal(t, gotLog.String(), someLog)
		equal(t, config.Digest(gotSnapshot.Bytes()), m.SnapshotSHA256)
	})
}

func TestGetFindsOnlyThisClustersBackups(t *testing.T) {
	onEachDestination(t, func(t *testing.T, s *Destination) {
		other := put(t, &Destination{cluster: "prod-2", to: s.to}, 1, func(m *Manifest) { m.ID = ID("prod-2", noon, 1) })
		for _, id := range []string{other, ID("prod", noon, 1), "../backups/" + put(t, s, 2), ""} {
			_, err := s.Get(t.Context(), id)
			is(t, err, ErrNotFound)
		}
	})
}

func TestFailedPutLeavesNothingAndHarmsNothing(t *testing.T) {
	onEachDestination(t, func(t *testing.T, s *Destination) {
		first := put(t, s, 1)
		before := names(t, s)
		snapshot := noise(3 * testPartSize)
		most := func() io.Reader { return bytes.NewReader(snapshot[1:]) }
		for want, stream := range map[string]io.Reader{
			"snapshot.db ended after":    most(),
			"snapshot.db goes on after":  io.MultiReader(most(), strings.NewReader("xx")),
			"snapshot.db changed":        io.MultiReader(most(), strings.NewReader("x")),
			"read snapshot.db: unexpect": io.MultiReader(most(), iotest.ErrReader(io.ErrUnexpectedEOF)),
			"read snapshot.db: exit 1":   io.MultiReader(bytes.NewReader(snapshot), iotest.ErrReader(errors.New("exit 1"))),
		} {
			_, err := s.Put(t.Context(), someKey, manifestOf(2, snapshot), strings.NewReader(someLog), stream)
			failsWith(t, err, want)
		}

		ctx, cancel := context.WithCancel(t.Context())
		_, err := s.Put(ctx, someKey, manifestOf(2, snapshot), strings.NewReader(someLog),
			io.MultiReader(bytes.NewReader(snapshot[:2*testPartSize]), calling(cancel), bytes.NewReader(snapshot[2*testPartSize:])))
		is(t, err, context.Canceled)
		is(t, tryPut(t.Context(), s, 1, snapshot), ErrExists)

		equal(t, names(t, s), before)
		equal(t, listed(t, s), []string{first})
		equal(t, unfinished(t, s), nil)
	})
}

// calling is an empty reader that calls a function.
type calling func()

func (c calling) Read([]byte) (int, error) {
	c()
	return 0, io.EOF
}

// unfinished returns the names of puts that have not ended.
func unfinished(t *testing.T, s *Destination) (names []string) {
	t.Helper()
	must(t, s.to.sweep(t.Context(), "", func(o object) bool {
		names = append(names, o.name)
		return false
	}))
	return names
}

// rotting is a folder that damages each archive as it is stored.
type rotting struct{ folder }

func (r rotting) put(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := r.folder.put(ctx, name, write); err != nil {
		return err
	}
	content, err := os.ReadFile(r.path(name))
	content[len(content)-1] ^= 1
	return errors.Join(err, os.WriteFile(r.path(name), content, 0o600))
}

func TestBackupThatDoesNotReadBackDoesNotCount(t *testing.T) {
	s := &Destination{cluster: "prod", to: rotting{folder(t.TempDir())}}
	failsWith(t, tryPut(t.Context(), s, 1, noise(100)), "did not give back the backup")
	equal(t, names(t, s), nil)
}

func TestUnusableBackupsHideNoOthers(t *testing.T) {
	onEachDestination(t, func(t *testing.T, s *Destination) {
		var ids []string
		for n := range 7 {
			ids = append(ids, put(t, s, n))
		}
		must(t, putBytes(t.Context(), s.to, ids[1]+manifestSuffix, []byte("{")))
		must(t, putBytes(t.Context(), s.to, ids[2]+manifestSuffix, []byte(`{"format": 2, "id": []}`)))
		must(t, putBytes(t.Context(), s.to, ids[3]+manifestSuffix, []byte(`{"format": 1, "id": "other"}`)))
		must(t, putBytes(t.Context(), s.to, ids[4]+archiveSuffix, []byte("cut")))
		must(t, s.to.remove(t.Context(), ids[5]+archiveSuffix))
		equal(t, listed(t, s), []string{ids[6], ids[0]})

		contents, err := s.Survey(t.Context())
		must(t, err)
		for i, want := range []string{"is damaged", "upgrade reckon", `that of "other"`, "has 3 bytes", "is missing"} {
			failsWith(t, contents.Unusable[ids[i+1]], want)
		}
	})
}

func TestBackupsOfOneMomentAreOrderedBySequence(t *testing.T) {
	s := inFolder(t, t.TempDir())
	atNoon := func(n int) string {
		return put(t, s, 0, func(m *Manifest) { m.ID = ID("prod", noon.In(time.FixedZone("", 3600)), uint64(n)) })
	}
	atNoon(9)
	atNoon(10)
	equal(t, listed(t, s), []string{"prod-20260102T120000Z-10", "prod-20260102T120000Z-9"})
}
