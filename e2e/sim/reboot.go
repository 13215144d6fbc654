package sim

import (
	"time"

	"github.com/reckon/reckon/reconciler"
)

func (j *job) reboot() error {
	j.beginCheck()
	return j.run((*command).reboot)
}

// reboot follows drivers/host/reboot.sh: the host goes down only after the script has answered.
func (c *command) reboot() error {
	s, m := c.sim, c.runner
	if m.boot() != c.Targets[c.Host].Boot || m.goingDown {
		return nil
	}
	c.checkReboot()
	c.checkRebootIsWanted()
	m.goingDown = true
	s.after(time.Second+s.upTo(20*time.Second), func() {
		if !m.goingDown {
			return
		}
		s.powerOff(m)
		if s.chance(0.1) && !s.faultsOver {
			s.disturb("%s does not come back from its reboot", m)
			return
		}
		s.tell("model", "%s goes down to reboot", m)
		s.after(time.Second+s.upTo(2*time.Minute), func() { s.powerOn(m) })
	})
	return nil
}

func (s *sim) askForReboot(t *task) {
	nodes := named(pick(s.random, "*", pick(s.random, s.file.Nodes...).Name))
	if s.ask(t, reconciler.Request{Op: reconciler.OpReboot, Nodes: nodes}); s.chance(0.15) && s.faultEnds(t) {
		s.ask(t, reconciler.Request{Op: reconciler.OpUncordon, Nodes: nodes})
	}
}
