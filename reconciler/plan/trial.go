package plan

import (
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// watchTrials has the first host of a roll observed often. One that is not healthy is for other rules to explain.
func watchTrials(v *view, d *decision) {
	for _, h := range v.Hosts {
		for _, machine := range h.Trials() {
			if ends := v.TrialEnds(h, machine); !ends.IsZero() {
				d.wakeAt(ends)
				d.watch(h, v.settleTime().String()+" of health, as the first host of a roll")
			}
		}
	}
}

func (v *view) settleTime() config.Duration {
	return config.Duration{Duration: v.spec.Policy.SettleTime()}
}

// unprovenServices returns those of the services that the roll has yet to try on a first host.
func (v *view) unprovenServices(services ...fsm.Service) []fsm.Service {
	return fsm.Where(services, func(service fsm.Service) bool {
		return v.settleTime().Duration > 0 && !slices.Contains(v.Proved, service)
	})
}

// putOnTrial puts a restart's host on trial, if the roll has yet to prove itself.
func (v *view) putOnTrial(action *fsm.Action, services ...fsm.Service) {
	if action.First = v.unprovenServices(services...); len(action.First) > 0 {
		action.Why += "; it goes first, and must stay healthy for " + v.settleTime().String()
	}
}
