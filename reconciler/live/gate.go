package live

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// passGate checks the action's gate against live etcd, and moves leadership
// away from a member that is about to go down.
func (j job) passGate(ctx context.Context) error {
	gate := j.Gate
	if gate == nil {
		return nil
	}
	serving, silent, err := j.poll(ctx, gate.Witnesses)
	if err != nil {
		return err
	}
	if len(serving) < gate.Need {
		if gate.Cold && len(serving) == 0 {
			if _, err := j.readMembers(ctx, j.subject); err != nil {
				return nil
			}
		}
		return fmt.Errorf("it takes %d other voters, and just now %d answered (not %s)", gate.Need, len(serving), strings.Join(silent, ", "))
	}
	switch {
	case j.Verb == fsm.Join:
		// A joiner asks the voters who the members are, and gives up if none answers.
		for _, voter := range serving {
			if err = j.checkPeerPort(ctx, j.subject, voter); err == nil {
				break
			}
		}
		return err
	case j.Verb == fsm.Promote:
		return j.checkLearner(ctx, serving)
	case gate.Heir != (fsm.HostID{}) && len(serving) > 0:
		heir := serving[max(0, slices.IndexFunc(serving, func(voter reconciler.Target) bool { return voter.ID == gate.Heir }))]
		return j.handOver(ctx, heir)
	}
	return nil
}

// poll has each voter make a linearizable read. It fails if one shows that the
// member list is not the one that the action was planned on.
func (j job) poll(ctx context.Context, voters []fsm.HostID) (serving []reconciler.Target, silent []string, err error) {
	lists, failures := make([]fsm.Membership, len(voters)), make([]error, len(voters))
	var group sync.WaitGroup
	for i, id := range voters {
		group.Go(func() { lists[i], failures[i] = j.readMembers(ctx, j.Targets[id]) })
	}
	group.Wait()
	sameSeat := func(a, b fsm.Peer) bool { return a.ID == b.ID && a.Learner == b.Learner }
	for i, id := range voters {
		switch {
		case failures[i] != nil:
			silent = append(silent, id.Name)
		case lists[i].Cluster != j.Membership.Cluster || !slices.EqualFunc(lists[i].Peers, j.Membership.Peers, sameSeat):
			return nil, nil, errors.New("the member list has changed since this was planned")
		default:
			serving = append(serving, j.Targets[id])
		}
	}
	return serving, silent, nil
}

func (j job) readMembers(ctx context.Context, target reconciler.Target) (fsm.Membership, error) {
	ctx, client, hangUp, err := j.connect(ctx, j.Mandate, target)
	if err != nil {
		return fsm.Membership{}, err
	}
	defer hangUp()
	return membersOf(ctx, client)
}

// checkLearner makes sure that the learner can use its vote. etcd promotes one
// that has caught up even if it has since died, or can only be heard and not
// reached, which would cost a small cluster its quorum.
func (j job) checkLearner(ctx context.Context, voters []reconciler.Target) error {
	for _, voter := range voters {
		if err := j.checkPeerPort(ctx, voter, j.subject); err != nil {
			return err
		}
	}
	ctx, client, hangUp, err := j.connect(ctx, j.Mandate, j.subject)
	if err != nil {
		return err
	}
	defer hangUp()
	status, err := within(ctx, client.Status)
	if err != nil || fsm.ID(status.Member) != j.Member || status.Leader == 0 {
		return errors.New("the learner does not answer just now, or has lost touch with the leader")
	}
	return nil
}

// checkPeerPort returns a *Fault if one host cannot reach another's peer port,
// and any other error if the first cannot be asked.
func (j job) checkPeerPort(ctx context.Context, from, to reconciler.Target) error {
	link, release := j.links.acquire(j.Mandate, from)
	defer release()
	dial := func(address string) error {
		conn, err := within(ctx, func(ctx context.Context) (net.Conn, error) { return link.Dial(ctx, address) })
		if err == nil {
			_ = conn.Close() // nothing was written
		}
		return err
	}
	failure := dial(to.ID.PeerAddress())
	if failure == nil {
		return nil
	}
	if err := dial(render.LocalEndpoint); err != nil && !errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("%s cannot be asked whether it reaches %s: %w", from.ID.Name, to.ID.Name, err)
	}
	return &reconciler.Fault{
		Err:    fmt.Errorf("%s cannot reach the peer port of %s, %s", from.ID.Name, to.ID.Name, to.ID.PeerAddress()),
		Output: failure.Error(),
		Fix:    "open TCP port " + fsm.PeerPort + " between the members, both ways",
	}
}

// handOver moves leadership to the heir, if the subject has it.
func (j job) handOver(ctx context.Context, heir reconciler.Target) error {
	ctx, client, hangUp, err := j.connect(ctx, j.Mandate, j.subject)
	if err != nil {
		return err
	}
	defer hangUp()
	// A member that does not answer cannot hand over, and need not: the others have a quorum.
	if status, err := within(ctx, client.Status); err == nil && status.Leader == status.Member {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		if err := client.MoveLeader(ctx, uint64(heir.Member)); err != nil {
			return fmt.Errorf("hand leadership to %s: %w", heir.ID.Name, err)
		}
	}
	return nil
}
