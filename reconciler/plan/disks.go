package plan

import (
	"slices"
	"strings"

	"github.com/reckon/reckon/fsm"
)

// reportFullDisks comes after every other rule, so that its block holds up no repair and hides no other block.
func reportFullDisks(v *view, d *decision) {
	for _, h := range v.Hosts {
		if !h.Identified() || len(h.Observation.Preflight.FullDisks) == 0 || !h.Wanted || h.Maintenance == fsm.Drained ||
			v.ClaimedByOther(h) || slices.Contains(d.blocked[h.ID], reasonLowDisk) {
			continue
		}
		var faults, fixes []string
		for _, disk := range h.Observation.Preflight.FullDisks {
			fault, fix := describeFullDisk(disk)
			faults, fixes = append(faults, "the filesystem at "+disk.Mount+" "+fault), append(fixes, fix)
		}
		d.block(h.ID, reasonDiskFull, strings.Join(faults, ", and "), strings.Join(fixes, "; "))
	}
}

func describeFullDisk(disk fsm.FullDisk) (fault, fix string) {
	switch disk.Fault {
	case fsm.ReadOnly:
		return "is read-only", "look for disk errors with journalctl -k on the host, repair the filesystem, and run: mount -o remount,rw " + disk.Mount
	case fsm.OutOfInodes:
		return "has no inodes left, or nearly none", "delete files there; to see where they are: du -x --inodes -d 2 " + disk.Mount
	default:
		return "is full, or nearly so", fixLowDisk(disk.Mount)
	}
}
