package backup

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// The buckets of etcd's database that a replay does not copy as they are.
var keyBucket, leaseBucket, metaBucket, alarmBucket = []byte("key"), []byte("lease"), []byte("meta"), []byte("alarm")

const (
	// unknownTTL is for a lease that was gone before its TTL could be asked for. It is in seconds.
	unknownTTL = 60
	// batchSize is how many bytes a transaction holds in memory.
	batchSize = 16 << 20
)

// storedLease stands in for the Lease of etcd's server module. Both have the id as field 1, and a TTL as field 2.
type storedLease = etcdserverpb.LeaseCheckpoint

// TTLs returns that of each lease in the snapshot, and of each that a key names, in seconds.
func (k *Keyspace) TTLs() (map[int64]int64, error) {
	ttls := map[int64]int64{}
	err := k.view(func(tx *bbolt.Tx) error {
		if tx.Bucket(leaseBucket) == nil {
			return nil
		}
		return tx.Bucket(leaseBucket).ForEach(func(_, value []byte) error {
			var lease storedLease
			err := proto.Unmarshal(value, &lease)
			ttls[lease.ID] = lease.Remaining_TTL
			return err
		})
	})
	for _, key := range k.live {
		if key.lease != 0 {
			ttls[key.lease] = cmp.Or(k.ttls[key.lease], ttls[key.lease], unknownTTL)
		}
	}
	return ttls, err
}

// WriteSnapshot fills an empty file with a snapshot of the keys that keep accepts, for [Inspect] to add its checksum to.
//
// It is compacted at its revision. A restore drops the history anyway, and hours of it might not fit etcd's quota.
func (k *Keyspace) WriteSnapshot(file *os.File, keep func(key []byte) bool) error {
	db, err := openDatabase(file, bbolt.Options{NoSync: true, NoGrowSync: true})
	if err != nil {
		return err
	}
	var size int64
	if err = k.writeAllButKeys(db); err == nil {
		err = k.writeKeys(db, keep)
	}
	if err == nil {
		err = db.View(func(tx *bbolt.Tx) error { size = tx.Size(); return nil })
	}
	if err := errors.Join(err, db.Close()); err != nil {
		return fmt.Errorf("write the snapshot: %w", err)
	}
	return file.Truncate(size)
}

func (k *Keyspace) writeAllButKeys(db *bbolt.DB) error {
	ttls, err := k.TTLs()
	if err != nil {
		return err
	}
	return k.view(func(from *bbolt.Tx) error {
		return db.Update(func(to *bbolt.Tx) error {
			err := from.ForEach(func(name []byte, original *bbolt.Bucket) error {
				bucket, err := to.CreateBucket(name)
				// An alarm was about the database that this one replaces.
				if err != nil || slices.Equal(name, keyBucket) || slices.Equal(name, leaseBucket) || slices.Equal(name, alarmBucket) {
					return err
				}
				return original.ForEach(bucket.Put)
			})
			if err != nil {
				return err
			}
			leases, err := to.CreateBucketIfNotExists(leaseBucket)
			if err != nil {
				return err
			}
			for _, id := range slices.Sorted(maps.Keys(ttls)) {
				lease, _ := proto.Marshal(&storedLease{ID: id, Remaining_TTL: ttls[id]}) // numbers always encode
				err = cmp.Or(err, leases.Put(binary.BigEndian.AppendUint64(nil, uint64(id)), lease))
			}
			at, meta := position{main: k.Revision}.encode(false), to.Bucket(metaBucket)
			return errors.Join(err, meta.Put([]byte("scheduledCompactRev"), at), meta.Put([]byte("finishedCompactRev"), at))
		})
	})
}

func (k *Keyspace) writeKeys(db *bbolt.DB, keep func(key []byte) bool) error {
	var batch [][2][]byte
	size := 0
	flush := func() error {
		defer func() { batch, size = batch[:0], 0 }()
		return db.Update(func(tx *bbolt.Tx) (err error) {
			bucket := tx.Bucket(keyBucket)
			bucket.FillPercent = 0.9 // as in etcd, which only ever appends
			for _, pair := range batch {
				err = cmp.Or(err, bucket.Put(pair[0], pair[1]))
			}
			return err
		})
	}
	err := k.eachChange(func(at position, change Change) error {
		// etcdutl bumps the revision of the last record, so that stays even if it is a deletion.
		if !k.isLive(change) && at.main != k.Revision || !keep(change.Key) {
			return nil
		}
		if change.Deleted {
			change.KeyValue = &mvccpb.KeyValue{Key: change.Key}
		}
		value, err := proto.Marshal(change.KeyValue)
		if batch, size = append(batch, [2][]byte{at.encode(change.Deleted), value}), size+len(value); err != nil || size < batchSize {
			return err
		}
		return flush()
	})
	return cmp.Or(err, flush())
}
