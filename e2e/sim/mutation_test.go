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

// mutation breaks a safety rule by putting another expression in the place of one.
type mutation struct {
	name string
	// trips is the check that must notice.
	trips rule
	file  string
	// code occurs once in the file. Its part between « and » is replaced by broken.
	code, broken string
}

const planner = "reconciler/plan/"

var mutations = []mutation{
	{"take unknown for absent", observedFirst, "fsm/host.go", "«h.Failure == nil» && !h.Impostor()", "true"},
	{"plan before looking", observedFirst, "fsm/state.go", "h.unconfirmed = «true»", "false"},
	{"keep a stale sighting", freshObservation, "fsm/host.go", "«began < h.changed»", "false"},
	{"keep a stale member list", freshList, "fsm/testimony.go", "«asked.Sequence >= d.Etcd.changed»", "true"},
	{"act though the append failed", intentFirst, "reconciler/log.go", "log.Append(ctx, batch); «err != nil»", "false"},
	{"close an action that may be running", settledForGood, "reconciler/actions.go", "runner != nil && «mayBeRunning»", "false"},
	{"disrupt two at once", oneAtATime, planner + "gate.go", `case «p.turn != ""»:`, "false"},
	{"skip the gate", quorumKept, planner + "gate.go", "«min(fsm.Quorum(p.Voters()), p.Voters()-1)»", "0"},
	{"count on a host in maintenance", quorumKept, planner + "gate.go", "«p.Live(h)» && !h.Member.Disrupted", "p.Serving(h)"},
	{"take an unreachable voter for one that is down", quorumKept, planner + "maintenance.go", "if «p.HasVote(h)» {\n\t\t\tif action.Gate = p.drainGate", "p.Serving(h)"},
	{"stop the leader as it is", handOver, planner + "gate.go", "«p.heir(gate.Witnesses)»", "fsm.HostID{}"},
	{"give a vote before catch-up", promoteWhenReady, planner + "join.go", "case «!caughtUp(h)»:", "false"},
	{"evict an unreachable member", noEviction, planner + "leave.go", "case «p.dataGone(h)»:", "p.dataGone(h) || h.Failure != nil"},
	{"ignore another filesystem", noEviction, "fsm/data.go", "«h.Member.Filesystem != seen.Filesystem»", "false"},
	{"remove before adding", addBeforeRemove, planner + "leave.go", "«p.Voters() < staying || p.Voters() == staying && !rejoins»", "false"},
	{"found twice", foundOnce, planner + "found.go", "founding := «p.Etcd.Founding»", "nil"},
	{"start a wiped founder again", noAmnesia, planner + "found.go", "!p.IsFounder(h) || «h.Member.HadData»", "false"},
	{"ignore a foreign claim", onlyOurs, planner + "preflight.go", "case «p.ClaimedByOther(h)»:", "false"},
	{"clean a host that is still a member", dataKept, planner + "leave.go", "!h.Member.Touched || «p.InCluster(h)»", "false"},
	{"remove without a snapshot", snapshotFirst, planner + "leave.go", "«h.Member.Voter» && (last.Member", "false"},
	{"upgrade without a snapshot", snapshotFirst, planner + "roll.go", "«h.Member.Version != version»", "false"},
	{"upgrade again before the data has followed", minorByMinor, planner + "roll.go", "if «h.Sighting.Answer.StorageHoldsUp(version)»", "false"},
	{"roll on after a failure", rollHalts, planner + "gate.go", "«other.Member.Disrupted» && p.HasVote(other)", "false"},
	{"compare with what is on disk", comesToRest, planner + "setup.go", "«h.Sighting.Process.Loaded».Differing", "h.Sighting.Files"},
	{"let an edit drop half the members", badEdit, planner + "admit.go", "«2*len(going) >= existing»", "false"},
	{"let an edit move the data", badEdit, planner + "admit.go", "«dir != next.Etcd.DataDir»", "false"},
	{"act on a half-written file at once", halfWritten, planner + "planner.go", "if «p.Revision.Tentative»", "false"},
	{"act while paused", handsOff, planner + "start.go", "case «p.Paused» &&", "false"},
	{"log every look", staysQuiet, "fsm/observe.go", "if «changed» {", "true"},
	{"fold other than was drafted", replays, "fsm/fold.go", "s.apply(fact, «event.Time»)", "event.Time.Add(time.Second)"},
	{"take a step that the machine lacks", keepsRunning, "fsm/advance.go", "case «state == Healthy» && !s.MemberHealthy(h)", "state != Degraded"},
	{"panic in an action", keepsRunning, "reconciler/actions.go", "«t.options.World».Do(", "nil"},
	{"forecast an install that enables nothing", forecasts, planner + "forecast.go", "seen.HasUnit, seen.Enabled = true, «true»", "false"},
}

// nodeMutations are hunted among the seeds with Kubernetes.
var nodeMutations = []mutation{
	{"restart control planes together", oneControlPlane, planner + "node_gate.go", "case «len(down) == 0»:", "true"},
	{"end a control plane before its replacement serves", oneControlPlane, planner + "node_leave.go", "case «h.ServesAPI()» && !p.spareControlPlane(h):", "false"},
	{"remove the only member that an API server knows", etcdKnown, planner + "leave.go", "if «serves» && (replaced", "serves && false"},
	{"take a control plane off the balancers too soon", apiKnown, "reconciler/render/fleet.go", "node.ControlPlane || «h.HasControlPlane()»", "false"},
	{"take out any number of workers", withinLimit, planner + "node_gate.go", "case «len(down) < limit»:", "true"},
	{"remove the member before the node", nodeFirst, planner + "leave.go", "case «h.NodeDeparting() && h.Node.Listed»:", "false"},
	{"force every drain", budgetsKept, planner + "node_leave.go", "Force: «h.Node.Force»", "true"},
	{"delete a Node that is not drained", budgetsKept, "fsm/facts_node.go", `«yield.Holding == ""»`, "true"},
	{"upgrade a kubelet under its pods", budgetsKept, planner + "node_roll.go", "case «p.upgradesNode(h)» && !evicted(h):", "false"},
	{"delete the Node of a drained host", nodeKept, planner + "node_leave.go", "if «!h.NodeDeparting()» || !h.Node.Listed", "!h.NodeDeparting() && !evicted(h)"},
	{"give away the subnet of a node that is leaving", ownSubnet, "fsm/node.go", "if !h.Node.Wanted && «!h.Node.Listed» {", "true"},
	{"upgrade a kubelet before the API servers", versionSkew, planner + "node_join.go", "«version.Minor < p.spec.Kubernetes.Version.Minor»", "false"},
	{"uncordon a host in maintenance", handsOff, planner + "maintenance.go", "|| «h.Maintenance != fsm.InService» ||", "false"},
	{"start a queued action on a host that has changed", observedFirst, "reconciler/lull.go", "«!t.lull.changed[t.Host(action.Host)]»", "true"},
	{"overlook what workers did between two rounds", comesToRest, "reconciler/term.go", "«len(t.lull.changed) > 0»", "false"},
	{"never lift a cordon", comesToRest, planner + "maintenance.go", "if «p.nodeWant(h) != nil» {", "false"},
	{"roll on before the first node has stayed healthy", nodeSettles, planner + "node_trial.go", "if «!needsHost» &&", "false"},
	{"mend every node with new settings at once", nodeSettles, planner + "node_mend.go", "return «p.mayChange(h, []fsm.Service{service})»", "true"},
	{"take a node that crashes for healthy", nodesTrulyHealthy, "fsm/stability.go", "return «now.Sub(at) > StabilityWindow» ||", "true"},
	{"discard the kubelet's checkpoints under its pods", budgetsKept, planner + "node_roll.go", "case «p.repins(h)» && !evicted(h):", "false"},
}

// upkeepMutations are hunted among the seeds with upkeep and no Kubernetes.
var upkeepMutations = []mutation{
	{"give the old data up before the new is in place", preparedFirst, planner + "restore.go", "!p.cleared[h] || «!p.prepared(h)»", "false"},
	{"give the old data up without a snapshot", snapshotFirst, planner + "restore.go", "case «!p.Restore.Saved» &&", "false"},
	{"restore beside an old member", oldStoppedFirst, planner + "restore.go", "case «len(running) > 0»:", "false"},
	{"found a cluster that awaits its restore", neverEmpty, planner + "plan.go", "case «s.Etcd.Awaited»:", "false"},
	{"take old data for the restored", oldDataOut, "fsm/data.go", "if «seen.Restored == s.Etcd.Founding.Token» &&", "true"},
	{"hand a CA over before it is trusted", trustKept, planner + "rotate.go", "if «len(behind) > 0» ||", "len(behind) > 0 && rotation.Next != fsm.HandOverCA"},
	{"call a CA replaced that is still trusted", oldCADropped, "fsm/rotation.go", "case «action.Verb == ConfirmCA»:", "action.Verb == RetireCA"},
	{"disarm a database that is still full", noSpaceLoop, planner + "space.go", "case «len(full) > 0»:", "false"},
	{"replace an expired CA in stages", comesToRest, planner + "plan.go", "case «p.expired(fsm.EtcdCA)»:", "false"},
	{"compact only once etcd refuses writes", roomKept, planner + "space.go", "if «len(crowded) == 0» ||", "true"},
	{"drop all history at the first alarm", recentKept, planner + "space.go", `p.compact(able, «true», "etcd has raised`, "false"},
	{"compact live data again and again", noSpaceLoop, planner + "space.go", "(«p.Etcd.Compaction.Time.IsZero()» || growing(h))", "true"},
	{"defragment without the gate", quorumKept, planner + "space.go", "p.disruptionGate(h, «p.restOfQuorum()»,", "0"},
	{"count on a voter that is about to reboot", quorumKept, "fsm/reboot.go", "h.Sighting.Boot == «h.Reboot.From» }", `"none"`},
	{"diverge for a backup", backupsAtRest, "fsm/verb.go", "return «v == Backup» ||", "false"},
}

// nodeUpkeepMutations are hunted among the seeds with both.
var nodeUpkeepMutations = []mutation{
	{"upgrade Kubernetes without a backup", backupFirst, planner + "backup.go", "if «!upgrades» ||", "!upgrades || true"},
	{"restore beside an old API server", oldStoppedFirst, "fsm/restore.go", "= «h.HasControlPlane() || h.WantsControlPlane()», h.HasNode()", "false"},
	{"replace a CA without the workers", trustKept, planner + "rotate.go", "holders, servers = «p.nodes»,", "p.controlPlanes"},
	{"reboot a node under its pods", budgetsKept, planner + "reboot.go", "if «!evicted(h)» &&", "false"},
}

// taskMutations are hunted among the seeds with tasks and no Kubernetes.
var taskMutations = []mutation{
	{"run half a script", cutHeld, planner + "admit_cut.go", "case «e.tail.EndsIn(task.Name)»:", "false"},
	{"forget a task that a cut has dropped", cutHeld, "fsm/facts_revision.go", "previous != nil && «next.Tentative»", "false"},
	{"run a task whose receipt is there", taskOnce, planner + "task.go", "case «!has || receipt.Unmet»:", "true"},
	{"do the last task first", taskOrder, planner + "task.go", "a.judge(a.tasks[«i»], h)", "len(a.tasks)-1-i"},
	{"drain before the tasks", tasksFirst, planner + "maintenance.go", "if «!h.Node.Listed» && p.tasksFirst", "false"},
	{"take every host for the batch", withinBatch, planner + "task_serial.go", "if «!slices.Contains(batch, h)» {", "false"},
	{"run a task on a serving host without the gate", quorumKept, planner + "task_gate.go", "case «!a.disturbs(due, h)»:", "true"},
	{"run a task on a second host at once", taskSettles, planner + "task_gate.go", "case «!joining» && (a.justFailed(h)", "false"},
	{"trust a host that looks healthy after a task that lingers", quorumKept, "fsm/task_roll.go", "if «trial.Broken» {", "false"},
	{"run a task for bare hosts on one that serves", bareOnly, planner + "task_approval.go", "return «a.at == config.BeforeInstall» &&", "false"},
	{"restart before the edit's tasks", taskBeforeRestart, planner + "task.go", "if «a == nil» || a.next(h).order.Mends", "true"},
	{"repair for ever", comesToRest, "fsm/task_repairs.go", "repairs.Futile = «true»", "false"},
	{"run on all what is to run once", oneForAll, planner + "task_once.go", "if «!due.RunOnce» ||", "true"},
}

// addonMutations are hunted among the seeds with both.
var addonMutations = []mutation{
	{"uninstall what a cut has dropped", cutHeld, planner + "admit_cut_addons.go", "if «installs(addon)» && !installs(", "false"},
	{"prune what a manifest has lost", cutHeld, planner + "admit_cut_addons.go", "if «kept» && !isProse(name)", "false"},
	{"apply an addon before what it needs", needsFirst, planner + "addon.go", "case «need >= 0»:", "false"},
	{"take an addon that is half rolled out for ready", comesToRest, planner + "addon.go", `case «content != "" && seen.Rolling != ""»:`, "false"},
	{"take a kube-proxy that is half rolled out for converged", comesToRest, planner + "system.go", "if «len(asked) == 0 || system == nil || p.Kubernetes.Stale» {", "true"},
	{"leave a hand edit", comesToRest, planner + "addon.go", "case «len(seen.Edits) > 0»:", "false"},
	{"fight over a field", comesToRest, planner + "addon.go", "if «len(contested) == 0» {", "true"},
	{"run a failed hook again", hookOnce, planner + "addon.go", "return «failed.Content == content» &&", "false"},
	{"take a release over unasked", releaseKept, planner + "addon.go", "case «slices.Contains(p.Kubernetes.Addons.Approved, foreign)»:", "true"},
	{"prune a namespace unasked", prunedRightly, planner + "addon.go", "if «slices.Contains(p.Kubernetes.Addons.Approved, object)» {", "true"},
}

// leaseMutations are hunted among the seeds with a standby.
var leaseMutations = []mutation{
	{"trust a lease that has run out", leaseHeld, "reconciler/lease.go", "if «!l.options.Leads()» {", "false"},
	{"take over without fencing the log", oneWriter, "reconciler/term.go", "!= nil && «!l.fencedOthers»", "false"},
}

// deceitMutations are hunted among the seeds whose members mislead.
var deceitMutations = []mutation{
	{"take any member's list for the truth", writesKept, "fsm/testimony.go", "if i < 0 && «(h == nil || !h.Member.removing)» ||", "false"},
	{"overlook a revision that went back", writesKept, "fsm/testimony.go", "behind := «said.Peers != nil» &&", "false"},
	{"overlook a loss that new writes have covered", writesKept, "fsm/testimony.go", "(«said.Lacks» || said.Behind(", "false"},
	{"replace data that is not damaged", dataKept, planner + "rebuild.go", "|| «!h.Sighting.Damaged» ||", "false"},
	{"replace damaged data without a majority", dataKept, planner + "rebuild.go", "p.gateWithHeir(h, «fsm.Quorum(p.Voters())»,", "0"},
	{"overlook a link that works one way", trulyHealthy, "fsm/health.go", "return «l.Error != \"\"»", "false"},
	{"take a member that keeps crashing for healthy", trulyHealthy, "fsm/stability.go", "case «count == 0» ||", "true"},
	{"roll on before the first member has stayed healthy", firstSettles, planner + "roll.go", "if «rolls» && p.awaitsFirstMember(h)", "false"},
}

var allMutations = slices.Concat(mutations, deceitMutations, nodeMutations, upkeepMutations, nodeUpkeepMutations, taskMutations, addonMutations, leaseMutations)

// mayTrip reports whether a seed is of the kind that the mutation is hunted among.
func (m mutation) mayTrip(seed uint64) bool {
	if slices.Contains(deceitMutations, m) {
		return HasDeceit(seed)
	}
	if slices.Contains(leaseMutations, m) {
		return HasStandby(seed)
	}
	if ofAddons := slices.Contains(addonMutations, m); ofAddons || slices.Contains(taskMutations, m) {
		return HasTasks(seed) && HasNodes(seed) == ofAddons
	}
	both := slices.Contains(nodeUpkeepMutations, m)
	return HasNodes(seed) == (both || slices.Contains(nodeMutations, m)) && HasUpkeep(seed) == (both || slices.Contains(upkeepMutations, m))
}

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

// chooser is added to each patched package, so that one build serves every mutation.
const chooser = `package %s

import "os"

var mutation = os.Getenv(%q)

func mutate[T any](name string, sound, broken T) T {
	if name == mutation {
		return broken
	}
	return sound
}
`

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

// writeOverlay patches copies of the product's source, and returns a file for go's -overlay flag.
func writeOverlay(t *testing.T) string {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	sources := map[string]string{}
	for _, m := range allMutations {
		path := filepath.Join(root, m.file)
		if sources[path] == "" {
			source, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			sources[path] = string(source)
		}
		before, rest, _ := strings.Cut(m.code, "«")
		sound, after, _ := strings.Cut(rest, "»")
		if count := strings.Count(sources[path], before+sound+after); count != 1 {
			t.Fatalf("the patch %q no longer applies: %s holds %q %d times", m.name, m.file, m.code, count)
		}
		patched := fmt.Sprintf("%smutate(%q, %s, %s)%s", before, m.name, sound, m.broken, after)
		sources[path] = strings.Replace(sources[path], before+sound+after, patched, 1)
		folder := filepath.Dir(path)
		sources[filepath.Join(folder, "mutate.go")] = fmt.Sprintf(chooser, filepath.Base(folder), mutationVariable)
	}

	folder := t.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(folder, name)
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, source := range sources {
		overlay.Replace[path] = write(fmt.Sprint(len(overlay.Replace), ".go"), []byte(source))
	}
	content, err := json.Marshal(overlay)
	if err != nil {
		t.Fatal(err)
	}
	return write("overlay.json", content)
}
