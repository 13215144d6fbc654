package etcd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// ErrCompacted means that etcd no longer has a revision.
var ErrCompacted = rpctypes.ErrCompacted

var errNewTerm = errors.New("etcd has had an election")

// Feed follows a member's writes for one Raft term. A later leader may have another history, if the
// majority's disks were rolled back, so after an election the feed fails, and its user must check again.
type Feed struct {
	*Client
	term uint64
}

// NewFeed makes a linearizable read to learn the term.
func (c *Client) NewFeed(ctx context.Context) (*Feed, error) {
	header, err := c.readHeader(ctx)
	return &Feed{c, header.GetRaftTerm()}, err
}

func (c *Client) readHeader(ctx context.Context) (*pb.ResponseHeader, error) {
	answer, err := c.etcd.Get(ctx, anyKey, clientv3.WithCountOnly())
	if err != nil {
		return nil, err
	}
	return answer.Header, nil
}

// Revision returns one that holds every write which ended before the call.
func (f *Feed) Revision(ctx context.Context) (int64, error) {
	header, err := f.readHeader(ctx)
	if err == nil && header.RaftTerm != f.term {
		err = errNewTerm
	}
	return header.GetRevision(), err
}

// Watch hands over every change after a revision, in order and in whole revisions, until take or the member fails.
//
// It speaks gRPC itself. etcd's client would reconnect unseen, and buffer without limit what is not taken.
func (f *Feed) Watch(ctx context.Context, after int64, take func([]*mvccpb.Event) error) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	stream, err := pb.NewWatchClient(f.etcd.ActiveConnection()).Watch(ctx, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return err
	}
	everyKey := &pb.WatchCreateRequest{Key: []byte{0}, RangeEnd: []byte{0}, StartRevision: after + 1, Fragment: true}
	if err := stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: everyKey}}); err != nil {
		return err
	}
	var held []*mvccpb.Event
	for {
		answer, err := stream.Recv()
		switch {
		case err != nil:
			return rpctypes.Error(err)
		case answer.CompactRevision != 0:
			return ErrCompacted
		case answer.Canceled:
			return fmt.Errorf("etcd has ended the watch: %s", answer.CancelReason)
		case answer.GetHeader().GetRaftTerm() != f.term:
			return errNewTerm
		}
		var whole []*mvccpb.Event
		if whole, held = wholeRevisions(append(held, answer.Events...), answer.Fragment); len(whole) > 0 {
			if err := take(whole); err != nil {
				return err
			}
		}
	}
}

// wholeRevisions holds back the last revision if another fragment follows, which may have more of it.
// The fragments of one answer hold up to a thousand revisions, whatever their size.
func wholeRevisions(events []*mvccpb.Event, more bool) (whole, rest []*mvccpb.Event) {
	end := len(events)
	for more && end > 0 && events[end-1].Kv.ModRevision == events[len(events)-1].Kv.ModRevision {
		end--
	}
	return events[:end], slices.Clone(events[end:])
}

// ReadAt returns a key as it was at a revision, or nil if it did not exist.
func (c *Client) ReadAt(ctx context.Context, key []byte, revision int64) (*mvccpb.KeyValue, error) {
	answer, err := c.etcd.Get(ctx, string(key), clientv3.WithRev(revision), clientv3.WithSerializable())
	if err != nil || len(answer.Kvs) == 0 {
		return nil, err
	}
	return answer.Kvs[0], nil
}

// TTL returns the seconds that a lease was granted for, or 0 if it is gone.
func (c *Client) TTL(ctx context.Context, lease int64) (int64, error) {
	answer, err := c.etcd.TimeToLive(ctx, clientv3.LeaseID(lease))
	if err != nil {
		return 0, err
	}
	return answer.GrantedTTL, nil
}

// Auth returns a number that grows with each change of users and roles, and whether those are enforced.
func (c *Client) Auth(ctx context.Context) (revision uint64, enabled bool, _ error) {
	answer, err := c.etcd.AuthStatus(ctx)
	if err != nil {
		return 0, false, err
	}
	return answer.AuthRevision, answer.Enabled, nil
}
