package etcd

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// ReadAll returns what each of these keys is now, or nil for one that does not exist.
func (c *Client) ReadAll(ctx context.Context, keys []*mvccpb.KeyValue) ([]*mvccpb.KeyValue, error) {
	var reads []clientv3.Op
	for _, kv := range keys {
		reads = append(reads, clientv3.OpGet(string(kv.Key)))
	}
	answer, err := c.etcd.Txn(ctx).Then(reads...).Commit()
	if err != nil {
		return nil, err
	}
	present := make([]*mvccpb.KeyValue, len(keys))
	for i, read := range answer.Responses {
		if found := read.GetResponseRange().Kvs; len(found) > 0 {
			present[i] = found[0]
		}
	}
	return present, nil
}

// Write is a put that is made only if the key's last change is still Replaces, which is 0 for a key that does not exist.
type Write struct {
	*mvccpb.KeyValue
	Replaces int64
	// TTL is for granting its lease again, if that has ended.
	TTL int64
}

// WriteAll makes the writes in one transaction, and reports for each whether another client came first.
func (c *Client) WriteAll(ctx context.Context, writes []Write) (overtaken []bool, _ error) {
	var puts []clientv3.Op
	granted := map[int64]bool{0: true}
	for _, w := range writes {
		if !granted[w.Lease] {
			granted[w.Lease] = true
			_, err := clientv3.RetryLeaseClient(c.etcd).LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: w.Lease, TTL: w.TTL})
			if err != nil && !errors.Is(rpctypes.Error(err), rpctypes.ErrLeaseExist) {
				return nil, err
			}
		}
		unchanged := clientv3.Compare(clientv3.ModRevision(string(w.Key)), "=", w.Replaces)
		put := clientv3.OpPut(string(w.Key), string(w.Value), clientv3.WithLease(clientv3.LeaseID(w.Lease)))
		puts = append(puts, clientv3.OpTxn([]clientv3.Cmp{unchanged}, []clientv3.Op{put}, nil))
	}
	answer, err := c.etcd.Txn(ctx).Then(puts...).Commit()
	if err != nil {
		return nil, err
	}
	for _, put := range answer.Responses {
		overtaken = append(overtaken, !put.GetResponseTxn().Succeeded)
	}
	return overtaken, nil
}
