package fsm

import (
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
)

// Attempt sums up the latest run of tries at one action on one host.
type Attempt struct {
	// Tries counts the tries that followed closely on each other.
	Tries int
	// Failures counts the failures since the last success.
	Failures int
	Ended    time.Time
	// Last is the latest failure, if the latest try failed.
	Last *ActionFailed
	// services are those that it was to start.
	services []Service
}

type attemptKey struct {
	host HostID
	verb Verb
	// release tells one download from another.
	release ReleaseID
	// name is that of a task, an addon or a key, and run the request that a task belongs to.
	name string
	run  events.Sequence
	// atGate sets apart the tries at a task that the live gate has refused.
	atGate bool
}

func keyOf(action Action) attemptKey {
	key := attemptKey{host: action.Host, verb: action.Verb, name: string(action.Key)}
	if action.Verb == Fetch {
		key.release = action.Release
	}
	if action.Task != nil {
		key.name, key.run = action.Task.Name, action.Task.Run
	}
	if action.Addon != nil {
		key.name = action.Addon.Name
	}
	return key
}

// Attempt returns the record of an action on a host, or on the cluster for the zero id.
func (s *State) Attempt(host HostID, verb Verb) Attempt {
	return s.AttemptAt(Action{Host: host, Verb: verb})
}

// AttemptAt returns the record of the actions that are the same step as this one.
func (s *State) AttemptAt(action Action) Attempt { return s.attempts[keyOf(action)] }

// Refusals returns the record of the latest tries at a task, if the live gate has refused them.
func (s *State) Refusals(action Action) Attempt {
	key := keyOf(action)
	key.atGate = true
	return s.attempts[key]
}

// Failing reports whether the latest try at some action on a host failed.
func (s *State) Failing(host HostID) bool {
	for key, attempt := range s.attempts {
		if key.host == host && attempt.Last != nil {
			return true
		}
	}
	return false
}

// A success that lasts this long ends a run of tries.
const lastingSuccess = time.Minute

func (s *State) countTry(action OpenAction, now time.Time, failure *ActionFailed) {
	key := keyOf(action.Action)
	if key.atGate = true; failure == nil || !failure.Refused {
		delete(s.attempts, key)
		key.atGate = false
	}
	attempt := s.attempts[key]
	tried := func(service Service) bool { return slices.Contains(action.Services, service) }
	if action.Verb == RestartNode && failure == nil && attempt.Last != nil && !slices.ContainsFunc(attempt.services, tried) {
		// That the control plane has restarted says nothing of a kubelet that would not.
		return
	}
	if attempt.Last == nil && action.Since.Sub(attempt.Ended) > lastingSuccess {
		attempt.Tries = 0
	}
	attempt.Tries++
	attempt.Failures++
	if failure == nil {
		attempt.Failures = 0
	}
	attempt.Ended, attempt.Last, attempt.services = now, failure, action.Services
	s.attempts[key] = attempt
}

// judgeStart lets an observation overrule the outcome of the host's last start,
// since a script can wait only a moment to see whether etcd stays up.
func (s *State) judgeStart(h *Host, now time.Time) {
	key := attemptKey{host: h.ID, verb: Start}
	switch attempt := s.attempts[key]; {
	case attempt.Last != nil && s.Serving(h):
		attempt.Failures, attempt.Last = 0, nil
		s.attempts[key] = attempt
	case attempt.Last == nil && !h.Running() && now.Sub(attempt.Ended) < lastingSuccess:
		attempt.Failures, attempt.Last = attempt.Tries, &ActionFailed{Error: "etcd does not stay up; journalctl -u etcd on the host says why"}
		s.attempts[key] = attempt
	}
}

// resetAttempts ends every backoff. Nor is an action that is under way held against what comes after.
func (s *State) resetAttempts() {
	maps.DeleteFunc(s.attempts, func(key attemptKey, _ Attempt) bool {
		// A join that left its learner running is not tried again, so its failure is a finding that stands.
		return key.verb != Join || !s.Host(key.host).Running()
	})
	s.forgetRepairs()
	s.attemptsReset, s.Etcd.Compacted = s.Sequence, time.Time{}
}

// forgetAttempts keeps those at tasks: one that cuts its own connection, as by a reboot, must not run for ever.
func (s *State) forgetAttempts(host HostID) {
	maps.DeleteFunc(s.attempts, func(key attemptKey, _ Attempt) bool {
		return key.host == host && (key.verb != RunTask || key.atGate || s.Host(host) == nil)
	})
}
