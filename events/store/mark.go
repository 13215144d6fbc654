package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"strconv"

	"github.com/gofrs/flock"
)

// mark is a stream's high-water mark: the number of messages that the stream is known to have held.
type mark interface {
	fmt.Stringer
	create(ctx context.Context) error
	read(ctx context.Context) (uint64, error)
	// raise moves the mark up to count, durably, and never down.
	raise(ctx context.Context, count uint64) error
}

// fileMark is the path of a mark in a state folder. The file is one checksummed
// line of fixed size, so raising it is a write within one sector and needs no room.
type fileMark string

var errBadMark = errors.New("missing or damaged")

func encodeMark(count uint64) []byte {
	digits := fmt.Appendf(nil, "%020d", count)
	return fmt.Appendf(digits, " %08x\n", crc32.ChecksumIEEE(digits))
}

func decodeMark(line []byte) (uint64, error) {
	digits, _, _ := bytes.Cut(line, []byte(" "))
	count, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil || !bytes.Equal(line, encodeMark(count)) {
		return 0, errBadMark
	}
	return count, nil
}

func (m fileMark) String() string { return string(m) }

func (m fileMark) create(context.Context) error { return writeFile(string(m), encodeMark(0)) }

func (m fileMark) read(ctx context.Context) (count uint64, err error) {
	err = m.locked(ctx, func(found uint64) error {
		count = found
		return nil
	})
	return count, err
}

func (m fileMark) raise(ctx context.Context, count uint64) error {
	return m.locked(ctx, func(found uint64) error {
		if count <= found {
			return nil
		}
		file, err := os.OpenFile(string(m), os.O_WRONLY|os.O_SYNC, 0)
		if err != nil {
			return err
		}
		_, err = file.Write(encodeMark(count))
		return errors.Join(err, file.Close())
	})
}

// locked calls use with the mark's count, while attached processes are kept from the file.
func (m fileMark) locked(ctx context.Context, use func(count uint64) error) (err error) {
	lock := flock.New(string(m), flock.SetFlag(os.O_RDWR))
	if err := await(ctx, lock.TryLock); errors.Is(err, fs.ErrNotExist) {
		return errBadMark
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()

	line, err := os.ReadFile(string(m))
	if err != nil {
		return err
	}
	count, err := decodeMark(line)
	if err != nil {
		return err
	}
	return use(count)
}
