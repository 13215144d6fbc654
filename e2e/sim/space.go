package sim

import (
	"errors"
	"fmt"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

const (
	quotaFlag          = "quota-backend-bytes"
	defaultQuota int64 = 2 << 30
)

// database is what every member of a cluster holds, in bytes.
type database struct {
	// history is what a compaction frees.
	live, history int64
	noSpace       bool
}

func (d *database) inUse() int64 { return d.live + d.history }

// size returns that of the member's file, which only defragmenting shrinks.
func (m *member) size() int64 {
	m.file = max(m.file, m.cluster.inUse())
	return m.file
}

// write is a client's write, which raises NOSPACE if it finds a member's file over that member's quota.
func (c *cluster) write() {
	for _, m := range c.members {
		c.noSpace = c.noSpace || m.serves() && m.size() > m.process().flags.quota
	}
}

func judgeSpace(answer *fsm.Answer, m *member, spec *config.Cluster) {
	if m.cluster.write(); m.cluster.noSpace {
		answer.Alarms = []fsm.Alarm{fsm.NoSpace}
	}
	answer.JudgeSize(m.size(), m.cluster.inUse(), render.Quota(spec.Etcd))
}

// The scripts here follow those of drivers/etcd/upkeep.sh.

func (c *command) defragment() error {
	local := c.runner.listener(c.Authority)
	if local == nil {
		return errNoQuorum
	}
	c.checkStop()
	p, takes := local.process(), c.upTo(20*time.Second)
	p.defragmenting = true
	c.after(takes, func() {
		if p.defragmenting = false; local.process() == p {
			local.file = 0
		}
		c.react()
	})
	c.react()
	if err := c.work(takes + time.Millisecond); err != nil || local.process() == p {
		return err
	}
	return errors.New("etcd stopped meanwhile")
}

func (c *command) compact() error {
	return c.etcdctl(0, func(local *member) error {
		cluster := local.cluster
		if !c.KeepRecent && !c.ledger.keptRecent {
			c.violate(recentKept, "all history goes, and nobody has tried whether the older half is enough")
		}
		// Each byte of the history counts as a revision. The log's revisions are others, so KeepFrom is left out.
		kept := cluster.history - (fsm.Action{KeepRecent: c.KeepRecent}).CompactsTo(0, cluster.history)
		cluster.free(&cluster.history)
		cluster.history, c.ledger.keptRecent = kept, true
		return nil
	})
}

func (c *command) disarm() error {
	return c.etcdctl(0, func(local *member) error {
		local.cluster.noSpace = false
		return nil
	})
}

// free empties a share of the database, and leaves the files as large as they were.
func (c *cluster) free(share *int64) {
	for _, m := range c.members {
		m.size()
	}
	*share = 0
}

// fillDatabase has clients write until the database is fragmented, or mostly live data, or over its quota with history or with live data.
func (s *sim) fillDatabase(*task) {
	c := s.current()
	if c == nil || c.leader == nil || c.noSpace {
		return
	}
	switch s.IntN(4) {
	case 0:
		c.history = defaultQuota / 2
		c.free(&c.history)
	case 1:
		c.history = defaultQuota + 1
	case 2:
		c.live = defaultQuota / 10 * 6
	default:
		c.live = defaultQuota + 1
	}
	c.write()
	s.disturb("clients write much (live %d MiB, history %d MiB, NOSPACE: %t)", c.live>>20, c.history>>20, c.noSpace)
}

// makeRoom does one of the two things that the block for a full database asks for.
func (s *sim) makeRoom(file *config.Cluster) {
	if c := s.current(); c != nil && s.chance(0.5) {
		c.free(&c.live)
		s.disturb("the operator deletes keys")
		return
	}
	file.Etcd.Args[quotaFlag] = fmt.Sprint(4 * defaultQuota)
}

// checkSteadyWriter has a client overwrite its keys in a cluster that has converged, at a pace that would fill the room that is left in two minutes.
func (s *sim) checkSteadyWriter(t *task) {
	c, quota := s.current(), render.Quota(s.ledger.spec.Etcd)
	if c == nil || s.ledger.spec.Etcd.External != nil || !s.withUpkeep || !s.chance(0.2) || c.inUse() > quota/10*8 ||
		c.count(func(m *member) bool { return !s.up(m) || m.process().flags.quota != quota }) > 0 {
		return
	}
	pace := (quota - c.inUse()) / 120
	s.disturb("a client writes %d MiB a second", pace>>20)
	for range 200 {
		c.history += pace
		s.ledger.forgetRepeats()
		if c.write(); c.noSpace {
			s.violate(roomKept, "etcd refuses writes, with %d MiB of history", c.history>>20)
		}
		t.sleep(time.Second)
	}
	s.awaitRest(t)
}
