package live

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/drivers/task"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

const (
	observationTimeout = time.Minute
	// askTimeout is how long etcd has to answer. It covers an election, and
	// is longer than the stall that [ssh.Client.Watch] notices.
	askTimeout = 3 * time.Second
)

// errStalled means that what did not answer may never have been asked.
var errStalled = errors.New("its SSH connection stalled or ended meanwhile")

// Observe probes a host in one command, and asks its etcd through a tunnel. It
// starts over if the connection, rather than the host's services, may be what fell silent.
func (w *World) Observe(ctx context.Context, visit reconciler.Visit) reconciler.VisitResult {
	ctx, cancel := context.WithTimeout(ctx, observationTimeout)
	defer cancel()
	remote, release := w.connections.acquire(visit.ClusterContext, visit.Host)
	defer release()
	if visit.OnContact != nil {
		remote.OnContact(visit.OnContact)
	}
	result, err := w.observeUntilLost(ctx, remote, visit)
	for errors.Is(err, errStalled) {
		result, err = w.observeUntilLost(ctx, remote, visit)
	}
	if failure, ok := errors.AsType[*host.ScriptError](err); ok && failure.Busy() {
		return reconciler.VisitResult{}
	}
	if err != nil {
		return reconciler.VisitResult{Failure: failureOf(visit.Host.ID.Name, err)}
	}
	return result
}

// observeUntilLost does not wait for the connection to a lost host to time out.
func (w *World) observeUntilLost(ctx context.Context, remote *ssh.Client, visit reconciler.Visit) (reconciler.VisitResult, error) {
	ctx, cancel := remote.UntilLost(ctx)
	defer cancel()
	result, err := w.observeOnce(ctx, remote, visit)
	if lost, ok := errors.AsType[*ssh.Error](context.Cause(ctx)); ok {
		return reconciler.VisitResult{}, lost
	}
	return result, err
}

func (w *World) observeOnce(ctx context.Context, remote *ssh.Client, visit reconciler.Visit) (reconciler.VisitResult, error) {
	var ca *pki.Authority
	if visit.Authority != nil {
		var err error
		if ca, err = w.authority(ctx, visit.Authority); err != nil {
			return reconciler.VisitResult{}, keyError{err}
		}
	}
	question := questionFor(visit)
	var checked []string
	if len(visit.Spec.Tasks) > 0 {
		checked = askOfTasks(&question, visit)
	}
	facts, err := host.Probe(ctx, remote, question)
	if failure, ok := errors.AsType[*ssh.Error](err); ok && failure.Sent {
		// A kept connection outlives a reboot until it is used.
		facts, err = host.Probe(ctx, remote, question)
	}
	if err != nil {
		return reconciler.VisitResult{}, err
	}
	w.mu.Lock()
	w.clocks[visit.Host.ID] = clockReading{facts.Clock, time.Now()}
	w.mu.Unlock()

	result := reconciler.VisitResult{Observation: observationOf(visit, facts, ca, time.Until(facts.Clock))}
	result.Observation.HostKey, result.Observation.IP = remote.HostKey(), namedAddress(ctx, visit, facts)
	if len(visit.Spec.Tasks) > 0 && !result.Observation.Preflight.Incomplete() {
		addTasks(result.Observation, visit, task.Read(facts), checked)
	}
	steady := remote.Watch()
	if visit.Host.HasMember && ca != nil {
		err = w.observeMember(ctx, visit, facts, &result)
	}
	if err == nil && facts.Claim == nil && result.Observation.Answer == nil {
		err = checkForwarding(ctx, remote)
	}
	if err == nil && visit.Host.HasNode && !result.Observation.Preflight.Incomplete() {
		err = w.observeNode(ctx, visit, facts, ca, &result)
	}
	if !steady() && err == nil && lacksAnswers(result.Observation) {
		err = errStalled
	}
	return result, err
}

// lacksAnswers reports whether the observation finds fault with something that was asked through a tunnel.
func lacksAnswers(seen *fsm.Observation) bool {
	if seen.Complains() || slices.ContainsFunc(seen.Links, fsm.Link.Failed) {
		return true
	}
	node := seen.Node
	if node == nil {
		return false
	}
	unready := func(service fsm.Service) bool { return node.Runs(service) && !node.Services[service].Ready }
	return node.Trouble != "" || len(node.SilentEtcd) > 0 || slices.ContainsFunc(fsm.Services, unready)
}

// checkForwarding finds out before a host is touched whether its etcd or its API could be reached.
func checkForwarding(ctx context.Context, remote *ssh.Client) error {
	err := dialClientPort(ctx, remote)
	if failure, ok := errors.AsType[*ssh.Error](err); ok && failure.Problem == ssh.NoForwarding {
		return err
	}
	return nil
}

// dialClientPort opens a tunnel to the host's own etcd, and closes it again.
func dialClientPort(ctx context.Context, remote *ssh.Client) error {
	conn, err := withEtcdTimeout(ctx, func(ctx context.Context) (net.Conn, error) { return remote.Dial(ctx, render.LocalEndpoint) })
	if err == nil {
		_ = conn.Close() // nothing was written
	}
	return err
}

// withEtcdTimeout gives etcd so long to answer.
func withEtcdTimeout[T any](ctx context.Context, ask func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return ask(ctx)
}

// keyError means that the cluster's CA could not be unsealed.
type keyError struct{ error }

func failureOf(name string, err error) *fsm.Failure {
	block := func(reason, message, fix string) *fsm.Failure {
		return &fsm.Failure{Block: events.Block{Reason: reason, Message: message, Fix: fix}}
	}
	sshError, ok := errors.AsType[*ssh.Error](err)
	switch {
	case errors.As(err, new(keyError)):
		return block("KeyUnavailable", err.Error(), "give reckon the key file that it made for this state folder (--key-file)")
	case errors.Is(err, context.DeadlineExceeded):
		return block(string(ssh.Unreachable), "it did not answer in time", "check that the host is up and not overloaded")
	case !ok:
		return block("ProbeFailed", "it could not be examined: "+err.Error(), "on the host, journalctl -b -p warning shows a failing disk or a hung mount; if it cannot be repaired, drop it from the file")
	}
	failure := block(string(sshError.Problem), sshError.Message, sshError.Fix)
	switch sshError.Problem {
	case ssh.HostKeyUnknown:
		failure.OfferedKey, failure.Fix = sshError.OfferedKey, cmp.Or(sshError.Fix, "add it to known_hosts, or if that fingerprint is right: reckon trust "+name)
	case ssh.HostKeyChanged:
		failure.OfferedKey, failure.Fix = sshError.OfferedKey, cmp.Or(sshError.Fix, "if it was reinstalled: reckon trust "+name)
	case ssh.LoginRefused, ssh.SudoRefused:
		failure.Refused = true
	default:
	}
	return failure
}
