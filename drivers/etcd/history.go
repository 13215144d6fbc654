package etcd

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// anyKey is for a read whose answer matters only for its header or its error.
const anyKey = "reckon"

// History returns the first and the last revision that the member can be read at.
func (c *Client) History(ctx context.Context) (first, last int64, err error) {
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

// KeyChangedAt returns a key that the write at a revision changed. If the member has no record of that write, it waits until the context ends.
func (c *Client) KeyChangedAt(ctx context.Context, revision int64) ([]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answer := <-c.etcd.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(revision))
	if len(answer.Events) == 0 || answer.Events[0].Kv.ModRevision != revision {
		return nil, fmt.Errorf("there is no record of the write at revision %d", revision)
	}
	return answer.Events[0].Kv.Key, nil
}

// DigestOfWrite sums up what the member's own data says of a key, just before a revision and at it.
// Every member of one history gives the same, until that is compacted and it fails.
func (c *Client) DigestOfWrite(ctx context.Context, key []byte, revision int64) (string, error) {
	at := func(revision int64) clientv3.Op {
		return clientv3.OpGet(string(key), clientv3.WithRev(revision), clientv3.WithSerializable())
	}
	answer, err := c.etcd.Txn(ctx).Then(at(revision-1), at(revision)).Commit()
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	for i, read := range answer.Responses {
		for _, found := range read.GetResponseRange().Kvs {
			_, _ = fmt.Fprintf(sum, "%d %d %d %d %x\n", i, found.CreateRevision, found.ModRevision, found.Version, sha256.Sum256(found.Value)) // a hash takes every write
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}
