package fsm

import (
	"testing"

	"github.com/reckon/reckon/config"
)

func TestNewStorageFormatIsNewsOnlyIfAnUpgradeMayDependOnIt(t *testing.T) {
	minor := func(number int) config.Version {
		if number == 0 {
			return config.Version{}
		}
		return config.Version{Major: 3, Minor: number}
	}
	for name, test := range map[string]struct {
		runs, wanted, was, is int
		news                  bool
	}{
		"a joiner settles":            {runs: 6, wanted: 6, was: 5, is: 6},
		"a joiner skips a format":     {runs: 7, wanted: 7, was: 5, is: 7},
		"a founder settles":           {runs: 6, wanted: 6, is: 6},
		"an upgrade waits for it":     {runs: 6, wanted: 7, was: 5, is: 6, news: true},
		"it would hold an upgrade up": {runs: 6, wanted: 6, is: 5, news: true},
	} {
		d := draftOf("a")
		d.Spec().Etcd.Version = minor(test.wanted)
		see := func(storage int) {
			d.Observe(d.Hosts[0], &Observation{MachineID: "a", Answer: &Answer{Version: minor(test.runs), Storage: minor(storage)}})
		}
		see(test.was)
		before := d.Sequence
		if see(test.is); (d.Sequence != before) != test.news {
			t.Errorf("%s: %d events were recorded", name, d.Sequence-before)
		}
	}
}
