package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// scheduleMemo holds what is the same for every host of a decision.
type scheduleMemo struct {
	window   *windowState
	canaries map[fsm.Roll]canaryVerdict
}

// rollStep is a host's next step in a roll.
type rollStep struct {
	host *fsm.Host
	roll fsm.Roll
	// planned says that the step is neither a repair nor the rest of what has begun on the host, and so keeps to the schedule.
	planned bool
	// now says that an operator has let it start outside the windows.
	now bool
	// takesPart reports whether the roll can concern a host at all, and isDue whether it still has to reach that.
	takesPart, isDue func(*fsm.Host) bool
}

// checkSchedule holds a planned step back until the canaries have had theirs, and then until a window is open.
func (v *view) checkSchedule(step rollStep) *obstacle {
	if !step.planned {
		return nil
	}
	if behind := v.checkCanaries(step); behind != nil || step.now {
		return behind
	}
	return v.checkWindow(step.host.ID)
}

// take marks the actions that plan starts on the step's host as part of the roll.
func (d *decision) take(step rollStep, plan func()) {
	outer := d.step
	d.step = step
	plan()
	d.step = outer
}

func (step rollStep) mark(v *view, action fsm.Action) fsm.Action {
	if step.host != nil && action.Host == step.host.ID {
		action.Roll, action.Canary = step.roll, v.isCanary(step.host)
		action.Follows = step.planned && !action.Canary && v.spec.Policy.Canary != nil
	}
	return action
}

type windowState struct {
	open    bool
	changes time.Time
}

func (v *view) windowState() windowState {
	if v.scheduleMemo.window == nil {
		open, changes := v.spec.Policy.Windows.At(v.now)
		v.scheduleMemo.window = &windowState{open, changes}
	}
	return *v.scheduleMemo.window
}

// nextWindow returns when the next opens, or the zero time if one is open.
func (v *view) nextWindow() time.Time {
	if state := v.windowState(); !state.open {
		return state.changes
	}
	return time.Time{}
}

func (v *view) checkWindow(host fsm.HostID) *obstacle {
	opens := v.nextWindow()
	return v.until(opens, &obstacle{waits: []Wait{{Host: host, Why: "the window that opens " + v.clock(opens), Until: opens}}})
}

func (v *view) clock(moment time.Time) string {
	return moment.In(v.spec.Policy.Windows.Zone()).Format("on Mon 2 Jan at 15:04 MST")
}

// caMargin is how long before its expiry the replacement of a CA stops keeping to the schedule.
const caMargin = 30 * 24 * time.Hour

// keysCannotWait reports whether a CA that is being replaced is about to expire, or data that was just restored is under an old key.
func (v *view) keysCannotWait() bool {
	expiring := func(ca fsm.CA) bool {
		_, rotation := v.AuthorityOf(ca)
		return rotation != nil && rotation.Old != nil && !rotation.Old.NotAfter.IsZero() && !v.before(rotation.Old.NotAfter.Add(-caMargin))
	}
	afterRestore := func(key fsm.Key) bool {
		return v.Kubernetes.KeyRotations[key] != nil && v.Kubernetes.KeyRotations[key].AfterRestore
	}
	return expiring(fsm.EtcdCA) || expiring(fsm.KubernetesCA) || slices.ContainsFunc(fsm.RotatableKeys, afterRestore)
}

func (v *view) isCanary(h *fsm.Host) bool { return h.Wanted && v.spec.Policy.Canary.Has(h.Config) }

func (v *view) canaryFirst(a, b *fsm.Host) int { return firstIf(v.isCanary(a), v.isCanary(b)) }

// canaryVerdict says what the other hosts of a roll wait for: a canary, or else a moment. With neither, they wait for approval.
type canaryVerdict struct {
	passed bool
	behind *fsm.Host
	until  time.Time
}

func (v *view) checkCanaries(step rollStep) *obstacle {
	if v.spec.Policy.Canary == nil || v.isCanary(step.host) {
		return nil
	}
	verdict, known := v.scheduleMemo.canaries[step.roll]
	if !known {
		verdict = v.judgeCanaries(step)
		if v.scheduleMemo.canaries == nil {
			v.scheduleMemo.canaries = map[fsm.Roll]canaryVerdict{}
		}
		v.scheduleMemo.canaries[step.roll] = verdict
	}
	wait := func(why string) *obstacle {
		one := Wait{Host: step.host.ID, Why: why, Until: verdict.until, Roll: step.roll, NeedsApproval: verdict == canaryVerdict{}}
		return &obstacle{waits: []Wait{one}, deadline: verdict.until}
	}
	switch {
	case verdict.passed:
		return nil
	case verdict.behind != nil:
		return wait("the canary " + verdict.behind.ID.Name + " to go first, and be healthy").and(v.explainCanary(step, verdict.behind))
	case !verdict.until.IsZero():
		return wait("the canaries to stay healthy, until their time is over " + v.clock(verdict.until))
	}
	return wait("approval, after the canaries").and(blocked(cluster, reasonCanaryHeld,
		"the canaries have had a change and are healthy, and policy.canary has the other hosts wait for approval",
		fmt.Sprintf("check your workloads on the canaries; then: reckon approve %d --only canary", v.Revision.Number)))
}

// explainCanary has one watched that may be back by itself, and blocks one that maintenance keeps from getting through.
func (v *view) explainCanary(step rollStep, canary *fsm.Host) *obstacle {
	// A reboot and a run reach a host in maintenance too.
	reached := step.roll == fsm.RebootRoll || step.roll == fsm.RunRoll
	switch due := step.isDue(canary); {
	case canary.Maintenance == fsm.Drained && (!reached || !due):
		return inMaintenance(canary, "other hosts wait for it as their canary")
	case !due && v.mayRecoverFromTask(canary):
		return new(obstacle).shownBy(canary.ID)
	}
	return nil
}

func (v *view) judgeCanaries(step rollStep) canaryVerdict {
	record, policy := v.Rolls[step.roll], v.spec.Policy.Canary
	canaries := fsm.Where(v.Hosts, func(h *fsm.Host) bool { return v.isCanary(h) && step.takesPart(h) })
	// What is due on one that is out of reach is not known.
	pending := func(h *fsm.Host) bool { return !h.Identified() || step.isDue(h) }
	unwell := func(h *fsm.Host) bool {
		return !v.InHealth(h) || !joined(h) || awaitsHealth(h) || h.Rebooting()
	}
	dueAgain := func(h *fsm.Host) bool { return pending(h) && (h.Identified() || record.Revised) }
	switch {
	case record.Released && (record.Waived || !slices.ContainsFunc(canaries, dueAgain)):
		return canaryVerdict{passed: true}
	case slices.ContainsFunc(canaries, pending):
		return canaryVerdict{behind: fsm.First(canaries, pending)}
	case record.Tried.IsZero() || len(canaries) == 0:
		// The change is not for any of them.
		return canaryVerdict{passed: true}
	case slices.ContainsFunc(canaries, unwell):
		return canaryVerdict{behind: fsm.First(canaries, unwell)}
	case policy.Wait == config.CanaryApproval:
		return canaryVerdict{}
	}
	moments := []time.Time{record.Tried}
	for _, h := range canaries {
		moments = append(moments, h.Member.Since, h.Node.Since)
	}
	until := slices.MaxFunc(moments, time.Time.Compare).Add(policy.Wait.Duration())
	return canaryVerdict{passed: !v.before(until), until: until}
}

// etcdCannotWait reports whether the members' restarts are for a quota that fills up, or for keys that cannot wait.
func (v *view) etcdCannotWait() bool {
	return v.Alarmed(fsm.NoSpace) || v.Rolls[fsm.EtcdRoll].Urgent || v.keysCannotWait()
}

// taskIsScheduled reports whether the host's next task waits for a window or the canaries.
func (v *view) taskIsScheduled(h *fsm.Host) bool {
	a := v.agendaOf(h)
	return a != nil && a.disturbs(a.next(h), h) && a.checkSchedule(a.taskStep(a.next(h), h)) != nil
}

// etcdStep is a repair if the member stays unwell, or its quota is to be raised while that fills up.
// One missed answer, or the moments after a boot, must not let a change past the schedule.
func (v *view) etcdStep(h *fsm.Host) rollStep {
	return rollStep{
		host: h, roll: fsm.EtcdRoll, now: v.Overridden,
		planned:   (v.Serving(h) && !h.Member.Disrupted || v.before(memberDeadline(h)) || v.awaitsUpgrade(h)) && h.Member.Trial == nil && !v.etcdCannotWait(),
		takesPart: func(other *fsm.Host) bool { return other.Member.Wanted },
		isDue: func(other *fsm.Host) bool {
			return !other.Member.Voter || v.wantedFiles(other) == nil || !v.runsWanted(other) || other.Member.Unmoved
		},
	}
}

// awaitsUpgrade reports whether a voter has yet to get the file's version. That is never a repair, since it may not be possible to go back.
func (v *view) awaitsUpgrade(h *fsm.Host) bool {
	return h.Member.Voter && h.Member.Version != (config.Version{}) && h.Member.Version != v.spec.Etcd.Version && !v.Rolls[fsm.EtcdRoll].Begun[h.ID]
}

// nodeStep is that of the services which the node is to restart next.
func (v *view) nodeStep(h *fsm.Host, services []fsm.Service) rollStep {
	step := rollStep{host: h, roll: fsm.NodeRoll, now: v.Overridden}
	among := []fsm.Service{fsm.Containerd, fsm.Kubelet, fsm.Balancer}
	// It is a repair only if one of these very services fails. An API server's new minor version is none, since that cannot be taken back.
	fails := v.NodeUnhealthyReason(h) != "" && slices.ContainsFunc(services, func(service fsm.Service) bool { return !h.NodeSeen().Settled(service) }) &&
		(!isOfControlPlane(services) || v.olderAPIServer(h) == nil)
	staysUnwell := (fails || h.Node.Disrupted) && !v.before(v.nodeDeadline(h))
	step.planned = !staysUnwell && h.Node.Trial == nil && !v.keysCannotWait()
	if isOfControlPlane(services) {
		step.roll, among = fsm.ControlPlaneRoll, fsm.ControlPlane
		step.planned = step.planned && !v.lacksOnlyEndpoints(h, services) && (!slices.Contains(services, fsm.APIServer) || !v.knowsTooFewMembers(h))
	} else if v.Rolls[fsm.NodeRoll].Begun[h.ID] {
		step.planned = false
	}
	step.takesPart = func(other *fsm.Host) bool {
		return other.Node.Wanted && (step.roll == fsm.NodeRoll || other.WantsControlPlane())
	}
	step.isDue = func(other *fsm.Host) bool {
		return !other.Node.Started || v.wantedNodeFiles(other) == nil || len(v.outdatedServices(other, among...)) > 0
	}
	return step
}

// knowsTooFewMembers reports whether an API server knows no majority of the members that are to stay, and so holds up a change of those.
func (v *view) knowsTooFewMembers(h *fsm.Host) bool {
	if slices.Equal(h.NodeSeen().EtcdEndpoints, v.fleet.EtcdEndpoints) {
		// A restart would teach it nothing yet.
		return false
	}
	staying := v.wantedMembers()
	known := fsm.Where(staying, func(member *fsm.Host) bool { return slices.Contains(h.NodeSeen().EtcdEndpoints, member.ID.ClientURL()) })
	return len(staying) > 0 && len(known) < fsm.Quorum(len(staying))
}

func (v *view) rebootStep(h *fsm.Host) rollStep {
	asked := cmp.Or(h.Reboot, new(fsm.RebootRecord))
	if asked.Run != 0 {
		return rollStep{host: h, roll: fsm.RunRoll}
	}
	return rollStep{
		host: h, roll: fsm.RebootRoll, now: asked.Now,
		planned:   !h.Rebooting() && h.Maintenance != fsm.Drained && !v.Rolls[fsm.RebootRoll].Begun[h.ID],
		takesPart: func(other *fsm.Host) bool { return other.Reboot != nil || v.Rolls[fsm.RebootRoll].Begun[other.ID] },
		isDue:     func(other *fsm.Host) bool { return other.Reboot != nil },
	}
}

// isAboutToReboot is false while a reboot waits for the schedule, which may be for days.
func (v *view) isAboutToReboot(h *fsm.Host) bool {
	return h.Reboot != nil && v.checkSchedule(v.rebootStep(h)) == nil
}

// holdsTasks reports whether a new or changed task may have to wait on the host for a long time.
func (v *view) holdsTasks(h *fsm.Host) bool {
	record := v.Rolls[fsm.TaskRoll]
	return !v.Overridden && !v.nextWindow().IsZero() || !record.Tried.IsZero() && !record.Released && !v.isCanary(h)
}

// taskStep is that of a task which disturbs a host that serves.
func (a *agenda) taskStep(due *dueTask, h *fsm.Host) rollStep {
	if a.run != 0 {
		return a.runStep(h)
	}
	returning := a.at == config.AfterReady && h.Receipt(due.Name).Sequence < h.TaskHistory.Returned && h.Receipt(due.Name).Content == due.order.Content
	if due.order.Repairs || returning {
		return rollStep{}
	}
	down := h.Member.Voter && !a.Serving(h) || h.Node.Started && !h.NodeSeen().Runs(fsm.Kubelet)
	return rollStep{
		host: h, roll: fsm.TaskRoll, now: a.Overridden,
		planned: !down && !awaitsHealth(h) && !a.Rolls[fsm.TaskRoll].Begun[h.ID] && (!due.RunOnce || !a.hasBegun(due, h)),
		// A canary that has had a task, and is being rebuilt since, has shown nothing yet.
		takesPart: func(other *fsm.Host) bool { return a.InUse(other) || !a.Rolls[fsm.TaskRoll].Tried.IsZero() },
		isDue: func(other *fsm.Host) bool {
			return slices.ContainsFunc([]config.Point{config.BeforeInstall, config.AfterJoin, config.AfterReady}, func(at config.Point) bool {
				next := a.agendaAt(at).next(other)
				return next != nil && !next.order.Repairs && (at == a.at || a.agendaOf(other) == a.agendaAt(at))
			})
		},
	}
}

func (a *agenda) runStep(h *fsm.Host) rollStep {
	return rollStep{
		host: h, roll: fsm.RunRoll, now: a.Run.Now,
		planned:   h.Maintenance != fsm.Drained && !a.Rolls[fsm.RunRoll].Begun[h.ID],
		takesPart: func(other *fsm.Host) bool { return slices.Contains(a.hosts, other) },
		isDue:     func(other *fsm.Host) bool { return !a.isThrough(other) },
	}
}

// CanaryHeld is the reason of the block that asks for approval after the canaries.
const CanaryHeld = string(reasonCanaryHeld)
