package backup

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/reckon/reckon/config"
)

func TestFolderIsMadeOnlyWhenNeededAndIsPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "backups")
	s, err := Open(&config.Cluster{Name: "prod", Etcd: config.Etcd{Backup: &config.Backup{To: dir}}}, "unused")
	must(t, err)
	equal(t, s.String(), dir)
	equal(t, listed(t, s), nil)
	equal(t, s.Beside(t.TempDir()), true)
	_, err = os.Stat(dir)
	is(t, err, fs.ErrNotExist)

	id := put(t, s, 1)
	for name, want := range map[string]fs.FileMode{".": 0o700, id + archiveSuffix: 0o600, id + manifestSuffix: 0o600} {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		equal(t, info.Mode().Perm(), want)
	}
}

func TestFileInTheFoldersWayIsNamed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	s := inFolder(t, filepath.Join(file, "backups"))
	failsWith(t, s.Check(t.Context()), "is in its way")
	_, err := s.List(t.Context())
	failsWith(t, err, "is in its way")
}
