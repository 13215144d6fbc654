package sim

import (
	"slices"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/gate"
)

// These checks judge an action by the truth, at the moment that it takes effect.

// overtaken reports whether a fault has struck since the job made sure of live
// etcd. No check can close that gap, so reckon is not blamed for it.
func (j *job) overtaken() bool { return !j.disturbed.Before(j.gated) }

func (c *command) checkStillOpen() {
	_, open := c.ledger.open[c.Claim.Fence]
	// A transfer may end late, since it disturbs nothing. A host without a claim has no fence to raise.
	transfer := c.expires.Sub(c.gated) >= c.Verb.Timeout()
	// Nor does a log that is inherited close what its original had begun.
	// And a claim that is still the original's holds no fence of this log.
	inherited := c.runner.claim != nil && c.runner.claim.Log != c.Claim.Log
	if !open && !transfer && !c.foundUnclaimed && !inherited && c.Claim.Fence > c.ledger.imported {
		c.violate(settledForGood, "%s %s begins on its host after the log has closed it", c.Verb, c.Host.Name)
	}
}

// up reports whether a voter can be counted on.
func (s *sim) up(m *member) bool {
	for host := range s.ledger.drained {
		if host.PeerURL() == m.url {
			return false
		}
	}
	return m.inTouch() && !m.home.goingDown && !m.process().defragmenting
}

// checkTakeDown holds the one gate: so many others must be up if the member was serving.
func (j *job) checkTakeDown(m *member, need int) {
	c := m.cluster
	if c != j.current() || !m.serves() || m.process().inTouch.After(j.gated) || j.overtaken() {
		return
	}
	others := c.count(func(other *member) bool { return other != m && j.up(other) })
	if others < need {
		j.violate(quorumKept, "%s takes %s down with %d other voters up, of %d in all", j.Verb, j.Host.Name, others, c.voters())
	}
	brief := j.Verb == fsm.Defragment && j.reportedSize < gate.SmallDatabase
	if c.leader == m && !brief && others > 0 && c.elected.Before(j.gated) && (j.listenerOf(j.Host) != nil || j.observations[j.Host].serving()) {
		j.violate(handOver, "%s takes the leader %s down", j.Verb, j.Host.Name)
	}
}

func (j *job) checkStop() {
	if p := j.subject.process; p != nil {
		// One or two voters cannot avoid a pause.
		voters := p.member.cluster.voters()
		j.checkTakeDown(p.member, min(majority(voters), voters-1))
	}
}

func (j *job) checkDrain() {
	if p := j.subject.process; p != nil && (p.member.url == j.Host.PeerURL() || j.observed[j.Host].Observation != nil) {
		j.checkStop()
	}
}

func (c *command) checkRemoval(leaver *member) {
	c.checkTakeDown(leaver, majority(leaver.cluster.voters()-1))
}

func (c *command) checkPromotion(learner *member) {
	switch cluster := learner.cluster; {
	case c.overtaken():
	case !learner.inTouch():
		c.violate(promoteWhenReady, "%s is promoted while it is out of touch", c.Host.Name)
	case cluster.count(c.up)+1 < majority(cluster.voters()+1):
		c.violate(quorumKept, "%s is promoted into a cluster that then has no quorum to count on", c.Host.Name)
	}
}

func (c *command) checkFounding(founded *cluster) {
	for _, other := range c.clusters {
		if other != founded && !other.restored && other.ca == founded.ca && slices.ContainsFunc(other.founders, func(m *member) bool { return m.hasReceipt }) {
			c.violate(foundOnce, "%s founds cluster %s after cluster %s", c.Host.Name, founded.id, other.id)
		}
	}
}

func (c *command) checkBirth(m *member) {
	if m.hasReceipt {
		c.violate(noAmnesia, "%s starts as member %s again, without the data that it had", c.Host.Name, m.id)
	}
}

func (c *command) checkSetAside() {
	m := c.runner
	needed := func(held *member) bool { return held.cluster == c.current() && !held.removed }
	wal := m.disk().wal
	if wal != nil && wal.givenUp {
		return
	}
	if wal != nil && wal.damaged && c.Damaged {
		// The operator may have destroyed the cluster meanwhile.
		if cluster := c.current(); cluster != nil && !c.overtaken() && cluster.count(c.up) < majority(cluster.voters()) {
			c.violate(dataKept, "%s on %s takes damaged data away, and the others are no majority", c.Verb, c.Host.Name)
		}
		return
	}
	if c.disturbed.Before(c.observed[c.Host].probed) && (wal != nil && needed(wal.member) || m.process != nil && needed(m.process.member)) {
		c.violate(dataKept, "%s on %s stops a member or takes its data", c.Verb, c.Host.Name)
	}
}

// foreignCA marks what was never reckon's.
const foreignCA fsm.Digest = "foreign"

func (m *machine) claimedByOther() bool { return m.claim != nil && m.claim.Cluster != clusterName }

func (m *machine) foreign() bool {
	wal := m.volume.wal
	return m.claimedByOther() || !m.unmounted && wal != nil && wal.member.cluster.ca == foreignCA
}
