package sim

import (
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// No member is restarted into a version that is two minors ahead of the cluster's data.
const minorByMinor rule = "minor-by-minor"

// migrationTime is how long after its last member etcd moves its data to a new minor's format.
const migrationTime = 8 * time.Second

// firstPatches holds the version at which the operator enters each minor.
var firstPatches = map[int]config.Version{5: {Major: 3, Minor: 5, Patch: 32}, 6: {Major: 3, Minor: 6, Patch: 17}, 7: {Major: 3, Minor: 7, Patch: 4}}

// migrate lets the format of a cluster's data follow its oldest member.
func (s *sim) migrate(c *cluster) {
	if c.leader == nil || c.migrating {
		return
	}
	if c.format == 0 {
		c.format = c.leader.process().version().Minor
	}
	if slices.ContainsFunc(c.members, func(m *member) bool { return m.minor <= c.format }) {
		return
	}
	c.migrating = true
	s.after(migrationTime, func() {
		c.format, c.migrating = c.format+1, false
		s.react()
	})
}

// storage returns what the member says of that format, which it does from 3.6 on.
func (m *member) storage() config.Version {
	if m.minor < 6 || m.cluster.format == 0 {
		return config.Version{}
	}
	return config.Version{Major: 3, Minor: m.cluster.format}
}

func (s *sim) checkVersion(action fsm.Action, version config.Version, c *cluster) {
	if c.format != 0 && version.Minor > c.format+1 {
		s.violate(minorByMinor, "%s is to start as %s, and the cluster's data is still that of 3.%d", action.Host.Name, version, c.format)
	}
}

// upgradeAllTheWay edits the version again as soon as reckon takes the edit.
func (s *sim) upgradeAllTheWay(t *task) {
	for tries := 0; tries < 12 && s.file.Etcd.Version.Minor < 7 && !s.faultsOver; tries++ {
		next := clone(s.file)
		next.Etcd.Version = firstPatches[next.Etcd.Version.Minor+1]
		s.save(t, next)
		t.sleep(s.between(0, 4*time.Second))
	}
}
