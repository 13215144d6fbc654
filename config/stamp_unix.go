//go:build unix

package config

import "golang.org/x/sys/unix"

// stamp differs after any write to a file, or its replacement. It has the time of
// the inode's last change, which unlike the modification time cannot be set back.
type stamp struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

func stampOf(path string) (s stamp, ok bool) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return stamp{stat.Ino, stat.Size, stat.Ctim}, err == nil
}
