// Package gate is the live check that comes just before an action takes effect.
//
// The planner decides from observations, which may be seconds old, and writes what it has counted on into the
// action: the other voters, how many of them must serve, and the other API servers. The gate asks those again.
// It only ever refuses an action, and changes nothing but who leads etcd.
//
// The API servers are asked first and etcd last, so that the evidence of a quorum is as fresh as it can be.
// The package has no state, goroutine or clock. All waiting happens in the [Cluster], so the real hosts and
// the simulator run the same code.
package gate

import (
	"context"
	"errors"
	"fmt"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// Cluster is what the gate asks. Each method gives up after a few seconds. One that
// takes several hosts asks them all at once, and returns their errors in the same order.
type Cluster interface {
	// Read has each member make a linearizable read, and look up the order's sample. It leaves out those that do not answer.
	Read(ctx context.Context, members []fsm.HostID) map[fsm.HostID]fsm.MemberReport
	// Status asks a member about itself, which needs no quorum. The error is an [UnreachableError] if its host could not be asked.
	Status(ctx context.Context, member fsm.HostID) (Status, error)
	// TransferLeadership has the leader hand over, and waits until it has.
	TransferLeadership(ctx context.Context, leader, transferee fsm.HostID) error
	// DialPeers connects as one member's etcd would to another's. An error is a *[reconciler.Fault] if
	// the link is broken, and any other if the host at its start could not be asked.
	DialPeers(ctx context.Context, links ...Link) []error
	// ProbeAPIServers asks the API server on each host whether it is ready.
	ProbeAPIServers(ctx context.Context, hosts ...fsm.HostID) []error
}

// Status is what a member says of itself.
type Status struct {
	// Leader is 0 while the member knows of none.
	Member, Leader fsm.ID
	// DBInUse is how many bytes defragmenting would copy.
	DBInUse int64
}

// Link is a connection from one member's host to another member's peer port.
type Link struct{ From, To fsm.HostID }

// UnreachableError means that a question may never have reached etcd, so silence says nothing about it.
type UnreachableError struct{ Err error }

func (e UnreachableError) Error() string { return e.Err.Error() }
func (e UnreachableError) Unwrap() error { return e.Err }

// Check returns why the action must not take effect now, or nil. If the action is about to take
// etcd's leader down, Check first moves leadership away. For an action without conditions it asks nothing.
func Check(ctx context.Context, cluster Cluster, order reconciler.Order) error {
	c := check{cluster, order}
	if err := c.apiServers(ctx); err != nil {
		return err
	}
	return c.etcd(ctx)
}

// check is one pass through the gate.
type check struct {
	cluster Cluster
	reconciler.Order
}

func (c check) apiServers(ctx context.Context) error {
	if c.IfBroken && c.cluster.ProbeAPIServers(ctx, c.Host)[0] == nil {
		return errors.New("its API server has become ready meanwhile")
	}
	var unready []error
	for i, err := range c.cluster.ProbeAPIServers(ctx, c.Standbys...) {
		if err != nil {
			unready = append(unready, fmt.Errorf("the API server of %s is not ready just now: %w", c.Standbys[i].Name, err))
		}
	}
	return errors.Join(unready...)
}

func (c check) etcd(ctx context.Context) error {
	if c.Gate == nil {
		return nil
	}
	serving, err := c.pollVoters(ctx)
	switch {
	case c.Gate.Cold && errors.Is(err, errTooFew) && len(serving) == 0:
		return c.clusterIsDown(ctx)
	case err != nil:
		return err
	case c.Verb == fsm.Join:
		return c.joinerReachesAVoter(ctx, serving)
	case c.Verb == fsm.Promote:
		return c.learnerCanVote(ctx, serving)
	case c.Gate.Transferee != (fsm.HostID{}) && len(serving) > 0:
		return c.moveLeadershipAway(ctx, serving)
	}
	return nil
}
