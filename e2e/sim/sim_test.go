package sim

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
)

const fixedSeeds = 800

var (
	seeds    = flag.Uint64("seeds", fixedSeeds, "how many seeds to run")
	first    = flag.Uint64("first", 1, "the seed to begin with")
	only     = flag.Uint64("seed", 0, "run this seed alone, and with -v tell its story")
	nodes    = flag.Bool("nodes", false, "pass over the seeds without Kubernetes")
	upkeep   = flag.Bool("upkeep", false, "pass over the seeds without restores, rotations and reboots")
	keys     = flag.Bool("keys", false, "pass over the seeds without rotations of keys")
	tasks    = flag.Bool("tasks", false, "pass over the seeds without tasks and addons")
	standby  = flag.Bool("standby", false, "pass over the seeds without a second daemon")
	deceit   = flag.Bool("deceit", false, "pass over the seeds in which no member lies")
	schedule = flag.Bool("schedule", false, "pass over the seeds without windows and canaries")
	failures = flag.Int64("failures", 1, "stop after so many failing seeds; the story is told of the first")
)

// collectRarely slows the garbage collector down. A run keeps next to nothing, so at the default pace it would never rest.
func collectRarely(t *testing.T) {
	pace := debug.SetGCPercent(1000)
	t.Cleanup(func() { debug.SetGCPercent(pace) })
}

func TestSeeds(t *testing.T) {
	if *only != 0 {
		violation, story := Tell(t, *only)
		t.Logf("the story of seed %d:\n%s", *only, story)
		if violation != nil {
			t.Errorf("seed %d breaks %v", *only, violation)
		}
		return
	}
	collectRarely(t)

	var taken atomic.Uint64
	var failed atomic.Int64
	for worker := range runtime.GOMAXPROCS(0) {
		t.Run(fmt.Sprint("worker", worker), func(t *testing.T) {
			t.Parallel()
			for n := taken.Add(1); n <= *seeds && failed.Load() < *failures; n = taken.Add(1) {
				seed := *first + n - 1
				if *nodes && !HasNodes(seed) || *upkeep && !HasUpkeep(seed) || *keys && !HasKeys(seed) || *tasks && !HasTasks(seed) || *standby && !HasStandby(seed) || *deceit && !HasDeceit(seed) ||
					*schedule && !HasSchedule(seed) {
					continue
				}
				violation := Run(t, seed)
				if violation == nil {
					continue
				}
				if failed.Add(1) == 1 {
					_, story := Tell(t, seed)
					t.Logf("the story of seed %d (again: go test ./e2e/sim -run TestSeeds -seed %[1]d):\n%s", seed, story)
				}
				// At once, since a soak that is cut short would lose the test's own log.
				fmt.Printf("seed %d breaks %v\n", seed, violation)
				t.Fail()
			}
		})
	}
}

// TestSeedsThatOnceFailed holds finds from beyond the fixed seeds, for as long as the model draws them alike.
func TestSeedsThatOnceFailed(t *testing.T) {
	collectRarely(t)
	for _, seed := range []uint64{
		932, 948, 961, 1039, 1225, 1439, 1560, 1718, 1724, 1800, 2040, 2354, 2525, 2605, 2625, 2880, 3374, 3452, 3490, 3894, 6688, 6753, 8315,
		10518, 10814, 13804, 16760, 22820, 23142, 24425, 25910, 26130, 32360, 34360, 34955, 40295, 58820, 59990, 62125, 65420, 69285, 69974, 72341, 81645, 93450, 99675,
		2413, 2477, 10448, 15837, 17243, 18899, 19414, 22888, 34210, 36200, 41575, 42804, 54834, 57927, 66378, 90120, 93574, 99985,
		8270, 2750, 102860, 104320, 105195, 106655, 115479, 4235, 7847, 12445, 13665, 28350, 29690, 31270, 36991, 42832, 49696, 52617, 55344,
		61001, 62795, 65985, 55675, 71640, 72616, 84260, 91058, 91080, 96680, 97405, 14311,
	} {
		// Those among them in the 500s were found without a schedule.
		if violation := play(t, seed, false, false).violation; violation != nil {
			t.Errorf("seed %d breaks %v:\n%s", seed, violation, play(t, seed, false, true).text.String())
		}
	}
}

func TestSeedsThatOnceFailedWithASchedule(t *testing.T) {
	collectRarely(t)
	for _, seed := range []uint64{
		1534, 2594, 4526, 5518, 5541, 5590, 7531, 10528, 12550, 12576, 15505, 16568, 18523, 18531, 19549, 21561, 26538, 28562, 29565,
		34578, 35557, 40556, 41545, 43575, 48577, 49590, 52506, 52525, 52530, 58535, 58550, 59520, 59543,
		61520, 63517, 67595, 71572, 72590, 81525, 81545, 87500, 90500, 90599, 93539, 95570, 539, 19585, 50572,
		93500, 108564, 112538, 113537, 114505,
	} {
		if violation := play(t, seed, true, false).violation; violation != nil {
			t.Errorf("seed %d breaks %v:\n%s", seed, violation, play(t, seed, true, true).text.String())
		}
	}
}

func TestSeedReplaysIdentically(t *testing.T) {
	collectRarely(t)
	for n := uint64(1); n <= 40; n++ {
		// The last few have tasks, or a standby.
		seed := n + n/25*600 + n/31*100
		_, once := Tell(t, seed)
		if _, again := Tell(t, seed); once != again {
			t.Fatalf("seed %d went one way:\n%s\nand then another:\n%s", seed, once, again)
		}
	}
}
