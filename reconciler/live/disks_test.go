package live

import (
	"testing"

	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/fsm"
)

func TestDiskThatHoversAtTheLimitStaysFull(t *testing.T) {
	var found []fsm.FullDisk
	for _, step := range []struct {
		freeMiB uint64
		full    bool
	}{{200, false}, {127, true}, {191, true}, {127, true}, {255, true}, {256, false}, {192, false}} {
		found = fullDisks([]host.Disk{{Mount: "/", Bytes: host.Room{Total: 100 << 30, Free: step.freeMiB << 20}}}, found)
		if (len(found) > 0) != step.full {
			t.Fatalf("with %d MiB free, the full disks are %v", step.freeMiB, found)
		}
	}
}

func TestSmallOrUncountedFilesystemIsNotFull(t *testing.T) {
	if found := fullDisks([]host.Disk{{Mount: "/run", Bytes: host.Room{Total: 48 << 20, Free: 40 << 20}}, {Mount: "/ramfs"}}, nil); len(found) > 0 {
		t.Errorf("the full disks are %v", found)
	}
}
