package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	// mutationVariable tells a patched test binary which of its mutations is in effect.
	mutationVariable = "RECKON_SIM_MUTATION"
	// leadsPath holds the seed that last tripped each mutation. One that no longer does costs only a search.
	leadsPath   = "testdata/leads.json"
	huntedSeeds = 10000
)

var update = flag.Bool("update", false, "rewrite "+leadsPath)

func readLeads(t *testing.T) (leads map[string]uint64) {
	content, err := os.ReadFile(leadsPath)
	if err == nil {
		err = json.Unmarshal(content, &leads)
	}
	if err != nil {
		t.Fatal(err)
	}
	return leads
}

func writeLeads(t *testing.T, leads map[string]uint64) {
	content, err := json.MarshalIndent(leads, "", "  ")
	if err == nil {
		err = os.WriteFile(leadsPath, append(content, '\n'), 0o600)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestEveryBrokenRuleIsCaught(t *testing.T) {
	if name := os.Getenv(mutationVariable); name != "" {
		hunt(t, name)
		return
	}
	binary := filepath.Join(t.TempDir(), "mutants.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", writeOverlay(t), "-o", binary, ".")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("the patched source does not build: %v\n%s", err, output)
	}
	var mu sync.Mutex
	leads := readLeads(t)
	if *update {
		t.Cleanup(func() { writeLeads(t, leads) })
	}
	for _, m := range allMutations {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			mutant := exec.CommandContext(t.Context(), binary, "-test.run=^TestEveryBrokenRuleIsCaught$", "-test.timeout=10m")
			mutant.Env = append(os.Environ(), mutationVariable+"="+m.name, "GOGC=1000")
			output, err := mutant.Output()
			verdict, _, _ := strings.Cut(string(output), "\n")
			var seed uint64
			if _, unread := fmt.Sscanf(verdict, "seed %d", &seed); err != nil || unread != nil || !strings.Contains(verdict, string(m.trips)) {
				t.Fatalf("%s does not notice: %v\n%s", m.trips, err, output)
			}
			if violation := Run(t, seed); violation != nil {
				t.Fatalf("seed %d breaks %v with the source as it is", seed, violation)
			}
			t.Log(verdict)
			mu.Lock()
			defer mu.Unlock()
			leads[m.name] = seed
		})
	}
}

// hunt runs in the patched binary.
func hunt(t *testing.T, name string) {
	m := allMutations[slices.IndexFunc(allMutations, func(m mutation) bool { return m.name == name })]
	trips := func(seed uint64) bool {
		violation := Run(t, seed)
		if violation == nil || violation.Rule != string(m.trips) {
			return false
		}
		fmt.Printf("seed %d breaks %v\n", seed, violation)
		return true
	}
	if lead, known := readLeads(t)[name]; known && trips(lead) {
		return
	}
	for seed := uint64(1); seed <= huntedSeeds; seed++ {
		if m.mayTrip(seed) && trips(seed) {
			return
		}
	}
	t.Fatalf("none of %d seeds trips the check", huntedSeeds)
}
