package backup

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// Inventory is the catalog of a process that is recording. It takes in what that stores, so the
// destination is seldom listed. It starts out empty, and is safe for concurrent use.
type Inventory struct {
	*Destination
	log string

	mu      sync.Mutex
	catalog *Catalog
	// fresh holds what has been stored since a listing began, which that may have missed.
	fresh   []Segment
	listing bool
}

// Inventory returns one for the process that runs a log.
func (d *Destination) Inventory(log string) *Inventory {
	return &Inventory{Destination: d, log: log, catalog: &Catalog{chains: map[Chain][]Segment{}}}
}

// Refresh lists the destination. Only one call may run at a time.
func (v *Inventory) Refresh(ctx context.Context) error {
	v.Read(func(*Catalog) { v.listing = true })
	catalog, err := v.Catalog(ctx)
	v.mu.Lock()
	defer v.mu.Unlock()
	if err == nil {
		for _, s := range v.fresh {
			catalog.add(s)
		}
		v.catalog = catalog
	}
	v.fresh, v.listing = nil, false
	return err
}

// Read calls use with the catalog, which is valid only until that returns.
func (v *Inventory) Read(use func(*Catalog)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	use(v.catalog)
}

// Store makes room for a segment, and stores it. If it only extends an empty one, that is removed.
func (v *Inventory) Store(ctx context.Context, s Sealed) error {
	if err := v.makeRoom(ctx, s.Segment); err != nil {
		return err
	}
	if err := putBytes(ctx, v.segments(), s.name(), s.object); err != nil {
		return err
	}
	var before Segment
	v.Read(func(c *Catalog) {
		before, _ = c.Tail(s.Chain)
		if c.add(s.Segment); v.listing {
			v.fresh = append(v.fresh, s.Segment)
		}
	})
	if before.Empty() && before.Last == s.After && before.Number < s.Number && s.Covers(before.From) && s.Covers(before.Until) {
		_ = v.remove(ctx, []Segment{before}) // a bucket that forbids deleting still takes segments
	}
	return nil
}

func (v *Inventory) remove(ctx context.Context, segments []Segment) error {
	err := v.removeAll(ctx, namesOf(segments))
	if err == nil {
		gone := map[Segment]bool{}
		for _, s := range segments {
			gone[s] = true
		}
		isGone := func(s Segment) bool { return gone[s] }
		v.Read(func(c *Catalog) {
			for chain := range c.chains {
				c.chains[chain] = slices.DeleteFunc(c.chains[chain], isGone)
			}
			c.misfits = slices.DeleteFunc(c.misfits, isGone)
		})
	}
	return err
}

// blockSize is what a small file takes on most filesystems.
const blockSize = 4096

func roomOf(segments []Segment) (bytes int64) {
	for _, s := range segments {
		bytes += (s.Size + blockSize - 1) / blockSize * blockSize
	}
	return bytes
}

// NoRoomError says that a folder's disk cannot spare the room for a segment, and that no older one is left to remove.
type NoRoomError struct {
	Folder string
	// BackupHelps says that a backup would take less room than the segments that could then be removed.
	BackupHelps bool
}

func (e *NoRoomError) Error() string {
	return fmt.Sprintf("the disk of %s is too full to record writes; free some space on it, or lower etcd.backup.keep", e.Folder)
}

// makeRoom keeps segments to half of what would be free without them, after setting aside room for two more backups.
// So they never fill a disk, which the log may be on, and give way when something else needs it.
func (v *Inventory) makeRoom(ctx context.Context, next Segment) error {
	disk, ok := v.to.(folder)
	for ok {
		free, err := disk.free()
		if err != nil {
			return err
		}
		used, backupSize := roomOf([]Segment{next}), int64(0)
		var oldest []Segment
		v.Read(func(c *Catalog) {
			for chain, segments := range c.chains {
				if chain.isOf(v.log) {
					used += roomOf(segments)
				}
			}
			if own := c.Of(v.log).Backups; len(own) > 0 {
				backupSize = own[0].Size
			}
			if ok = used > free-2*backupSize; ok {
				oldest = c.oldestSegments(v.log, next.Chain)
			}
		})
		switch {
		case !ok:
		case len(oldest) == 0:
			return &NoRoomError{string(disk), used > 2*backupSize && free > backupSize}
		default:
			if err := v.remove(ctx, oldest); err != nil {
				return err
			}
		}
	}
	return nil
}

// oldestSegments returns those that only the oldest backup with any needs. Without the first of them, the rest would be of no use.
func (c *Catalog) oldestSegments(log string, recording Chain) []Segment {
	for own := c.Of(log).Backups; len(own) > 0; own = own[:len(own)-1] {
		if segments := c.unneeded(log, own, recording); len(segments) > 0 {
			return segments
		}
	}
	return nil
}

// Backlog says what replaying the chain on one of its backups would take.
type Backlog struct {
	Revisions, Bytes int64
	// Broken says that the backup is gone, or that not all of the chain after it can be replayed.
	Broken bool
	// Auth is the backup's.
	Auth Auth
}

// Since returns the backlog of the backup with that id.
func (c *Catalog) Since(id string) Backlog {
	i := slices.IndexFunc(c.Backups, func(m Manifest) bool { return m.ID == id })
	if i < 0 {
		return Backlog{Broken: true}
	}
	segments, broken := c.following(c.Backups[i])
	backlog := Backlog{Broken: broken, Auth: c.Backups[i].Auth}
	for _, s := range segments {
		backlog.Revisions, backlog.Bytes = s.Last-c.Backups[i].Revision, backlog.Bytes+s.Size
	}
	return backlog
}
