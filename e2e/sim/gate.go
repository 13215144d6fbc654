package sim

import (
	"context"
	"errors"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/gate"
)

var (
	errNoSSH    = errors.New("SSH does not get in")
	errNoAnswer = errors.New("it does not answer")
	errPeerPort = &reconciler.Fault{Err: errors.New("a peer port cannot be reached"), Fix: "open it"}
)

// checkGate runs the product's own gate against the model.
func (j *job) checkGate() error {
	if j.Gate != nil {
		j.beginCheck()
	}
	return gate.Check(j.ctx, gateCluster{j}, j.Order)
}

// beginCheck takes the time of a round trip, after which whatever can answer does so at once.
// Reckon is not blamed for a fault that strikes from here on.
func (j *job) beginCheck() {
	j.gated = time.Now()
	j.task.sleep(j.latency())
}

// gateCluster is the [gate.Cluster] of a job. It follows reconciler/live/gate.go, and decides nothing.
type gateCluster struct{ *job }

func (g gateCluster) Read(_ context.Context, members []fsm.HostID) map[fsm.HostID]fsm.MemberReport {
	answers := map[fsm.HostID]fsm.MemberReport{}
	g.task.await(askTimeout, func() bool {
		for _, id := range members {
			if _, answered := answers[id]; answered {
				continue
			}
			if m := g.listenerOf(id); m != nil && m.serves() {
				said := m.report(g.Sample)
				// Only an observation asks for the term.
				said.Term = 0
				answers[id] = *said
			}
		}
		return len(answers) == len(members)
	})
	return answers
}

func (g gateCluster) Status(_ context.Context, id fsm.HostID) (gate.Status, error) {
	if !g.reaches(id) {
		return gate.Status{}, gate.UnreachableError{Err: errNoSSH}
	}
	if !g.task.await(askTimeout, func() bool { return g.listenerOf(id) != nil }) {
		return gate.Status{}, errNoAnswer
	}
	m := g.listenerOf(id)
	g.reportedSize = m.cluster.inUse()
	status := gate.Status{Member: m.id, DBInUse: g.reportedSize}
	if m.inTouch() {
		status.Leader = m.cluster.leader.id
	}
	return status, nil
}

func (g gateCluster) TransferLeadership(_ context.Context, leader, transferee fsm.HostID) error {
	if g.orphaned() {
		return errKilled
	}
	from := g.listenerOf(leader)
	to := from.cluster.byID(g.Targets[transferee].Member)
	if to == nil || !to.hears(from) {
		return errNoAnswer
	}
	g.lead(to)
	return nil
}

func (g gateCluster) DialPeers(_ context.Context, links ...gate.Link) []error {
	errs := make([]error, len(links))
	for i, link := range links {
		switch from, to := g.machineAt(link.From.Address), g.machineAt(link.To.Address); {
		case !g.reaches(link.From):
			errs[i] = errNoSSH
		case to.process == nil || to.process.frozen || to.firewalled || to.side != from.side:
			errs[i] = errPeerPort
		}
	}
	return errs
}

func (g gateCluster) ProbeAPIServers(_ context.Context, hosts ...fsm.HostID) []error {
	errs := make([]error, len(hosts))
	for i, id := range hosts {
		if !g.apiServes(id) {
			errs[i] = errNoAnswer
		}
	}
	return errs
}

// reaches reports whether the daemon gets into a host by SSH.
func (j *job) reaches(id fsm.HostID) bool {
	m := j.machineAt(id.Address)
	return m.reachable() && m.hostKey == j.Targets[id].HostKey
}

// listenerOf returns the member that the daemon reaches through a host's SSH, or nil.
func (j *job) listenerOf(id fsm.HostID) *member {
	if !j.reaches(id) {
		return nil
	}
	return j.machineAt(id.Address).listener(j.Authority)
}

// apiServes reports whether the daemon gets an answer from a host's API server, through its SSH.
func (j *job) apiServes(id fsm.HostID) bool {
	return j.reaches(id) && j.Keys != nil && j.servesFor(j.machineAt(id.Address), j.kubeWith(j.Keys))
}
