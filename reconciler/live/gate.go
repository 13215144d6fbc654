package live

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/gate"
)

// gateCluster is the [gate.Cluster] of a job's hosts.
type gateCluster struct{ job }

func (j job) checkGate(ctx context.Context) error { return gate.Check(ctx, gateCluster{j}, j.Order) }

func (g gateCluster) Read(ctx context.Context, members []fsm.HostID) map[fsm.HostID]fsm.MemberReport {
	read := func(member fsm.HostID) *fsm.MemberReport {
		var said fsm.MemberReport
		err := g.withEtcd(ctx, g.ClusterContext, g.Targets[member], func(ctx context.Context, client *etcd.Client) (err error) {
			said, _, err = reportOf(ctx, client, g.Sample)
			return err
		})
		if err != nil {
			return nil
		}
		return &said
	}
	answers := map[fsm.HostID]fsm.MemberReport{}
	for i, said := range concurrently(members, read) {
		if said != nil {
			answers[members[i]] = *said
		}
	}
	return answers
}

func (g gateCluster) Status(ctx context.Context, member fsm.HostID) (gate.Status, error) {
	status, err := g.readStatus(ctx, g.ClusterContext, g.Targets[member])
	if errors.As(err, new(*ssh.Error)) || errors.Is(err, errStalled) {
		err = gate.UnreachableError{Err: err}
	}
	return gate.Status{Member: fsm.ID(status.Member), Leader: fsm.ID(status.Leader), DBInUse: status.DBInUse}, err
}

func (g gateCluster) TransferLeadership(ctx context.Context, leader, transferee fsm.HostID) error {
	return g.withEtcd(ctx, g.ClusterContext, g.Targets[leader], func(ctx context.Context, client *etcd.Client) error {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		return client.MoveLeader(ctx, uint64(g.Targets[transferee].Member))
	})
}

func (g gateCluster) DialPeers(ctx context.Context, links ...gate.Link) []error {
	return concurrently(links, func(link gate.Link) error { return g.checkPeerPort(ctx, g.Targets[link.From], g.Targets[link.To]) })
}

func (g gateCluster) checkPeerPort(ctx context.Context, from, to reconciler.Target) error {
	failure := g.dialPeer(ctx, g.ClusterContext, from, to)
	if failure == nil {
		return nil
	}
	remote, release := g.connections.acquire(g.ClusterContext, from)
	defer release()
	if err := dialClientPort(ctx, remote); err != nil && !errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("%s cannot be asked whether it reaches %s: %w", from.ID.Name, to.ID.Name, err)
	}
	message, fix := g.explainLink(ctx, g.ClusterContext, from, to, failure).Describe(from.ID)
	return &reconciler.Fault{Err: errors.New(message), Fix: fix}
}

func (g gateCluster) ProbeAPIServers(ctx context.Context, hosts ...fsm.HostID) []error {
	return concurrently(hosts, func(id fsm.HostID) error {
		return g.withLocalAPI(ctx, g.ClusterContext, g.Targets[id], func(client *kubernetes.Client) error { return withAPITimeout(ctx, client.Ready) })
	})
}
