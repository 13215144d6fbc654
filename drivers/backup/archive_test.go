package backup

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"filippo.io/age"

	"github.com/reckon/reckon/config"
)

func packed(t *testing.T, format int, snapshot []byte) []byte {
	t.Helper()
	m := manifestOf(1, snapshot)
	m.Format, m.LogSize, m.LogSHA256 = format, int64(len(someLog)), config.Digest([]byte(someLog))
	var archive bytes.Buffer
	must(t, pack(&archive, []age.Recipient{someKey.Recipient()}, m, strings.NewReader(someLog), bytes.NewReader(snapshot)))
	return archive.Bytes()
}

func encrypted(t *testing.T, plain []byte) []byte {
	t.Helper()
	r, err := age.EncryptReader(bytes.NewReader(plain), someKey.Recipient())
	must(t, err)
	archive, err := io.ReadAll(r)
	must(t, err)
	return archive
}

func decrypted(t *testing.T, archive []byte) []byte {
	t.Helper()
	r, err := age.Decrypt(bytes.NewReader(archive), someKey)
	must(t, err)
	plain, err := io.ReadAll(r)
	must(t, err)
	return plain
}

func unpack(archive []byte) error {
	_, err := Unpack(bytes.NewReader(archive), io.Discard, io.Discard, someKey)
	return err
}

func TestArchiveOpensWithAgeAndTar(t *testing.T) {
	archive := packed(t, format, []byte("data"))
	equal(t, IsArchive(archive[:32]), true)
	equal(t, IsArchive(testSnapshot(t, "snapshot-3.6.17")), false)
	tar := exec.CommandContext(t.Context(), "tar", "xzf", "-")
	tar.Dir, tar.Stdin = t.TempDir(), bytes.NewReader(decrypted(t, archive))
	must(t, tar.Run())
	for name, want := range map[string]string{"manifest.json": `"format": 1`, "log.jsonl": someLog, "snapshot.db": "data"} {
		content, err := os.ReadFile(filepath.Join(tar.Dir, name))
		must(t, err)
		if !strings.Contains(string(content), want) {
			t.Errorf("%s holds %q, want %q in it", name, content, want)
		}
	}
}

func TestUnpackSaysWhatIsWrong(t *testing.T) {
	good := packed(t, format, noise(200<<10))
	flipped := slices.Clone(good)
	flipped[70<<10] ^= 1
	plain := decrypted(t, good)
	plain[len(plain)/2] ^= 1
	for name, c := range map[string]struct {
		archive []byte
		want    error
	}{
		"whole":                  {good, nil},
		"a snapshot":             {testSnapshot(t, "snapshot-3.6.17"), ErrNotBackup},
		"another encrypted file": {encrypted(t, []byte("hello")), ErrNotBackup},
		"a flipped bit":          {flipped, ErrDamaged},
		"flipped before sealing": {encrypted(t, plain), ErrDamaged},
		"a byte too many":        {append(slices.Clone(good), 0), ErrCutShort},
		"a later format":         {packed(t, format+1, nil), ErrNewerFormat},
	} {
		t.Run(name, func(t *testing.T) { is(t, unpack(c.archive), c.want) })
	}
	other, err := age.GenerateX25519Identity()
	must(t, err)
	_, err = Unpack(bytes.NewReader(good), io.Discard, io.Discard, other)
	is(t, err, ErrWrongKey)
}

func TestArchiveCutAnywhereIsCutShort(t *testing.T) {
	good := packed(t, format, noise(100<<10))
	const headerSize, chunkSize = 184, 64<<10 + 16
	cuts := []int{headerSize + chunkSize - 1, headerSize + chunkSize, headerSize + chunkSize + 1, len(good) - 1}
	for size := range headerSize + 20 {
		cuts = append(cuts, size)
	}
	for _, size := range cuts {
		if err := unpack(good[:size]); !errors.Is(err, ErrCutShort) {
			t.Errorf("cut at %d: got %v", size, err)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestUnpackDoesNotBlameTheArchiveForOtherFaults(t *testing.T) {
	good := packed(t, format, noise(100<<10))
	_, err := Unpack(bytes.NewReader(good), io.Discard, fullDisk{}, someKey)
	is(t, err, syscall.ENOSPC)
	for _, size := range []int{0, 50, 70 << 10} {
		_, err = Unpack(io.MultiReader(bytes.NewReader(good[:size]), iotest.ErrReader(syscall.EIO)), io.Discard, io.Discard, someKey)
		is(t, err, syscall.EIO)
	}
}
