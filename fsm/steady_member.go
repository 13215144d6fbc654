package fsm

import (
	"slices"
	"time"
)

// steadyMember keeps one fault of a member from being news over and over.
func (d *Draft) steadyMember(h *Host, seen *Observation) *Observation {
	before, steady := h.Observation, *seen
	switch crashing := seen.Stability == Unstable; {
	case before.Stability != seen.Stability:
	case crashing && (seen.LastWords == "" || sameWords(before.LastWords, seen.LastWords) && before.Damaged == seen.Damaged):
		steady.LastWords, steady.Damaged = before.LastWords, before.Damaged
	case !crashing && before.LastWords != "" && seen.Complains() && !h.Stale:
		// A member that runs without serving logs one thing after another.
		steady.LastWords = before.LastWords
	}
	toVoters := slices.DeleteFunc(slices.Clone(before.Links), func(link Link) bool { return d.Host(link.To) == nil || !d.Host(link.To).Member.Voter })
	steady.Links = steadyLinks(toVoters, seen.Links, h.Member.links.recur(seen.Links, d.Now))
	if before.Answer != nil && seen.Answer != nil && !before.Answer.Serving && h.Member.Voter && d.quorumNeedsUnstable() {
		steady.Answer, steady.LastWords = before.Answer, before.LastWords
	}
	return &steady
}

// steadyLinks keeps the first error of a link that goes on failing. With hold, it also keeps those that work just now.
func steadyLinks(before, seen []Link, hold bool) []Link {
	links := slices.Clone(seen)
	for _, earlier := range before {
		switch i := slices.IndexFunc(links, func(link Link) bool { return link.To == earlier.To }); {
		case !earlier.Failed():
		case i < 0 && hold:
			links = append(links, earlier)
		case i >= 0 && links[i].Failed() && (links[i].Source == "" || links[i].Source == earlier.Source):
			links[i] = earlier
		}
	}
	slices.SortFunc(links, func(a, b Link) int { return a.To.Compare(b.To) })
	return links
}

// outages remembers when this process saw a broken link work again. The log is spared what it would only have to take back.
type outages struct {
	ends []time.Time
	last []Link
}

// recur is told of the links at each observation, and reports whether they have lately come and gone more than once.
func (o *outages) recur(links []Link, now time.Time) bool {
	repaired := func(was Link) bool {
		return was.Failed() && !slices.ContainsFunc(links, func(link Link) bool { return link.To == was.To && link.Failed() })
	}
	if slices.ContainsFunc(o.last, repaired) {
		o.ends = append(slices.DeleteFunc(o.ends, func(at time.Time) bool { return now.Sub(at) > StabilityWindow }), now)
	}
	o.last = links
	return len(o.ends) > 1 && JudgeStability(o.ends, now) != Steady
}

// quorumNeedsUnstable reports whether the voters have a quorum only while one that keeps crashing is up.
func (s *State) quorumNeedsUnstable() bool {
	crashing, stopped := 0, 0
	for _, h := range s.Hosts {
		switch {
		case !h.Member.Voter || !h.Identified():
		case h.CrashLooping():
			crashing++
		case !h.Running():
			stopped++
		}
	}
	return crashing > 0 && s.Voters()-crashing-stopped < Quorum(s.Voters())
}

// steadyUnstable keeps it from being news whether a member that comes and goes is there just now.
func steadyUnstable(before, seen *Observation) *Observation {
	if !before.unstable() || !seen.unstable() {
		return seen
	}
	steady := *seen
	steady.Answer, steady.Links = before.Answer, before.Links
	if seen.Stability == Unstable {
		steady.Process, steady.Contact = before.Process, before.Contact
	} else {
		steady.LastWords = before.LastWords
	}
	return &steady
}
