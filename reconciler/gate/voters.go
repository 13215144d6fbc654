package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// SmallDatabase is the size, in bytes, below which a leader is defragmented without a transfer of leadership.
// A transfer fails the writes that are under way, whereas a pause of a moment only delays them.
const SmallDatabase = 32 << 20

var errTooFew = errors.New("too few voters answered just now")

// CheckHistory is the weaker check before a backup, which is worth having even without a quorum: one voter must answer,
// and none may contradict the log. Otherwise a backup of one member's own idea of the cluster would pass for the latest.
func CheckHistory(ctx context.Context, cluster Cluster, order reconciler.Order) error {
	serving, err := check{cluster, order}.pollVoters(ctx)
	if errors.Is(err, errTooFew) && len(serving) > 0 {
		return nil
	}
	return err
}

// pollVoters returns the other voters that answer a linearizable read. It fails if they are too
// few, or if one shows another member list than the action was planned on, or has lost writes.
func (c check) pollVoters(ctx context.Context) (serving []fsm.HostID, _ error) {
	var silent []string
	answers := c.cluster.Read(ctx, c.Gate.OtherVoters)
	for _, voter := range c.Gate.OtherVoters {
		switch said, answered := answers[voter]; {
		case !answered:
			silent = append(silent, voter.Name)
		case said.Cluster != c.Membership.Cluster || !fsm.SameMembers(said.Peers, c.Membership.Peers):
			return nil, errors.New("the member list has changed since this was planned")
		case said.Lacks:
			return nil, fmt.Errorf("%s lacks the write that the cluster had at revision %d", voter.Name, c.Sample.Revision)
		case said.Behind(c.Reached):
			return nil, fmt.Errorf("%s is at revision %d, and the cluster had reached %d", voter.Name, said.Revision, c.Reached.Revision)
		default:
			serving = append(serving, voter)
		}
	}
	if len(serving) < c.Gate.Need {
		return serving, fmt.Errorf("%w: it takes %d, and there was no answer from %s", errTooFew, c.Gate.Need, strings.Join(silent, ", "))
	}
	return serving, nil
}

// clusterIsDown makes sure that a cluster which answers no read is down, and not just slow.
func (c check) clusterIsDown(ctx context.Context) error {
	for _, member := range append([]fsm.HostID{c.Host}, c.Gate.OtherVoters...) {
		status, err := c.cluster.Status(ctx, member)
		if errors.As(err, new(UnreachableError)) {
			return fmt.Errorf("%s cannot be asked whether it is serving: %w", member.Name, err)
		}
		if err == nil && status.Leader != 0 {
			return fmt.Errorf("%w, but %s knows of a leader, so etcd may be serving slowly", errTooFew, member.Name)
		}
	}
	return nil
}

// moveLeadershipAway does nothing unless the action's member leads. Any serving voter stands in for a transferee that is silent.
func (c check) moveLeadershipAway(ctx context.Context, serving []fsm.HostID) error {
	status, err := c.cluster.Status(ctx, c.Host)
	switch {
	case err != nil && c.Gate.Answers:
		// It may be leading behind a stalled connection. The next observation tells.
		return fmt.Errorf("%s does not say just now whether it leads: %w", c.Host.Name, err)
	case err != nil:
		// A member that is known not to answer cannot hand over, and need not: the others have a quorum.
		return nil
	case status.Leader != status.Member:
		return nil
	case c.Verb == fsm.Defragment && status.DBInUse < SmallDatabase:
		return nil
	}
	transferee := c.Gate.Transferee
	if !slices.Contains(serving, transferee) {
		transferee = serving[0]
	}
	if err := c.cluster.TransferLeadership(ctx, c.Host, transferee); err != nil {
		return fmt.Errorf("hand leadership to %s: %w", transferee.Name, err)
	}
	// That the others reached the old leader does not show that they reach each other.
	_, err = c.pollVoters(ctx)
	return err
}
