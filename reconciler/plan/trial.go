package plan

import (
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// watchTrials keeps an eye on the first host of a roll. One that is not healthy is for other rules to explain.
func watchTrials(p *planner) {
	for _, h := range p.Hosts {
		for _, machine := range h.Trials() {
			if ends := p.TrialEnds(h, machine); !ends.IsZero() {
				p.before(ends)
				p.watch(h, p.settleTime().String()+" of health, as the first host of a roll")
			}
		}
	}
}

func (p *planner) settleTime() config.Duration {
	return config.Duration{Duration: p.spec.Policy.SettleTime()}
}

// unproven returns those of the services that the roll has yet to try on a first host.
func (p *planner) unproven(services ...fsm.Service) []fsm.Service {
	return filter(services, func(service fsm.Service) bool {
		return p.settleTime().Duration > 0 && !slices.Contains(p.Proved, service)
	})
}

// goFirst puts a restart's host on trial, if the roll has yet to prove itself.
func (p *planner) goFirst(action *fsm.Action, services ...fsm.Service) {
	if action.First = p.unproven(services...); len(action.First) > 0 {
		action.Why += "; it goes first, and must stay healthy for " + p.settleTime().String()
	}
}
