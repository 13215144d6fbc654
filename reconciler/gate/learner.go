package gate

import (
	"cmp"
	"context"
	"errors"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// joinerReachesAVoter is needed because a new member asks the voters who the members are, and gives up if none answers.
func (c check) joinerReachesAVoter(ctx context.Context, voters []fsm.HostID) (err error) {
	for _, voter := range voters {
		if err = c.cluster.DialPeers(ctx, Link{c.Host, voter})[0]; err == nil {
			return nil
		}
	}
	return err
}

// CheckJoined makes sure that the voters can reach a learner that has just started. One that they cannot would
// wait for its first snapshot for ever, and say nothing. A voter whose host cannot be asked is not held against it.
func CheckJoined(ctx context.Context, cluster Cluster, order reconciler.Order) error {
	var links []Link
	for _, voter := range order.Gate.OtherVoters {
		links = append(links, Link{voter, order.Host})
	}
	for _, err := range cluster.DialPeers(ctx, links...) {
		if errors.As(err, new(*reconciler.Fault)) {
			return err
		}
	}
	return nil
}

// learnerCanVote is needed because etcd promotes a learner that has caught up even if it has
// since died, or can only be heard and not reached. That would cost a small cluster its quorum.
func (c check) learnerCanVote(ctx context.Context, voters []fsm.HostID) error {
	var links []Link
	for _, voter := range voters {
		links = append(links, Link{voter, c.Host}, Link{c.Host, voter})
	}
	if err := cmp.Or(c.cluster.DialPeers(ctx, links...)...); err != nil {
		return err
	}
	status, err := c.cluster.Status(ctx, c.Host)
	if err != nil || status.Member != c.Member || status.Leader == 0 {
		return errors.New("the learner does not answer just now, or has lost touch with the leader")
	}
	return nil
}
