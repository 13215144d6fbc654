package backup

import (
	"errors"
	"fmt"
	"os"

	"go.etcd.io/bbolt"
)

// Bump does to a snapshot what "etcdutl snapshot restore --bump-revision --mark-compacted" does to
// the data that it makes, for an etcdutl that lacks those flags. The snapshot must have passed [Inspect].
func Bump(file *os.File, revision int64) (Snapshot, error) {
	info, err := file.Stat()
	if err == nil {
		// Inspect appends the new checksum.
		err = file.Truncate(info.Size() - info.Size()%sectorSize)
	}
	if err == nil {
		err = putRevision(file, revision)
	}
	if err != nil {
		return Snapshot{}, fmt.Errorf("raise the snapshot's revision: %w", err)
	}
	return Inspect(file)
}

// putRevision follows modifyLatestRevision in etcdutl's snapshot/v3_snapshot.go.
func putRevision(file *os.File, revision int64) error {
	db, err := openDatabase(file, bbolt.Options{NoFreelistSync: true})
	if err != nil {
		return err
	}
	at := position{main: revision}.encode(false)
	err = db.Update(func(tx *bbolt.Tx) error {
		return errors.Join(tx.Bucket(keyBucket).Put(at, []byte{}), tx.Bucket(metaBucket).Put([]byte("scheduledCompactRev"), at))
	})
	return errors.Join(err, db.Close())
}
