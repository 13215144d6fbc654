package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// The scripts here follow those of drivers/etcd/member.sh.

var (
	errNoWAL       = errors.New("the data folder holds no write-ahead log")
	errDidNotStart = errors.New("etcd did not start")
	errNoQuorum    = errors.New("context deadline exceeded")
)

func (c *command) certify() error {
	m := c.runner
	maps.Copy(m.files, c.Authority.Files)
	m.exposed = slices.DeleteFunc(m.exposed, func(managed fsm.ManagedFile) bool { return !slices.Contains(fsm.Setup, managed) })
	m.certificates, m.signer = map[fsm.ManagedFile]fsm.Certificate{}, c.Authority.Issuer(fsm.FileCA)
	for _, leaf := range fsm.Leaves {
		m.certificates[leaf] = fsm.Certificate{
			Issuer: m.signer, Names: render.Names(c.Spec.Etcd, c.Host, leaf),
			NotAfter: notAfter(c.Spec.Certificates.Validity.Duration),
		}
	}
	return nil
}

func (c *command) checkFlags() error {
	if slices.Contains(c.Files, fsm.FileFlags) && flawOf(c.Spec) == unknownFlag {
		return &reconciler.Fault{Err: errors.New("etcd refuses its flags"), Fix: "correct etcd.args in the file"}
	}
	return nil
}

func (c *command) putFiles() {
	if len(c.Files) == 0 {
		return
	}
	m, want := c.runner, render.Digests(c.Spec.Etcd, c.Host, c.Authority, c.Programs)
	c.flags[want[fsm.FileFlags]] = flags{c.Host.PeerURL(), flawOf(c.Spec), render.Quota(c.Spec.Etcd), fmt.Sprint(c.Spec.Etcd.Args)}
	for _, managed := range c.Files {
		m.files[managed] = want[managed]
	}
	m.exposed = slices.DeleteFunc(m.exposed, func(managed fsm.ManagedFile) bool { return slices.Contains(c.Files, managed) })
}

func (c *command) enableUnit() { c.runner.enabled = c.runner.files[fsm.FileUnit] != "" }

func (c *command) install() error {
	if err := c.checkFlags(); err != nil {
		return err
	}
	c.putFiles()
	if err := c.step(); err != nil {
		return err
	}
	c.enableUnit()
	return nil
}

func (c *command) found() error {
	return c.firstStart(c.Founding.Token, func() *member {
		cluster := c.foundedBy(c.Founding, family(c.runner.files[fsm.FileCA]))
		c.checkFounding(cluster)
		self := cluster.founderAt(c.Host)
		if self.started && !self.removed && cluster.contact(c.runner) != nil {
			return nil // "member has already been bootstrapped"
		}
		return self
	})
}

func (c *command) join() error {
	return c.firstStart(c.Member.String(), func() *member {
		i := slices.IndexFunc(c.clusters, func(cluster *cluster) bool { return cluster.id == c.Membership.Cluster && !cluster.rival })
		cluster := c.clusters[i]
		unlisted := func(m *member) bool {
			return !slices.ContainsFunc(c.Membership.Peers, func(peer fsm.Peer) bool { return peer.URL == m.url })
		}
		if cluster.contact(c.runner) == nil || len(cluster.members) != len(c.Membership.Peers) || cluster.find(unlisted) != nil {
			return nil
		}
		return cluster.at(c.Host)
	})
}

// firstStart starts etcd with a ticket. bootstrap returns the member that etcd then takes itself to be.
func (c *command) firstStart(ticket string, bootstrap func() *member) error {
	m := c.runner
	switch {
	case m.disk().wal != nil || m.process != nil:
		return errors.New("etcd has data or is running, so it is not started afresh")
	case m.born == ticket:
		return errors.New("this member has run before")
	case !c.canRun(m):
		return errDidNotStart
	}
	self := bootstrap()
	if self == nil {
		return errDidNotStart
	}
	c.checkBirth(self)
	m.disk().wal = &wal{member: self}
	err := c.start()
	if m.boots == c.boots && m.disk().wal != nil {
		m.born, self.hasReceipt = ticket, true
	}
	return err
}

func (c *command) start() error {
	m := c.runner
	if m.disk().wal == nil {
		return errNoWAL
	}
	c.enableUnit()
	if !c.startUnit(m) && (c.flags[m.files[fsm.FileFlags]].flaw != fatalFlag || !c.lateDeath) {
		return errDidNotStart
	}
	c.task.await(min(3*time.Second, time.Until(c.expires)), func() bool { return m.process == nil || m.process.ready })
	return c.work(0)
}

func (c *command) restart() error {
	m := c.runner
	if m.disk().wal == nil {
		return errNoWAL
	}
	c.putFiles()
	if err := c.step(); err != nil {
		return err
	}
	c.checkStop()
	c.checkSettled(m.disk().wal.member)
	c.stopUnit(m)
	m.disk().wal.member.disrupted = true
	if err := c.pause(c.upTo(5 * time.Second)); err != nil {
		return err
	}
	return c.start()
}

func (c *command) setAside() error {
	c.checkWrites()
	c.checkSetAside()
	c.stopUnit(c.runner)
	if err := c.step(); err != nil {
		return err
	}
	c.runner.disk().wipe()
	return nil
}

func (c *command) clean() error {
	if err := c.setAside(); err != nil {
		return err
	}
	m := c.runner
	m.files, m.certificates, m.exposed, m.enabled = fsm.Digests{}, nil, nil, false
	if err := c.step(); err != nil {
		return err
	}
	m.born, m.disk().prepared = "", nil
	m.release(fsm.Clean)
	return nil
}

// etcdctl has the local member make a change, and waits out the refusals that pass by themselves.
func (c *command) etcdctl(timeout time.Duration, change func(local *member) error) error {
	m := c.runner
	if m.files[fsm.FileEtcdctl] == "" || !m.has(fsm.FileClientCert) {
		return errors.New("etcdctl cannot be run")
	}
	for deadline := time.Now().Add(timeout); ; {
		err := errNoQuorum
		if local := m.listener(c.Authority); local != nil && local.serves() {
			err = change(local)
		}
		passing := []error{errNoQuorum, errUnhealthy, errNotInSync, errNotStarted}
		if !slices.Contains(passing, err) || time.Now().After(deadline) {
			return err
		}
		if err := c.work(time.Second); err != nil {
			return err
		}
	}
}

func (c *command) snapshot() error {
	return c.etcdctl(0, func(local *member) error {
		local.cluster.snapshot = time.Now()
		return nil
	})
}

func (c *command) addLearner() error {
	return c.etcdctl(12*time.Second, func(local *member) error { return c.sim.addLearner(local, c.Host) })
}

func (c *command) promote() error {
	return c.etcdctl(2*time.Second, func(local *member) error {
		learner := local.cluster.byID(c.Member)
		if learner == nil {
			return errors.New("etcdserver: member not found")
		}
		if !learner.learner {
			return nil
		}
		if err := local.cluster.refusalToPromote(learner); err != nil {
			return err
		}
		c.checkPromotion(learner)
		learner.learner = false
		c.react()
		return nil
	})
}

func (c *command) remove() error {
	return c.etcdctl(12*time.Second, func(local *member) error {
		leaver := local.cluster.byID(c.Member)
		if leaver == nil {
			return nil
		}
		if err := local.cluster.refusalToRemove(local, leaver); err != nil {
			return err
		}
		c.checkRemoval(leaver)
		c.checkAPIServers(leaver)
		c.sim.remove(leaver)
		return nil
	})
}
