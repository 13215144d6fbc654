package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"unique"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/reckon/reckon/config"
)

// etcdutl takes a file to end in a checksum if it is that much longer than a multiple of this.
const sectorSize = 512

var (
	errNotSnapshot     = errors.New(`is not a snapshot of etcd; name a file from "etcdctl snapshot save", or a member/snap/db`)
	errSnapshotCut     = errors.New("is cut short; copy it again, or use another snapshot")
	errSnapshotDamaged = errors.New("is damaged; copy it again, or use another snapshot")
)

// Snapshot is what a copy of etcd's database holds.
type Snapshot struct {
	// Revision is the one that etcd would start at.
	Revision int64
	// Keys counts those that are not deleted.
	Keys int
	// EncryptedWith holds the prefixes by which those name a key of Kubernetes, sorted.
	EncryptedWith []string
	// Members are sorted ids.
	Members []uint64
	// Version is the minor version that the data needs, or zero if it names none.
	Version config.Version
	// Size and SHA256 are of the whole file, as Inspect leaves it.
	Size   int64
	SHA256 string
}

// Inspect checks and reads a file from "etcdctl snapshot save", or a copy of a
// member/snap/db. To the latter it appends the checksum that etcdutl asks for.
// Its errors call the file "the snapshot", since it is the caller's own copy.
func Inspect(file *os.File) (Snapshot, error) {
	snapshot, err := inspect(file)
	if errors.Is(err, errNotSnapshot) {
		return Snapshot{}, fmt.Errorf("the file %w", err)
	} else if errors.Is(err, errSnapshotCut) || errors.Is(err, errSnapshotDamaged) {
		return Snapshot{}, fmt.Errorf("the snapshot %w", err)
	} else if err != nil {
		return Snapshot{}, fmt.Errorf("inspect the snapshot: %w", err)
	}
	return snapshot, nil
}

func inspect(file *os.File) (Snapshot, error) {
	info, err := file.Stat()
	if err != nil {
		return Snapshot{}, err
	}
	if !hasBoltMagic(file) {
		return Snapshot{}, errNotSnapshot
	}
	trailer := make([]byte, info.Size()%sectorSize)
	if len(trailer) != 0 && len(trailer) != sha256.Size {
		return Snapshot{}, errSnapshotCut
	}
	size := info.Size() - int64(len(trailer))
	snapshot, err := readDatabase(file, io.NewSectionReader(file, 0, size))
	if err != nil {
		return Snapshot{}, err
	}

	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(file, 0, size)); err != nil {
		return Snapshot{}, err
	}
	if _, err := file.ReadAt(trailer, size); err != nil {
		return Snapshot{}, err
	}
	sum := hash.Sum(nil)
	if len(trailer) == 0 {
		if _, err := file.WriteAt(sum, size); err != nil {
			return Snapshot{}, errors.Join(err, file.Truncate(size))
		}
	} else if !bytes.Equal(trailer, sum) {
		return Snapshot{}, errSnapshotDamaged
	}
	hash.Write(sum)
	snapshot.Size, snapshot.SHA256 = size+sha256.Size, hex.EncodeToString(hash.Sum(nil))
	return snapshot, nil
}

// openDatabase takes a file that may have no name, and leaves it open when the database is closed.
func openDatabase(file *os.File, options bbolt.Options) (*bbolt.DB, error) {
	options.OpenFile = func(name string, _ int, _ os.FileMode) (*os.File, error) {
		twin, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewFile(uintptr(twin), name), err
	}
	return bbolt.Open(file.Name(), 0, &options)
}

func readDatabase(file *os.File, content *io.SectionReader) (snapshot Snapshot, err error) {
	// bbolt maps the file, so a disk's read error comes as a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errSnapshotDamaged
		}
	}()
	// Opened for reading, bbolt looks at nothing but the two meta pages.
	db, err := openDatabase(file, bbolt.Options{ReadOnly: true})
	if _, system := errors.AsType[syscall.Errno](err); system {
		return Snapshot{}, err
	}
	switch {
	case err != nil && content.Size() < minDatabaseSize:
		return Snapshot{}, errSnapshotCut
	case err != nil:
		return Snapshot{}, errSnapshotDamaged
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > content.Size() {
			return errSnapshotCut
		}
		if err := checkPages(content, tx); err != nil {
			return err
		}
		snapshot, err = readBuckets(tx)
		return err
	})
	return snapshot, err
}

// readBuckets follows etcd's storage/schema, and the restore in its storage/mvcc.
func readBuckets(tx *bbolt.Tx) (snapshot Snapshot, err error) {
	keys, meta := tx.Bucket(keyBucket), tx.Bucket(metaBucket)
	if keys == nil || meta == nil {
		return Snapshot{}, errNotSnapshot
	}
	if snapshot, err = readKeyBucket(keys); err != nil {
		return Snapshot{}, err
	}
	// A compaction can drop the last revisions, if they were deletions.
	for _, name := range []string{"finishedCompactRev", "scheduledCompactRev"} {
		if revision := meta.Get([]byte(name)); len(revision) >= revisionSize {
			snapshot.Revision = max(snapshot.Revision, int64(binary.BigEndian.Uint64(revision)))
		}
	}

	versions := [][]byte{meta.Get([]byte("storageVersion"))} // from 3.6 on
	if cluster := tx.Bucket([]byte("cluster")); cluster != nil {
		versions = append(versions, cluster.Get([]byte("clusterVersion")))
	}
	for _, text := range versions {
		if v, err := config.ParseVersion(string(text)); err == nil && v.Compare(snapshot.Version) > 0 {
			snapshot.Version = config.Version{Major: v.Major, Minor: v.Minor}
		}
	}

	if members := tx.Bucket([]byte("members")); members != nil {
		err = members.ForEach(func(key, _ []byte) error {
			id, err := strconv.ParseUint(string(key), 16, 64)
			if err != nil {
				return errSnapshotDamaged
			}
			snapshot.Members = append(snapshot.Members, id)
			return nil
		})
		slices.Sort(snapshot.Members)
	}
	return snapshot, err
}

// revisionSize is that of a main revision, "_" and a sub-revision. A deletion has a "t" after them.
const revisionSize = 8 + 1 + 8

func readKeyBucket(bucket *bbolt.Bucket) (Snapshot, error) {
	// Hashes take a fraction of the keys' memory, and a collision only miscounts by one.
	live, seed := map[uint64]unique.Handle[string]{}, maphash.MakeSeed()
	revision := int64(1) // an empty etcd's
	err := bucket.ForEach(func(at, record []byte) error {
		deleted := len(at) == revisionSize+1 && at[revisionSize] == 't'
		if len(at) != revisionSize && !deleted || at[8] != '_' {
			return errSnapshotDamaged
		}
		main := int64(binary.BigEndian.Uint64(at))
		if main < revision {
			return errSnapshotDamaged
		}
		revision = main
		// The record is a KeyValue, whose first field is the key. That of a revision bump has none.
		number, kind, tag := protowire.ConsumeTag(record)
		if tag < 0 || number != 1 || kind != protowire.BytesType {
			return nil
		}
		key, n := protowire.ConsumeBytes(record[tag:])
		switch {
		case n < 0:
			return errSnapshotDamaged
		case deleted:
			delete(live, maphash.Bytes(seed, key))
		default:
			live[maphash.Bytes(seed, key)] = encryptionOf(record[tag+n:])
		}
		return nil
	})
	return Snapshot{Keys: len(live), Revision: revision, EncryptedWith: prefixesIn(live)}, err
}
