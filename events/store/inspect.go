package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/minio/highwayhash"
	"github.com/rs/zerolog"
)

// This file alone knows how JetStream lays out its files. The tests that
// damage real files fail if a new version of the server changes that.

// inspect readies the streams' files for a server that is about to start.
//
// The server would cut a file at its first bad byte, and with it all the good
// messages behind. So a damaged stream is moved out of its sight.
func (f folder) inspect(ctx context.Context, skipped unscanned, logger zerolog.Logger) error {
	if err := f.dropPending(); err != nil {
		return err
	}
	for _, k := range kinds {
		streams, err := os.ReadDir(f.streamsDir(k))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, stream := range streams {
			if cluster, ok := k.cluster(stream.Name()); ok {
				if err := f.inspectStream(ctx, k, cluster, skipped, logger); err != nil {
					return fmt.Errorf("inspect the %s of %s: %w", k.name, cluster, err)
				}
			}
		}
	}
	return nil
}

// dropPending removes what an interrupted creation or import left behind.
func (f folder) dropPending() error {
	clusters, err := f.clustersIn(pendingDir)
	if err != nil {
		return err
	}
	for _, cluster := range clusters {
		if exists(f.path(clustersDir, cluster)) {
			continue // A copy that was taken during the rename has both.
		}
		for _, k := range kinds {
			if err := os.RemoveAll(f.streamDir(k, cluster)); err != nil {
				return err
			}
		}
		if err := os.RemoveAll(f.path(pendingDir, cluster)); err != nil {
			return err
		}
	}
	return nil
}

func (f folder) streamsDir(k kind) string { return f.path(jetstreamDir, string(k.account), "streams") }

func (f folder) streamDir(k kind, cluster string) string {
	return filepath.Join(f.streamsDir(k), k.stream(cluster))
}

func (f folder) inspectStream(ctx context.Context, k kind, cluster string, skipped unscanned, logger zerolog.Logger) error {
	if k == blobsKind {
		if err := f.dropUnfinishedCopy(cluster); err != nil {
			return err
		}
	}
	promised, err := fileMark(f.path(clustersDir, cluster, k.name)).read(ctx)
	if err != nil && !errors.Is(err, errBadMark) {
		return err
	}
	marked := err == nil

	dir := f.streamDir(k, cluster)
	var found scan
	if k == eventsKind {
		var indexed bool
		if found, indexed = f.scanEvents(ctx, cluster); indexed && found.good >= promised {
			if found.skipped > 0 {
				skipped[cluster] = new(atomic.Uint64)
				skipped[cluster].Store(found.good)
			}
			return nil
		}
	}
	// Without its index the server reads every block, so none may be left unscanned.
	if !found.clean || found.skipped > 0 {
		if found, err = scanStream(ctx, dir, nil); err != nil {
			return err
		}
	}
	good, clean := found.good, found.clean

	// Bad bytes beyond the mark are a write that a crash tore and nobody was promised.
	if good >= promised && (clean || marked) {
		// The index is only a cache. After a failed write it can count a message
		// that no file holds, whose sequence the server would then skip.
		return os.RemoveAll(indexFile(dir))
	}

	aside := f.path(damagedDir, k.stream(cluster)+time.Now().UTC().Format("-20060102T150405.000Z"))
	logger.Error().Str("cluster", cluster).Uint64("readable", good).Uint64("stored", promised).Str("to", aside).
		Msgf("setting aside the damaged stream of %s", k.name)
	if err := os.MkdirAll(filepath.Dir(aside), 0o700); err != nil {
		return err
	}
	// Where the marks are lost too, this keeps the cluster listed, and so reported.
	if err := os.MkdirAll(f.path(clustersDir, cluster), 0o700); err != nil {
		return err
	}
	return move(dir, aside)
}

// setAside returns where a stream was last set aside, if it was.
func (f folder) setAside(stream string) (string, bool) {
	found := f.allSetAside(stream)
	if len(found) == 0 {
		return "", false
	}
	return slices.Max(found), true
}

func (f folder) allSetAside(stream string) []string {
	found, _ := fs.Glob(os.DirFS(f.path(damagedDir)), stream+"-????????T*") // The pattern is well formed.
	for i, name := range found {
		found[i] = f.path(damagedDir, name)
	}
	return found
}

// stagedBytes returns the size of the batches that the server has not finished storing.
func (f folder) stagedBytes() int {
	files := os.DirFS(f.path(jetstreamDir))
	staged, _ := fs.Glob(files, "*/streams/*/batches/*/msgs/*.blk") // The pattern is well formed.
	size := 0
	for _, name := range staged {
		if info, err := fs.Stat(files, name); err == nil {
			size += int(info.Size())
		}
	}
	return size
}

func indexFile(dir string) string { return filepath.Join(dir, "msgs", "index.db") }

// indexCounts reports whether the server's index has exactly the messages from 1 to count. The server
// checks the rest of it. After two bytes, it begins with these varints:
//
//	messages  bytes  first sequence  its time  last sequence
func indexCounts(dir string, count uint64) bool {
	index, err := os.ReadFile(indexFile(dir))
	if err != nil || len(index) < 2 {
		return false
	}
	var numbers [5]uint64
	rest := bytes.NewReader(index[2:])
	for i := range numbers {
		numbers[i], _ = binary.ReadUvarint(rest) // What is missing counts nothing.
	}
	return numbers[0] == count && numbers[2] == 1 && numbers[4] == count
}

// scan is what a stream's files hold.
type scan struct {
	// good counts the messages from 1 up to the first that is bad or missing, and clean says that there is nothing else.
	good  uint64
	clean bool
	// blocks are the intact ones, of which skipped were not read.
	blocks  scannedBlocks
	skipped int
}

// scanStream reads a stream's files, except those that are still as they were known.
func scanStream(ctx context.Context, dir string, known scannedBlocks) (scan, error) {
	blocks, err := blockNumbers(dir)
	if err != nil {
		return scan{}, err
	}
	found := scan{blocks: scannedBlocks{}}
	for _, number := range blocks {
		path, isLast := filepath.Join(dir, "msgs", fmt.Sprintf("%d.blk", number)), number == blocks[len(blocks)-1]
		stamp, err := stampOf(path)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return scan{}, err
		}
		if was := known[number]; was.Stamp == stamp && was.Before == found.good && !isLast {
			found.good, found.blocks[number], found.skipped = was.Through, was, found.skipped+1
			continue
		}
		block, err := os.ReadFile(path)
		if err != nil {
			return scan{}, err
		}
		// A killed server may have left messages unsynced, and the mark is about to count them.
		if isLast {
			if err := syncPath(path); err != nil {
				return scan{}, err
			}
		}
		checksum, err := blockChecksum(dir, number)
		if err != nil {
			return scan{}, err
		}
		before := found.good
		var clean bool
		if found.good, clean = scanBlock(block, before, checksum); !clean {
			return found, nil
		}
		if !isLast {
			found.blocks[number] = scannedBlock{stamp, before, found.good}
		}
	}
	found.clean = true
	return found, nil
}

func blockChecksum(dir string, number int) (hash.Hash64, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%s-%d", filepath.Base(dir), number))
	return highwayhash.New64(key[:])
}

// scanBlock goes on counting from good.
func scanBlock(block []byte, good uint64, checksum hash.Hash64) (_ uint64, clean bool) {
	for len(block) > 0 {
		size, ok := checkRecord(block, good+1, checksum)
		if !ok {
			return good, false
		}
		block, good = block[size:], good+1
	}
	return good, true
}

func blockNumbers(dir string) ([]int, error) {
	entries, err := os.ReadDir(filepath.Join(dir, "msgs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var numbers []int
	for _, entry := range entries {
		var number int
		if _, err := fmt.Sscanf(entry.Name(), "%d.blk", &number); err == nil && filepath.Ext(entry.Name()) == ".blk" {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}

// checkRecord reports whether block starts with the intact record of that
// sequence, and its size. A record is, in little-endian order:
//
//	size (4; the top bit says that it has headers)  sequence (8)  time (8)
//	subject size (2)  subject  headers size (4)  headers  data  checksum (8)
//
// Every message of ours has headers. The checksum leaves out the three sizes.
func checkRecord(block []byte, sequence uint64, checksum hash.Hash64) (int, bool) {
	const subjectAt, hasHeaders, checksumSize = 22, 1 << 31, 8
	if len(block) < subjectAt {
		return 0, false
	}
	order := binary.LittleEndian
	size := int(order.Uint32(block) ^ hasHeaders)
	subjectEnd := subjectAt + int(order.Uint16(block[20:]))
	headersAt, checksumAt := subjectEnd+4, size-checksumSize
	if size > len(block) || headersAt > checksumAt || order.Uint64(block[4:]) != sequence {
		return 0, false
	}
	content := block[headersAt:checksumAt]
	if int(order.Uint32(block[subjectEnd:])) != bytes.Index(content, []byte("\r\n\r\n"))+4 {
		return 0, false
	}
	checksum.Reset()
	checksum.Write(block[4:20])
	checksum.Write(block[subjectAt:subjectEnd])
	checksum.Write(content)
	return size, checksum.Sum64() == order.Uint64(block[checksumAt:])
}
