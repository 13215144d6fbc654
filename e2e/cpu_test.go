package e2e

import (
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sync/semaphore"

	"github.com/reckon/reckon/e2e/lab/labtest"
)

// millicores is how much processor time a test takes on average, in thousandths of a core.
type millicores int64

const oneCore millicores = 1000

// The loads cover the hosts, reckon and the test itself. They lie somewhat below what tests were measured to take,
// so that the cores stay busy while some tests only wait.
func etcdLoad(hosts int) millicores       { return 100 + 75*millicores(hosts) }
func kubernetesLoad(hosts int) millicores { return 100 + 350*millicores(hosts) }

var (
	machineCPU = oneCore * millicores(runtime.GOMAXPROCS(0))
	freeCPU    = semaphore.NewWeighted(int64(machineCPU))

	// lastStarted is closed once the last test in the queue has started. Tests join the queue before they go parallel, so it needs no lock.
	lastStarted chan struct{}
)

// waitForCPU makes the test parallel, and returns when the machine has room for its load. So tests cannot starve each
// other into a time limit. They start in the order in which they are written, and with -soak one at a time.
func waitForCPU(t *testing.T, load millicores) {
	t.Helper()
	labtest.Slow(t)
	if strings.Contains(t.Name(), "/") {
		t.Fatal("a subtest would wait for tests that wait for its parent; make it a test of its own")
	}
	if load > machineCPU || labtest.Soak() {
		load = machineCPU
	}
	started := make(chan struct{})
	defer close(started)
	previous := lastStarted
	lastStarted = started

	t.Parallel()
	if previous != nil {
		<-previous
	}
	if err := freeCPU.Acquire(t.Context(), int64(load)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { freeCPU.Release(int64(load)) })
}
