package etcd

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// History returns the first and the last revision that the member can be read at.
func (c *Client) History(ctx context.Context) (first, last int64, err error) {
	const anyKey = "reckon"
	status, err := c.Status(ctx)
	if err != nil {
		return 0, 0, err
	}
	if _, err := c.etcd.Get(ctx, anyKey, clientv3.WithRev(1), clientv3.WithCountOnly()); !errors.Is(err, rpctypes.ErrCompacted) {
		return 1, status.Revision, err
	}
	// Only a watch is told how far the history has been compacted.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answer := <-c.etcd.Watch(ctx, anyKey, clientv3.WithRev(1))
	if answer.CompactRevision == 0 {
		return 0, 0, errors.Join(errors.New("it does not say how far it is compacted"), answer.Err(), ctx.Err())
	}
	return answer.CompactRevision, max(status.Revision, answer.CompactRevision), nil
}
