package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/sourcegraph/conc"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/ssh"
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
	serving, err := j.poll(ctx)
	if gate.Cold && errors.Is(err, errTooFew) && len(serving) == 0 {
		return j.checkCold(ctx)
	}
	if err != nil {
		return err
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
	case gate.Transferee != (fsm.HostID{}) && len(serving) > 0:
		transferee := serving[max(0, slices.IndexFunc(serving, func(voter reconciler.Target) bool { return voter.ID == gate.Transferee }))]
		return j.handOver(ctx, transferee)
	}
	return nil
}

var errTooFew = errors.New("too few voters answered just now")

// poll has each witness make a linearizable read. It fails if too few answer, or
// one shows another member list than the action was planned on, or has gone back.
func (j job) poll(ctx context.Context) (serving []reconciler.Target, err error) {
	voters := j.Gate.OtherVoters
	var silent []string
	said, failures := make([]fsm.Testimony, len(voters)), make([]error, len(voters))
	var group conc.WaitGroup
	for i, id := range voters {
		group.Go(func() { said[i], failures[i] = j.hear(ctx, j.Targets[id]) })
	}
	group.Wait()
	for i, id := range voters {
		switch {
		case failures[i] != nil:
			silent = append(silent, id.Name)
		case said[i].Cluster != j.Membership.Cluster || !fsm.SameSeats(said[i].Peers, j.Membership.Peers):
			return nil, errors.New("the member list has changed since this was planned")
		case said[i].Lacks:
			return nil, fmt.Errorf("%s lacks the write that the cluster had at revision %d", id.Name, j.Sample.Revision)
		case said[i].Behind(j.Reached):
			return nil, fmt.Errorf("%s is at revision %d, and the cluster had reached %d", id.Name, said[i].Revision, j.Reached.Revision)
		default:
			serving = append(serving, j.Targets[id])
		}
	}
	if len(serving) < j.Gate.Need {
		return serving, fmt.Errorf("%w: it takes %d, and there was no answer from %s", errTooFew, j.Gate.Need, strings.Join(silent, ", "))
	}
	return serving, nil
}

// checkCold makes sure that a cluster which answers no read is down, and not just slow.
func (j job) checkCold(ctx context.Context) error {
	for _, id := range append([]fsm.HostID{j.Host}, j.Gate.OtherVoters...) {
		status, err := j.readStatus(ctx, j.Mandate, j.Targets[id])
		if errors.As(err, new(*ssh.Error)) || errors.Is(err, errStalled) {
			return fmt.Errorf("%s cannot be asked whether it is serving: %w", id.Name, err)
		}
		if err == nil && status.Leader != 0 {
			return fmt.Errorf("%w, but %s knows of a leader, so etcd may be serving slowly", errTooFew, id.Name)
		}
	}
	return nil
}

func (w *World) readStatus(ctx context.Context, mandate reconciler.Mandate, target reconciler.Target) (etcd.Status, error) {
	ctx, client, hangUp, err := w.connect(ctx, mandate, target)
	if err != nil {
		return etcd.Status{}, err
	}
	defer hangUp()
	link, release := w.links.acquire(mandate, target)
	defer release()
	steady := link.Watch()
	status, err := within(ctx, client.Status)
	if !steady() && err != nil {
		err = errStalled
	}
	return status, cmp.Or(context.Cause(ctx), err)
}

func (j job) hear(ctx context.Context, target reconciler.Target) (fsm.Testimony, error) {
	ctx, client, hangUp, err := j.connect(ctx, j.Mandate, target)
	if err != nil {
		return fsm.Testimony{}, err
	}
	defer hangUp()
	said, _, err := testimonyOf(ctx, client, j.Sample)
	return said, err
}

// checkLearner makes sure that the learner can use its vote. etcd promotes one
// that has caught up even if it has since died, or can only be heard and not
// reached, which would cost a small cluster its quorum.
func (j job) checkLearner(ctx context.Context, voters []reconciler.Target) error {
	failures := make([]error, 2*len(voters))
	var group conc.WaitGroup
	for i, voter := range voters {
		group.Go(func() { failures[2*i] = j.checkPeerPort(ctx, voter, j.subject) })
		group.Go(func() { failures[2*i+1] = j.checkPeerPort(ctx, j.subject, voter) })
	}
	if group.Wait(); cmp.Or(failures...) != nil {
		return cmp.Or(failures...)
	}
	status, err := j.readStatus(ctx, j.Mandate, j.subject)
	if err != nil || fsm.ID(status.Member) != j.Member || status.Leader == 0 {
		return errors.New("the learner does not answer just now, or has lost touch with the leader")
	}
	return nil
}

// checkPeerPort returns a *Fault if one member cannot connect to another, and any other error if the first's host cannot be asked.
func (j job) checkPeerPort(ctx context.Context, from, to reconciler.Target) error {
	failure := j.dialPeer(ctx, j.Mandate, from, to)
	if failure == nil {
		return nil
	}
	link, release := j.links.acquire(j.Mandate, from)
	defer release()
	conn, err := within(ctx, func(ctx context.Context) (net.Conn, error) { return link.Dial(ctx, render.LocalEndpoint) })
	if err == nil {
		_ = conn.Close() // nothing was written
	} else if !errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("%s cannot be asked whether it reaches %s: %w", from.ID.Name, to.ID.Name, err)
	}
	message, fix := j.explainLink(ctx, j.Mandate, from, to, failure).Describe(from.ID)
	return &reconciler.Fault{Err: errors.New(message), Fix: fix}
}

// handOver moves leadership to the heir, if the subject has it.
func (j job) handOver(ctx context.Context, transferee reconciler.Target) error {
	ctx, client, hangUp, err := j.connect(ctx, j.Mandate, j.subject)
	if err != nil {
		return err
	}
	defer hangUp()
	status, err := within(ctx, client.Status)
	if err != nil && j.Gate.Answers {
		// It may be leading behind a stalled connection. The next observation tells.
		return fmt.Errorf("%s does not say just now whether it leads: %w", j.Host.Name, err)
	}
	// A member that is known not to answer cannot hand over, and need not: the others have a quorum.
	if err != nil || status.Leader != status.Member {
		return nil
	}
	// A hand-over fails the writes that are under way, where a pause of a moment only delays them.
	const copiedInAMoment = 32 << 20
	if j.Verb == fsm.Defragment && status.DBInUse < copiedInAMoment {
		return nil
	}
	moving, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if err := client.MoveLeader(moving, uint64(transferee.Member)); err != nil {
		return fmt.Errorf("hand leadership to %s: %w", transferee.ID.Name, err)
	}
	// That the others reached the old leader does not show that they reach each other.
	_, err = j.poll(ctx)
	return err
}
