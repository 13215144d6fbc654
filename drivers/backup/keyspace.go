package backup

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"os"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// Keyspace is etcd's keys at one revision: those of a snapshot, and what has been replayed on them.
// It keeps about 100 bytes for each key in memory, and leaves the keys and values in the snapshot and the segments.
type Keyspace struct {
	Revision int64

	live map[keyID]record
	// ttls holds those of the leases that were recorded after the snapshot.
	ttls     map[int64]int64
	snapshot *os.File
	// reread visits again the replayed changes that may still count. It is nil before a replay.
	reread func(visit func(Change) error) error
}

type keyID [16]byte

func idOf(key []byte) keyID {
	sum := sha256.Sum256(key)
	return keyID(sum[:])
}

// record stands for a key's KeyValue.
type record struct {
	create, mod, version, lease int64
	value                       uint64
}

var valueSeed = maphash.MakeSeed()

func recordOf(kv *mvccpb.KeyValue) record {
	return record{kv.CreateRevision, kv.ModRevision, kv.Version, kv.Lease, maphash.Bytes(valueSeed, kv.Value)}
}

// ReadKeyspace takes a snapshot that has passed [Inspect], and the revision that was found there. It goes on using the file.
func ReadKeyspace(ctx context.Context, snapshot *os.File, revision int64) (*Keyspace, error) {
	k := &Keyspace{Revision: revision, live: map[keyID]record{}, ttls: map[int64]int64{}, snapshot: snapshot}
	return k, k.eachChange(func(_ position, change Change) error {
		k.set(idOf(change.Key), change)
		return ctx.Err()
	})
}

func (k *Keyspace) set(id keyID, change Change) {
	// A revision bump leaves a record without a key.
	if change.Deleted || len(change.Key) == 0 {
		delete(k.live, id)
	} else {
		k.live[id] = recordOf(change.KeyValue)
	}
}

var errOutOfStep = errors.New("does not follow from the data before it")

// apply takes the next change. It fails unless etcd could have made just that one, which shows a lost change or another history.
func (k *Keyspace) apply(change Change) error {
	id := idOf(change.Key)
	before, exists := k.live[id]
	if !exists {
		before.create = change.ModRevision
	}
	if change.ModRevision != k.Revision && change.ModRevision != k.Revision+1 ||
		change.Deleted && !exists || !change.Deleted && (change.CreateRevision != before.create || change.Version != before.version+1) {
		return fmt.Errorf("its revision %d %w", change.ModRevision, errOutOfStep)
	}
	k.Revision = change.ModRevision
	k.set(id, change)
	return nil
}

// position is a change's place in etcd's history: its revision, and its number within that.
type position struct{ main, sub int64 }

// encode returns the key of etcd's record.
func (p position) encode(deleted bool) []byte {
	key := binary.BigEndian.AppendUint64(make([]byte, 0, revisionSize+1), uint64(p.main))
	key = binary.BigEndian.AppendUint64(append(key, '_'), uint64(p.sub))
	if deleted {
		key = append(key, 't')
	}
	return key
}

func (k *Keyspace) view(read func(*bbolt.Tx) error) error {
	db, err := openDatabase(k.snapshot, bbolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	return errors.Join(db.View(read), db.Close())
}

// eachChange visits the snapshot's history, and then what still counts of the replay.
func (k *Keyspace) eachChange(visit func(position, Change) error) error {
	var at position
	err := k.view(func(tx *bbolt.Tx) error {
		return tx.Bucket(keyBucket).ForEach(func(key, value []byte) error {
			at = position{int64(binary.BigEndian.Uint64(key)), int64(binary.BigEndian.Uint64(key[9:]))}
			change := Change{KeyValue: new(mvccpb.KeyValue), Deleted: len(key) > revisionSize}
			if proto.Unmarshal(value, change.KeyValue) != nil {
				return fmt.Errorf("the snapshot %w", errSnapshotDamaged)
			}
			return visit(at, change)
		})
	})
	if err != nil || k.reread == nil {
		return err
	}
	return k.reread(func(change Change) error {
		if at.sub++; change.ModRevision != at.main {
			at = position{main: change.ModRevision}
		}
		return visit(at, change)
	})
}

func (k *Keyspace) isLive(change Change) bool {
	return !change.Deleted && k.live[idOf(change.Key)] == recordOf(change.KeyValue) && len(change.Key) > 0
}

// Each visits the keys that exist, in the order of their last changes.
func (k *Keyspace) Each(visit func(*mvccpb.KeyValue) error) error {
	return k.eachChange(func(_ position, change Change) error {
		if !k.isLive(change) {
			return nil
		}
		return visit(change.KeyValue)
	})
}

// Difference counts what it takes to turn one keyspace into another.
type Difference struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Removed int `json:"removed"`
}

// DifferenceFrom compares keys and values. A key that was written again with the same value has not changed.
func (k *Keyspace) DifferenceFrom(present *Keyspace) Difference {
	return k.compare(present, func(a, b record) bool { return a.value == b.value })
}

func (k *Keyspace) compare(present *Keyspace, same func(a, b record) bool) (d Difference) {
	for id, want := range k.live {
		if got, exists := present.live[id]; !exists {
			d.Added++
		} else if !same(got, want) {
			d.Changed++
		}
	}
	d.Removed = len(present.live) - (len(k.live) - d.Added)
	return d
}
