package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// scannedBlock is a file of events that was found intact. A start passes over it for as long as the filesystem
// says that it has not changed. That leaves only decay of the disk, which [embedded.scanSkipped] finds.
type scannedBlock struct {
	Stamp fileStamp
	// Before and Through count the messages up to its start and its end.
	Before, Through uint64
}

// scannedBlocks are those of one stream, by number. Its last block is never among them.
type scannedBlocks map[int]scannedBlock

// unscanned holds, for each cluster of which a start has passed over blocks, how many events it had. That becomes 0 once they are scanned.
type unscanned map[string]*atomic.Uint64

// fileStamp changes with every write. No program can set a file's time of change back.
type fileStamp struct {
	Inode         uint64
	Size, Changed int64
}

func stampOf(path string) (fileStamp, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return fileStamp{}, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	return fileStamp{stat.Ino, stat.Size, stat.Ctim.Nano()}, nil
}

func (f folder) scannedFile(cluster string) string { return f.path(checkpointsDir, cluster, "scanned") }

// scanned takes what is damaged for absent. A count that is wrong fits neither the next block nor the index.
func (f folder) scanned(cluster string) (blocks scannedBlocks) {
	content, _ := os.ReadFile(f.scannedFile(cluster))
	if json.Unmarshal(content, &blocks) != nil {
		return nil
	}
	return blocks
}

// scanEvents is [scanStream] without the blocks that were scanned before, and notes those that it has scanned.
// It reports whether the server can start from its index, and so will read none of those either.
func (f folder) scanEvents(ctx context.Context, cluster string) (found scan, indexed bool) {
	dir := f.streamDir(eventsKind, cluster)
	found, err := scanStream(ctx, dir, f.scanned(cluster))
	if err != nil || !found.clean || len(found.blocks) == 0 {
		return found, false
	}
	if path := f.scannedFile(cluster); found.skipped < len(found.blocks) && f.checkRoom(checkpointReserve) == nil {
		content, _ := json.Marshal(found.blocks) // It is plain data.
		// Without the file, the next start is only slower.
		_ = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), writeFile(path, content))
	}
	return found, indexCounts(dir, found.good)
}

// noteScanned spares the next start the blocks that the server, which has stopped, has filled.
func (f folder) noteScanned(ctx context.Context) {
	clusters, _ := f.clustersIn(clustersDir) // The next start reports that.
	for _, cluster := range clusters {
		if blocks, _ := blockNumbers(f.streamDir(eventsKind, cluster)); len(blocks) > 1 {
			f.scanEvents(ctx, cluster)
		}
	}
}

// scanSkipped scans the blocks of a cluster's events that the server's start has passed over, unless that has been done.
// If one is damaged it restarts the server, which sets the stream aside before anything can cut it.
func (e *embedded) scanSkipped(ctx context.Context, cluster string) error {
	running := e.current.Load()
	count := running.unscanned[cluster]
	if count == nil || count.Load() == 0 {
		return nil
	}
	// The last block may be in the middle of a write, so only the count tells.
	found, err := scanStream(ctx, e.folder.streamDir(eventsKind, cluster), nil)
	if err != nil {
		return err
	}
	if found.good >= count.Load() {
		count.Store(0)
		return nil
	}
	if err := os.RemoveAll(e.folder.scannedFile(cluster)); err != nil {
		return err
	}
	running.fail(fmt.Errorf("event %d of %s is damaged on disk", found.good+1, cluster))
	_, err = e.restartIfFailed(ctx)
	return err
}
