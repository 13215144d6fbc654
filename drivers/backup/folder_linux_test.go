package backup

import (
	"syscall"
	"testing"
)

func TestFullOrReadOnlyDiskLeavesTheLastGoodBackup(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=256k"); err != nil {
		t.Skipf("a small disk takes root: %v", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	s := inFolder(t, dir)
	equal(t, s.Beside(t.TempDir()), false)
	good := put(t, s, 1)
	before := names(t, s)

	failsWith(t, tryPut(t.Context(), s, 2, noise(1<<20)), "cannot write to the backup folder "+dir+": no space left on device; free some space")
	must(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	failsWith(t, s.Check(t.Context()), "read-only file system; mount it for writing")
	equal(t, names(t, s), before)
	equal(t, listed(t, s), []string{good})
}
