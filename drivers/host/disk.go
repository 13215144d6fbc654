package host

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
)

// Disk describes a filesystem.
type Disk struct {
	Mount    string
	ReadOnly bool
	// Inodes is zero where the filesystem makes them as it needs them.
	Bytes, Inodes Room
}

// Room is how much of something a filesystem has, and how much of that a user other than root can still take.
type Room struct{ Total, Free uint64 }

var diskRow = regexp.MustCompile(`^(r[wo]) +(\S+) +(\S+) +(\S+) +(\S+) +(.+)$`)

func (f *Facts) readDisk(row string) error {
	field := diskRow.FindStringSubmatch(row)
	if field == nil {
		return errors.New("that is no row of df")
	}
	number := func(i int) uint64 {
		value, _ := strconv.ParseUint(field[i], 10, 64) // df prints a dash for what a filesystem does not count
		return value
	}
	disk := Disk{Mount: field[6], ReadOnly: field[1] == "ro", Bytes: Room{number(2), number(3)}, Inodes: Room{number(4), number(5)}}
	if !slices.ContainsFunc(f.Disks, func(other Disk) bool { return other.Mount == disk.Mount }) {
		f.Disks = append(f.Disks, disk)
	}
	return nil
}
