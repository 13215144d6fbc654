package sim

import (
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

func TestCheckpointAndTheRestEqualAFullReplay(t *testing.T) {
	collectRarely(t)
	// Each kind of seed has a turn, and with -seeds more than one.
	seed := uint64(0)
	for range max(1, *seeds/fixedSeeds) {
		for _, has := range []func(seed uint64) bool{HasNodes, HasUpkeep, HasKeys, HasDeceit, HasPatches, HasSchedule, HasTasks, HasStandby} {
			for seed++; !has(seed); {
				seed++
			}
			checkCheckpoints(t, seed, play(t, seed, HasSchedule(seed), false).log)
		}
	}
}

// checkCheckpoints folds a log twice: straight through, and by way of a checkpoint after every event.
// What a checkpoint loses shows at once, and what it no longer shares shows when a later event changes that.
func checkCheckpoints(t *testing.T, seed uint64, log *memoryLog) {
	t.Helper()
	reader, read := reconciler.SpecReader{Log: log}, map[fsm.Digest]*config.Cluster{}
	specs := func(digest fsm.Digest) (_ *config.Cluster, err error) {
		if read[digest] == nil {
			read[digest], err = reader.Read(t.Context(), digest)
		}
		return read[digest], err
	}
	must := func(err error) {
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	straight, resumed := fsm.NewState(clusterName), fsm.NewReplayer(clusterName, specs)
	for _, event := range log.stored() {
		must(straight.Fold(event, specs))
		must(resumed.Fold(event))
		checkpoint, err := resumed.Checkpoint()
		must(err)
		resumed = fsm.NewReplayer(clusterName, specs)
		must(resumed.Resume(checkpoint))

		if want, got := withoutMachine(straight), withoutMachine(resumed.State); !reflect.DeepEqual(want, got) {
			all := cmp.Exporter(func(reflect.Type) bool { return true })
			t.Fatalf("seed %d, after event %d:\n%s", seed, event.Sequence, cmp.Diff(want, got, all))
		}
	}
}

// withoutMachine returns a copy that can be compared. The machine is a table of functions, and the same in every state.
func withoutMachine(state *fsm.State) fsm.State {
	copied := *state
	field := reflect.ValueOf(&copied).Elem().FieldByName("machine")
	reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().SetZero()
	return copied
}
