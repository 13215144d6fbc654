package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

// restTimeout is how long reckon has to come to rest. It covers the longest backoff several times.
const restTimeout = 30 * time.Minute

// restPoll is how often its report is judged meanwhile.
const restPoll = 5 * time.Second

// sim is one run.
type sim struct {
	*scheduler
	random
	story
	ctx context.Context

	// The world.
	machines   []*machine
	clusters   []*cluster
	flags      map[fsm.Digest]flags
	faultRates faultRates
	// faultsOver says that the first phase is over.
	faultsOver bool
	// lateDeath says that a fatal flag takes longer to tell than a script waits.
	lateDeath bool
	// withNodes says that the run has Kubernetes.
	withNodes bool
	kubes     []*kube
	workload  workload
	// provedSetups holds those that a service has been ready with for policy.settle.
	provedSetups map[string]bool
	// firstCrash is when a node's service last died that no observation could have doubted.
	firstCrash time.Time
	// externalDown holds the endpoints of an external etcd whose members are down.
	externalDown map[string]bool
	// withUpkeep says that its operator also restores, replaces CAs and reboots.
	withUpkeep bool
	// withKeys says that they also replace the keys of Kubernetes. keyrings holds those that are not the first, by their name in the store.
	withKeys bool
	keyrings map[string]keyring
	// withTasks says that the file has tasks and, with Kubernetes, addons.
	withTasks bool
	// withSchedule says that the file has a canary, or the windows of the timetable.
	withSchedule bool
	timetable    timetable
	// withFailedRoll says that it begins with a roll whose second member does not come back.
	withFailedRoll bool
	// removedByHand says that someone has taken a member out with etcdctl.
	removedByHand bool
	// withDeceit says that members also lie. written counts the writes of all clusters.
	withDeceit bool
	written    int
	// withStandby says that a second daemon takes over when the first's lease ends.
	withStandby bool
	// destination holds the backups, and destinationBroken says that no more can be written.
	destination       []*snapshot
	destinationBroken bool
	// backedUpFor is the version of Kubernetes that the file had at the last backup.
	backedUpFor config.Version
	// copies holds the snapshots that lie in the state folder for a restore.
	copies map[fsm.Digest]*snapshot

	// Reckon, and its operator.
	daemon       *daemon
	log          *memoryLog
	bookmarks    bookmarks
	lookInterval time.Duration
	pace         time.Duration
	// crowded says that the first file has more workers than slots.
	crowded      bool
	requesting   bool
	path         string
	file, before *config.Cluster
	// deposed holds the daemons that have been frozen.
	deposed []*daemon

	// What the checks go by.
	ledger   ledger
	observed map[fsm.HostID]observedHost
	// changed holds when a command last ended on each host.
	changed map[fsm.HostID]time.Time
	// disturbed is when something last changed that reckon did not do.
	disturbed time.Time
	// etcdChanged is when etcd last lost its leader.
	etcdChanged time.Time
	// calledHealthy is for how long reckon has claimed to have converged in spite of a fault that is still there.
	calledHealthy time.Duration
	// scheduledSince is since when it has only waited for the schedule.
	scheduledSince time.Time
	firstRestarts  map[roll]firstRestart
	violation      *Violation
}

// Violation is a broken promise.
type Violation struct {
	// Rule names the check.
	Rule   string
	Detail string
}

func (v *Violation) Error() string { return v.Rule + ": " + v.Detail }

func (s *sim) violate(broken rule, format string, args ...any) {
	if s.violation == nil {
		s.violation = &Violation{string(broken), fmt.Sprintf(format, args...)}
		s.tell("BROKEN", "%s", s.violation)
	}
}

// HasNodes reports whether a seed's cluster has Kubernetes, as every fifth has.
func HasNodes(seed uint64) bool { return seed%5 == 0 }

// HasUpkeep reports whether a seed has the operations of a cluster's later life, as every second has.
func HasUpkeep(seed uint64) bool { return seed%2 == 0 }

// HasTasks reports whether a seed's file has tasks and addons, as the 600s and 900s of every thousand have.
func HasTasks(seed uint64) bool { return seed/100%10 == 6 || seed/100%10 == 9 }

// paceOf returns the loop's pace. A third of the seeds have one that makes their few hosts wait for a round as long as thousands would.
func paceOf(seed uint64) time.Duration {
	if seed/10%3 == 1 {
		return 300 * time.Millisecond
	}
	return 0
}

// Run plays a seed, and returns the first violation or nil.
func Run(t *testing.T, seed uint64) *Violation {
	return play(t, seed, HasSchedule(seed), false).violation
}

// Tell is [Run] with the story of what happened, which takes longer.
func Tell(t *testing.T, seed uint64) (*Violation, string) {
	s := play(t, seed, HasSchedule(seed), true)
	return s.violation, s.text.String()
}

func play(t *testing.T, seed uint64, withSchedule, recording bool) (s *sim) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s = newSim(ctx, seed, withSchedule, recording)
		defer s.close()
		over := false
		s.spawn(func(t *task) {
			s.injectFaults(t)
			s.awaitRest(t)
			s.repairAndConverge(t)
			over = true
		})
		for !over && s.violation == nil {
			s.step()
		}
	})
	return s
}

func newSim(ctx context.Context, seed uint64, withSchedule, withStory bool) *sim {
	s := &sim{
		scheduler: newScheduler(), random: random{rand.New(rand.NewPCG(seed, 0))}, story: story{recording: withStory, began: time.Now()}, ctx: ctx,
		flags: map[fsm.Digest]flags{}, observed: map[fsm.HostID]observedHost{}, changed: map[fsm.HostID]time.Time{},
		ledger: ledger{
			open: map[events.Sequence]fsm.Action{}, listed: map[fsm.ID]bool{}, raised: map[fsm.Block]int{},
			asked: map[fsm.HostID]bool{}, drained: map[fsm.HostID]bool{}, dropped: map[fsm.HostID]time.Time{},
			droppedNodes: map[fsm.HostID]time.Time{}, forced: map[string]bool{}, joined: map[fsm.HostID]bool{}, served: map[fsm.HostID]bool{},
			upkeepLedger: upkeepLedger{repaired: map[upkeepStep]int{}}, taskLedger: newTaskLedger(), schedule: newScheduleLedger(),
		},
		withNodes: HasNodes(seed), withUpkeep: HasUpkeep(seed), withTasks: HasTasks(seed) || withSchedule && HasPatches(seed), withStandby: HasStandby(seed),
		withSchedule: withSchedule, withKeys: HasKeys(seed), keyrings: map[string]keyring{},
		withDeceit: HasDeceit(seed), withFailedRoll: seed%500 == 7 && !withSchedule, firstRestarts: map[roll]firstRestart{},
		pace: paceOf(seed), externalDown: map[string]bool{}, provedSetups: map[string]bool{}, copies: map[fsm.Digest]*snapshot{},
	}
	s.log = &memoryLog{sim: s, blobs: map[string][]byte{}}
	for number := 1; number <= 6; number++ {
		s.machines = append(s.machines, s.newMachine(number))
	}
	s.lookInterval = pick(s.random, 10*time.Second, 30*time.Second)
	s.path = pick(s.random, watchedPath, appliedPath)
	s.lateDeath = s.chance(0.3)
	if s.file = s.firstFile(); seed%7 == 3 && !s.withNodes {
		s.file.Etcd.Version = firstPatches[5]
	}
	if s.withNodes {
		s.machines = append(s.machines, s.newMachine(7))
		s.file, s.workload.replicas = s.withKubernetes(s.file), 1+s.IntN(3)
		s.workload.minAvailable = pick(s.random, 0, s.workload.replicas-1)
	}
	if s.withTasks {
		s.setTasks(s.file)
	}
	if s.withTasks && s.withNodes {
		s.setAddons(s.file)
	}
	if s.withSchedule {
		s.setSchedule(s.file)
	}
	s.setBackups(s.file)
	s.before = s.file
	return s
}

// injectFaults is the first phase. Each run draws on a few kinds of disturbance only, so that those meet often.
func (s *sim) injectFaults(t *task) {
	var disturbances []disturbance
	for range 1 + s.IntN(3) {
		if s.withNodes {
			disturbances = append(disturbances, pick(s.random, pick(s.random, faults, nodeFaults, nodeFaults)...), pick(s.random, nodeOperations...), pick(s.random, nodeOperations...))
		} else {
			disturbances = append(disturbances, pick(s.random, faults...), pick(s.random, operations...))
		}
	}
	if s.crowded {
		disturbances = append(disturbances, (*sim).relabelAndWait)
	}
	if s.file.Etcd.Version == firstPatches[5] {
		disturbances = append(disturbances, (*sim).upgradeAllTheWay)
	}
	if s.withUpkeep {
		disturbances = append(disturbances[:len(disturbances)/2+1], s.upkeepOperations()...)
	}
	if s.withTasks {
		disturbances = append(disturbances, pick(s.random, taskOperations...), pick(s.random, taskOperations...), pick(s.random, taskOperations...))
	}
	if s.withTasks && s.withNodes {
		disturbances = append(disturbances, pick(s.random, addonOperations...), pick(s.random, addonOperations...), pick(s.random, addonOperations...))
	}
	if s.withTasks && s.path == watchedPath {
		disturbances = append(disturbances, (*sim).cutFile)
	}
	if s.withDeceit {
		first := pick(s.random, deceits...)
		disturbances = append(disturbances, first, first, pick(s.random, deceits...))
	}
	if s.withStandby {
		disturbances = append(disturbances, pick(s.random, leaseFaults...), pick(s.random, leaseFaults...))
	}
	if s.withSchedule {
		disturbances = append(disturbances, s.scheduleOperations()...)
	}
	if s.chance(0.05) {
		s.occupy(pick(s.random, s.machines...))
	}
	s.startDaemon()
	// Most runs begin with a cluster, and the rest strike while it is being founded.
	if s.withNodes {
		s.buildNodes(t)
	} else if s.submit(t, s.file, s.path); s.chance(0.75) {
		t.sleep(s.between(3*time.Second, 12*time.Second))
	}
	if s.withFailedRoll {
		s.loseSecondOfRoll(t)
	}
	if s.withKeys && s.chance(0.3) {
		// A whole rotation outlasts the time of faults.
		s.rotateKeyAndRestore(t)
	}
	if s.withTasks && s.chance(0.3) {
		s.rollTask(t)
	}
	if s.withSchedule && s.chance(0.85) {
		s.beginPlannedWork(t)
	}
	if s.faultRates = newFaultRates(s.random); s.withStandby {
		s.faultRates.freezeAtAppend = pick(s.random, 0, 0.02, 0.1)
	}
	for range 2 + s.IntN(7) {
		t.sleep(s.between(0, 30*time.Second) >> s.IntN(7))
		if s.withSchedule && s.chance(0.3) {
			t.sleep(s.between(0, canaryTime))
		}
		disturbance := pick(s.random, disturbances...)
		s.spawn(func(t *task) { disturbance(s, t) })
		if s.chance(0.03) {
			s.after(s.upTo(10*time.Second), s.checkForecast)
		}
	}
	t.sleep(s.between(0, 30*time.Second))
	s.tell("model", "faults stop")
	s.faultRates, s.faultsOver = faultRates{}, true
}

// awaitRest is the second phase: it waits until reckon's report is true and the log stands still.
func (s *sim) awaitRest(t *task) status.Report {
	broken, why := comesToRest, error(nil)
	length, quietSince := -1, time.Now()
	for deadline := time.Now().Add(restTimeout); time.Now().Before(deadline); t.sleep(restPoll) {
		if s.daemon == nil || s.requesting {
			continue
		}
		if stored := len(s.log.stored()); stored != length {
			length, quietSince = stored, time.Now()
		}
		report := s.daemon.loop.Report()
		s.checkHealth(report)
		s.checkWaiting(report)
		if broken, why = comesToRest, s.judge(report); why != nil {
			continue
		}
		if report.Scheduled {
			// It is to go on by itself, so the time until then is not held against it.
			if why = fmt.Errorf("it still waits for the schedule: %v", report.Waiting); time.Since(s.began) < 2*shortWindowsEnd {
				deadline = deadline.Add(restPoll)
			}
			continue
		}
		// What fails is tried again, and so is never quiet for good.
		retrying := slices.ContainsFunc(report.Blocked, func(block status.Block) bool {
			return block.Reason == "ActionFailing" || block.Reason == "BackupFailing"
		})
		if quiet := time.Since(quietSince); quiet > 2*s.lookInterval || retrying && quiet > s.lookInterval/2 {
			return report
		}
		broken, why = staysQuiet, fmt.Errorf("the log keeps growing, to %d events", length)
	}
	s.violate(broken, "%s after the faults stopped, %v", restTimeout, why)
	t.sleep(restTimeout)
	return status.Report{}
}

// repairAndConverge is the third phase.
func (s *sim) repairAndConverge(t *task) {
	report := s.daemon.loop.Report()
	damaged := func(m *machine) bool {
		return !m.reachable() || m.side != 0 || m.firewalled || m.crashLooping || m.flapping || m.canRemount() || m.foreign()
	}
	rounds := 14
	if s.withSchedule {
		// Each stage of a rotation may ask for its own approvals.
		rounds = 40
	}
	for round := range rounds {
		switch {
		case len(s.externalDown) > 0 || s.destinationBroken || slices.ContainsFunc(s.machines, damaged):
			s.repairHosts()
			t.sleep(s.lookInterval)
		case round == rounds/2 && !report.Converged && s.beyondRepair():
			// Advice about lesser things may never run out.
			s.startOver(t)
		case s.followAdvice(t, report):
		case report.Converged:
			s.checkReplay(s.daemon.loop.Report())
			s.checkBackupsAtRest(t)
			s.checkSteadyWriter(t)
			s.checkExpiry(t)
			return
		case inDispute(report) && s.resolve(t):
		case s.beyondRepair() || needsRestore(report) || inDispute(report):
			s.startOver(t)
		}
		report = s.awaitRest(t)
	}
	s.violate(comesToRest, "all that a person can repair is repaired, and it does not converge: waiting %v, blocked %v", report.Waiting, report.Blocked)
}
