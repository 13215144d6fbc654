package live

import (
	"context"
	"encoding/hex"
	"time"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/fsm"
)

// sampleTimeout bounds the wait for a write that etcd has no record of, such as the last before a restore. One that it has comes within 100 ms.
const sampleTimeout = time.Second

// lacks reports whether a member that serves at a revision is sure not to hold the sampled write.
func lacks(ctx context.Context, client *etcd.Client, revision int64, sample fsm.Sample) bool {
	key, err := hex.DecodeString(sample.Key)
	if len(key) == 0 || err != nil {
		return false
	}
	if revision < sample.Revision {
		return true
	}
	digest, err := withEtcdTimeout(ctx, func(ctx context.Context) (string, error) { return client.DigestOfWrite(ctx, key, sample.Revision) })
	return err == nil && fsm.Digest(digest) != sample.Digest
}

// sampleAt returns the zero sample if the write cannot be read.
func sampleAt(ctx context.Context, client *etcd.Client, revision int64) fsm.Sample {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	key, err := client.KeyChangedAt(ctx, revision)
	if err != nil {
		return fsm.Sample{}
	}
	digest, err := client.DigestOfWrite(ctx, key, revision)
	if err != nil {
		return fsm.Sample{}
	}
	return fsm.Sample{Revision: revision, Key: hex.EncodeToString(key), Digest: fsm.Digest(digest)}
}
