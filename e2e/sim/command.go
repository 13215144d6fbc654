package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// command is a script on a host. It outlives its connection and the daemon, but
// not its expiry or a power cut.
type command struct {
	*job
	boots   int
	expires time.Time
	// foundUnclaimed says that the host bore no claim of this log when the command was sent, and so had no fence for an observation to raise.
	foundUnclaimed bool
}

type script func(*command) error

var (
	errKilled    = errors.New("the command was killed")
	errUnclaimed = errors.New("the host has lost its claim")
)

// run checks the gate, if the action has one, and then sends the script that gives the action its effect.
func (j *job) run(script script) error {
	if err := j.checkGate(); err != nil {
		return err
	}
	return j.send(j.Verb.Linger(), script)
}

func (j *job) runSlowly(script script) error { return j.send(j.Verb.Timeout(), script) }

func (j *job) send(limit time.Duration, script script) error {
	m := j.runner
	if failure := j.logIn(j.task, m, j.Targets[j.Runner()]); failure != nil {
		return errors.New(failure.Reason)
	}
	if j.awaitThaw(); j.orphaned() {
		return errKilled
	}
	j.checkLease()
	c := &command{j, m.boots, time.Now().Add(limit), m.claim == nil || m.claim.Log != j.Claim.Log}
	delay := j.latency()
	if j.chance(j.faultRates.lateCommand) {
		delay = j.between(0, 90*time.Second) >> j.IntN(4)
		j.tell("fault", "%s %s is held up for %s", j.Verb, j.Host.Name, delay)
		j.after(j.between(0, 15*time.Second), j.hangUp)
	}
	err := c.work(delay)
	if err == nil {
		err = c.execute(script)
	}
	if !m.reachable() || m.boots != c.boots || j.chance(j.faultRates.lostAnswer) {
		j.task.sleep(j.upTo(15 * time.Second))
		j.hangUp()
	}
	return err
}

func (c *command) execute(script script) error {
	m := c.runner
	if !c.task.await(10*time.Second, func() bool { return m.lock == nil }) {
		return errors.New("another command of reckon is still running on the host")
	}
	if c.dead() {
		return errKilled
	}
	if err := c.admit(); err != nil {
		if errors.Is(err, errUnclaimed) && (c.Verb == fsm.Clean || c.Verb == fsm.CleanNode) {
			return nil
		}
		return err
	}
	c.checkStillOpen()
	claim := c.Claim
	claim.Member = c.Verb.OfMember() || c.claims(events.KindMember) || m.claimedFor(fsm.Clean)
	claim.Node = c.Verb.OfNode() || c.claims(events.KindNode) || m.claimedFor(fsm.CleanNode)
	m.lock, m.claim = c, &claim
	defer func() {
		if m.lock == c {
			m.lock = nil
		}
		c.noteEffect()
		c.react()
		c.checkTrust()
	}()
	if err := c.step(); err != nil {
		return err
	}
	if err := script(c); err != nil {
		return err
	}
	return c.step()
}

func (c *command) admit() error {
	switch m := c.runner; {
	case m.machineID != c.Targets[c.Runner()].MachineID:
		return errors.New("this is another machine")
	case m.claim == nil:
	case !heldBy(m.claim, c.ClusterContext):
		return errors.New("the host is held by another cluster")
	case m.claim.Log == c.Claim.Log && m.claim.Fence > c.Claim.Fence:
		return errors.New("the host has moved on")
	}
	// A node's files are evidence enough for its clean-up.
	takes := c.Verb == fsm.IssueCerts || c.Verb == fsm.CertifyNode || c.Verb == fsm.CleanNode && c.runner.nodeFiles[fsm.FileHostSetup] != nil
	if !takes && !c.claims(events.KindMember, events.KindNode) && !c.runner.claimedFor(c.Verb) {
		return errUnclaimed
	}
	return nil
}

func heldBy(claim *fsm.Claim, clusterContext reconciler.ClusterContext) bool {
	return claim.Log == clusterContext.Claim.Log || slices.Contains(clusterContext.Inherited, claim.Log)
}

func (c *command) dead() bool { return c.runner.boots != c.boots || !time.Now().Before(c.expires) }

// work lets time pass, and fails if the command did not live through it.
func (c *command) work(duration time.Duration) error {
	c.task.sleep(max(0, min(duration, time.Until(c.expires))))
	if c.dead() {
		return errKilled
	}
	return nil
}

// step is a point at which a script may fail, with what came before it done.
func (c *command) step() error {
	if c.chance(c.faultRates.failedCommand / 2) {
		return errors.New("it failed by chance")
	}
	return nil
}

// pause is work, then a step.
func (c *command) pause(duration time.Duration) error {
	if err := c.work(duration); err != nil {
		return err
	}
	return c.step()
}
