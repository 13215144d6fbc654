package sim

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// What a script does is told by the end of its text.
const (
	// brokenScript fails everywhere.
	brokenScript = "; false"
	// stoppingScript takes etcd, the API server and the kubelet down for some seconds.
	stoppingScript = "; stop"
	// lateScript ends at once, and has that happen a moment later.
	lateScript = "; stop later"
	// fleetingScript does work that is soon undone.
	fleetingScript = "; fleeting"
)

// taskDisk is what tasks leave on a host.
type taskDisk struct {
	receipts map[string]receipt
	// works holds the tasks whose work is in place, which is what their checks test.
	works map[string]bool
}

// receipt also holds the script that it is for, so that the checks need not trust its digest.
type receipt struct {
	fsm.Receipt
	script string
	// changed is when that took the place of another, or zero.
	changed time.Time
}

func newTaskDisk() taskDisk { return taskDisk{map[string]receipt{}, map[string]bool{}} }

// probeTasks follows drivers/task/probe.sh.
func (m *machine) probeTasks(visit reconciler.Visit, seen *fsm.Observation) {
	seen.Facts, seen.Receipts = &fsm.Facts{System: "linux", Hostname: m.name}, map[string]fsm.Receipt{}
	if m.claim == nil || m.claimedByOther() {
		return
	}
	for name, found := range m.receipts {
		seen.Receipts[name] = found.Receipt
	}
	for _, step := range visit.Checks {
		if !m.works[step.Name] && m.claim.Log == visit.Claim.Log {
			seen.FailedChecks = append(seen.FailedChecks, step.Name)
		}
	}
}

// doTask follows reconciler/live/task.go: one command runs the task, and another leaves its receipt.
func (j *job) doTask() error {
	outcome, left := &events.Task{Outcome: events.OutcomeSkipped}, receipt{script: taskNamed(j.Spec, j.Task.Name).Script}
	j.yield.Task = outcome
	if skip := j.Task.Skip; skip != nil {
		left.Receipt = *skip
	} else {
		j.beginCheck()
		if err := j.checkGate(); err != nil {
			return &reconciler.Fault{Err: err, Refused: true}
		}
		err := j.send(j.Linger(), func(c *command) (err error) {
			outcome.Outcome, err = c.runTask()
			return err
		})
		switch {
		case err != nil:
			return err
		case outcome.Outcome == "":
			j.yield.Task = nil
			return nil
		case outcome.Outcome == events.OutcomeFailed:
			return &reconciler.Fault{Err: errors.New("it ended with status 1"), Task: outcome}
		case outcome.Outcome == events.OutcomeSkipped && j.Task.Repairs:
			return nil
		}
		left.Outcome = outcome.Outcome
	}
	left.Content, left.Log, left.Sequence = j.Task.Content, j.Claim.Log, j.Claim.Fence
	return j.send(fsm.SkipTask.Linger(), func(c *command) error {
		was := c.runner.receipts[c.Task.Name]
		if left.changed = was.changed; was.script != "" && was.script != left.script && left.RanOn == "" {
			left.changed = time.Now()
		}
		c.runner.receipts[c.Task.Name] = left
		return nil
	})
}

// runTask returns no outcome where only the check was to run, and has failed.
func (c *command) runTask() (events.TaskOutcome, error) {
	m, step := c.runner, c.Step
	if c.Task.Checks && step.Check != "" && m.works[step.Name] {
		return events.OutcomeSkipped, nil
	}
	if c.Verb == fsm.CheckTask {
		return "", nil
	}
	c.checkBare()
	c.checkDrainedForTask()
	restart := func() {}
	if strings.HasSuffix(step.Script, stoppingScript) {
		c.checkTaskStop()
		restart = c.stopServices(m)
	}
	if err := c.work(c.upTo(step.Timeout.Duration - time.Second)); err != nil {
		return "", err
	}
	restart()
	c.startBackgroundWork(step.Script)
	switch fails := strings.HasSuffix(step.Script, brokenScript) || c.chance(c.faultRates.failedCommand); {
	case !fails:
		m.works[step.Name] = true
		m.wantsReboot = m.wantsReboot || c.withSchedule && c.Task.Run != 0 && c.chance(0.4)
		return events.OutcomeSucceeded, nil
	case step.IgnoreErrors && c.Task.Last:
		return events.OutcomeIgnored, nil
	}
	return events.OutcomeFailed, nil
}

// startBackgroundWork starts what a script leaves running when it ends.
func (c *command) startBackgroundWork(script string) {
	s, m, name, boots := c.sim, c.runner, c.Step.Name, c.runner.boots
	switch {
	case strings.HasSuffix(script, fleetingScript):
		s.after(time.Second+s.upTo(5*time.Second), func() { delete(m.works, name) })
	case strings.HasSuffix(script, lateScript) && c.Task.Gated:
		alone, ended := s.undisturbed(), time.Now()
		s.after(time.Second+s.upTo(4*time.Second), func() {
			if m.boots == boots {
				s.checkLateStop(m, alone && s.disturbed.Before(ended) && s.ledger.editsAndRequests <= 1)
				s.after(6*time.Second+s.upTo(5*time.Second), s.stopServices(m))
			}
		})
	}
}

// stopServices returns what starts them again, unless the host has lost power by then.
func (s *sim) stopServices(m *machine) (restart func()) {
	boots, member, kubelet := m.boots, m.process != nil, m.services[fsm.Kubelet] != nil
	s.tell("model", "a task stops the services of %s", m)
	if member {
		s.stopUnit(m)
	}
	if kubelet {
		s.stopNodeUnit(m, fsm.Kubelet)
		delete(m.services, fsm.APIServer)
		s.reactNodes()
	}
	return func() {
		if m.boots == boots && member && m.enabled {
			s.startUnit(m)
		}
		if m.boots == boots && kubelet && m.units[fsm.Kubelet] {
			s.startNodeUnit(m, fsm.Kubelet)
		}
	}
}

// claims reports whether the action is a task that takes the claim for one of those machines.
func (j *job) claims(kinds ...events.Kind) bool {
	return j.Task != nil && slices.Contains(kinds, j.Task.Claims)
}
