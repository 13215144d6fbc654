package ssh

import (
	"testing"
	"time"
)

func TestWatchTellsWhetherTheConnectionWasSteady(t *testing.T) {
	for name, test := range map[string]struct {
		befall func(f *fixture, s *server)
		want   bool
	}{
		"idle":   {func(f *fixture, _ *server) { time.Sleep(f.pool.limits.stall) }, true},
		"silent": {func(f *fixture, s *server) { s.fallSilent(); time.Sleep(f.pool.limits.stall) }, false},
		"stalled and back": {func(f *fixture, s *server) {
			s.stall(f.pool.limits.stall)
			time.Sleep(f.pool.limits.stall / 2)
		}, false},
		"closed and replaced": {func(f *fixture, s *server) { s.hangUp(); f.works(s.target()) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.pool.limits.fresh = 0
			s := f.server()
			f.works(s.target())
			steady := f.pool.Client(s.target()).Watch()
			test.befall(f, s)
			equal(t, "steady", steady(), test.want)
		})
	}
}
