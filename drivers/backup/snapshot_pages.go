package backup

import (
	"encoding/binary"
	"io"
	"slices"

	"go.etcd.io/bbolt"
)

// bbolt's file format, which has the byte order of the machine.
const (
	boltMagic       = 0xED0CDAED
	minDatabaseSize = 4 * 4096

	pageHeaderSize   = 16 // id, 8; flags, 2; count, 2; overflow, 4
	elementSize      = 16 // in a branch: position, 4; key size, 4; page, 8. In a leaf: flags, position, key size and value size, 4 each
	bucketHeaderSize = 16 // root page, 8; sequence, 8

	branchPage    = 0x01
	leafPage      = 0x02
	bucketElement = 0x01
)

var native = binary.NativeEndian

func hasBoltMagic(file io.ReaderAt) bool {
	var magic [4]byte
	_, err := file.ReadAt(magic[:], pageHeaderSize)
	return err == nil && native.Uint32(magic[:]) == boltMagic
}

// checkPages makes sure that the pages form a tree, and that each holds its own
// elements. bbolt trusts them: a cycle overflows its stack or fills the memory,
// which no recover survives, and its own Check faults on another goroutine.
func checkPages(file *io.SectionReader, tx *bbolt.Tx) error {
	pageSize := int64(tx.DB().Info().PageSize)
	if pageSize < sectorSize || tx.Size() < 0 {
		return errSnapshotDamaged
	}
	seen := make([]bool, tx.Size()/pageSize)
	pending := []uint64{uint64(tx.Cursor().Bucket().Root())}
	for len(pending) > 0 {
		id := pending[len(pending)-1]
		if id >= uint64(len(seen)) {
			return errSnapshotDamaged
		}
		start := int64(id) * pageSize
		header, err := readPart(file, start, pageHeaderSize)
		if err != nil {
			return err
		}
		end := id + 1 + uint64(native.Uint32(header[12:]))
		if native.Uint64(header) != id || end > uint64(len(seen)) || slices.Contains(seen[id:end], true) {
			return errSnapshotDamaged
		}
		for i := id; i < end; i++ {
			seen[i] = true
		}
		children, err := childrenOf(io.NewSectionReader(file, start, int64(end-id)*pageSize), false)
		if err != nil {
			return err
		}
		pending = append(pending[:len(pending)-1], children...)
	}
	return nil
}

// childrenOf returns the pages that one refers to. An inline page lies in a small bucket's value, and refers to none.
func childrenOf(page *io.SectionReader, inline bool) (children []uint64, err error) {
	header, err := readPart(page, 0, pageHeaderSize)
	if err != nil {
		return nil, err
	}
	kind, count := native.Uint16(header[8:]), int64(native.Uint16(header[10:]))
	if kind != leafPage && (kind != branchPage || count == 0 || inline) {
		return nil, errSnapshotDamaged
	}
	elements, err := readPart(page, pageHeaderSize, count*elementSize)
	if err != nil {
		return nil, err
	}
	for i := range count {
		element, at := elements[i*elementSize:], pageHeaderSize+i*elementSize
		field := func(n int) int64 { return int64(native.Uint32(element[4*n:])) }
		if kind == branchPage {
			if at+field(0)+field(1) > page.Size() {
				return nil, errSnapshotDamaged
			}
			children = append(children, native.Uint64(element[8:]))
			continue
		}
		valueAt, valueSize := at+field(1)+field(2), field(3)
		isBucket := field(0)&bucketElement != 0
		if valueAt+valueSize > page.Size() || isBucket && inline {
			return nil, errSnapshotDamaged
		}
		if isBucket {
			root, err := rootOf(io.NewSectionReader(page, valueAt, valueSize))
			if err != nil {
				return nil, err
			}
			if root != 0 {
				children = append(children, root)
			}
		}
	}
	return children, nil
}

// rootOf returns a bucket's root page, or 0 for one that is inline and sound.
func rootOf(bucket *io.SectionReader) (uint64, error) {
	header, err := readPart(bucket, 0, bucketHeaderSize)
	if err != nil {
		return 0, err
	}
	root := native.Uint64(header)
	if root == 0 {
		_, err = childrenOf(io.NewSectionReader(bucket, bucketHeaderSize, bucket.Size()-bucketHeaderSize), true)
	}
	return root, err
}

func readPart(section *io.SectionReader, at, size int64) ([]byte, error) {
	if at+size > section.Size() {
		return nil, errSnapshotDamaged
	}
	part := make([]byte, size)
	if n, err := section.ReadAt(part, at); n < len(part) {
		return nil, err
	}
	return part, nil
}
