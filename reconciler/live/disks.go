package live

import (
	"slices"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// A disk with less than this counts as full. etcd takes room for its write-ahead log 64 MB
// at a time, and one that keeps failing takes and frees as much at each start.
const neededBytes, neededInodes = 128 << 20, 128

// writtenFolders returns where the host's services write as they run.
func writtenFolders(target reconciler.Target) (folders []string) {
	if target.HasMember {
		folders = append(folders, target.DataDir, etcd.WALFolder(target.DataDir))
	}
	if target.HasNode {
		folders = append(folders, "/var/lib/kubelet", "/var/lib/containerd")
	}
	return folders
}

// fullDisks turns readings into discrete facts. A disk that was full stays so until
// it has twice the room, so that one which hovers at the limit is no news.
func fullDisks(disks []host.Disk, before []fsm.FullDisk) (full []fsm.FullDisk) {
	for _, disk := range disks {
		lacks := func(fault fsm.DiskFault, room host.Room, needed uint64) bool {
			// A small filesystem, as /run may be, never has much free.
			needed = min(needed, room.Total/16)
			if slices.Contains(before, fsm.FullDisk{Mount: disk.Mount, Fault: fault}) {
				needed *= 2
			}
			return room.Free < needed
		}
		switch {
		case disk.ReadOnly:
			full = append(full, fsm.FullDisk{Mount: disk.Mount, Fault: fsm.ReadOnly})
		case lacks(fsm.OutOfBytes, disk.Bytes, neededBytes):
			full = append(full, fsm.FullDisk{Mount: disk.Mount, Fault: fsm.OutOfBytes})
		case lacks(fsm.OutOfInodes, disk.Inodes, neededInodes):
			full = append(full, fsm.FullDisk{Mount: disk.Mount, Fault: fsm.OutOfInodes})
		}
	}
	return full
}
