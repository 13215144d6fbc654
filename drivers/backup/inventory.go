package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"filippo.io/age"
)

const (
	// quietInterval is the time between empty segments where they cannot be removed.
	quietInterval = 2 * time.Minute
	// shortageTime is how long a disk must be short of room before history is given up. A scratch file is gone by then.
	shortageTime = 5 * time.Minute
)

// Inventory is the catalog of a process that is recording. It takes in what that stores, so the
// destination is seldom listed. It starts out empty, and is safe for concurrent use.
type Inventory struct {
	*Destination
	log string

	// refreshing is held for a whole listing, and taken before mu.
	refreshing sync.Mutex

	mu      sync.Mutex
	catalog *Catalog
	// fresh holds what has been stored since a listing began, which that may have missed.
	fresh   []Segment
	listing bool
	// lost holds the backups that a proof has found damaged, which no listing shows. setbacks is by a proof's later backup.
	lost     map[string]error
	setbacks map[string]setback
	// short is since when the disk has been short of room, and undeletable says that the last empty segment could not be removed.
	short       time.Time
	undeletable bool
}

// Inventory returns one for the process that runs a log.
func (d *Destination) Inventory(log string) *Inventory {
	return &Inventory{Destination: d, log: log, catalog: &Catalog{chains: map[Chain][]Segment{}}, lost: map[string]error{}, setbacks: map[string]setback{}}
}

// Refresh lists the destination.
func (v *Inventory) Refresh(ctx context.Context) error {
	v.refreshing.Lock()
	defer v.refreshing.Unlock()
	v.Read(func(*Catalog) { v.listing = true })
	catalog, err := v.Catalog(ctx)
	v.mu.Lock()
	defer v.mu.Unlock()
	if err == nil {
		for _, s := range v.fresh {
			catalog.add(s)
		}
		for id := range v.lost {
			catalog.DropBackup(id)
		}
		v.catalog = catalog
	}
	v.fresh, v.listing = nil, false
	return err
}

// Holds reports whether a backup and the writes after it are still there, with their sizes.
// It lists little else, and so can be asked far more often than a bucket can be listed whole.
func (v *Inventory) Holds(ctx context.Context, id string) (bool, error) {
	sizes := map[string]int64{}
	var segments []Segment
	v.Read(func(c *Catalog) {
		if i := c.indexOf(id); i >= 0 {
			sizes[id+archiveSuffix] = c.Backups[i].Size
			segments, _ = c.following(c.Backups[i])
			segments = slices.DeleteFunc(slices.Clone(segments), Segment.Empty)
		}
	})
	objects, err := v.to.list(ctx, id)
	if err == nil && len(segments) > 0 {
		prefix := segments[0].name()
		for _, s := range segments {
			name := s.name()
			for sizes[name] = s.Size; !strings.HasPrefix(name, prefix); {
				prefix = prefix[:len(prefix)-1]
			}
		}
		var more []object
		more, err = v.segments().list(ctx, prefix)
		objects = append(objects, more...)
	}
	for _, o := range objects {
		if sizes[o.name] == o.size {
			delete(sizes, o.name)
		}
	}
	return len(sizes) == 0, err
}

// ErrNoSegments means that the destination holds none of a chain.
var ErrNoSegments = errors.New("its segments are missing")

// Tail lists one chain, and reads its last segment.
func (v *Inventory) Tail(ctx context.Context, chain Chain, key age.Identity) (Content, error) {
	for tried := (Segment{}); ; {
		objects, err := v.segments().list(ctx, string(chain)+"_")
		if err != nil {
			return Content{}, err
		}
		var segments []Segment
		for _, o := range objects {
			if s, ok := parseSegment(o.name); ok && s.Size == o.size {
				segments = append(segments, s)
				v.add(s)
			}
		}
		if len(segments) == 0 {
			return Content{}, fmt.Errorf("%w from %s", ErrNoSegments, v)
		}
		last := slices.MaxFunc(segments, byNumber)
		// An empty one may have been replaced since the listing.
		if tail, err := v.ReadSegment(ctx, last, key); !errors.As(err, new(*SegmentError)) || !last.Empty() || last == tried {
			return tail, err
		}
		tried = last
	}
}

// Read calls use with the catalog, which is valid only until that returns.
func (v *Inventory) Read(use func(*Catalog)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	use(v.catalog)
}

// Store makes room for a segment, and stores it. If it only extends an empty one, that is removed.
// Where that fails, as in a bucket that forbids deleting, most empty ones are passed over: the next covers their time too.
func (v *Inventory) Store(ctx context.Context, s Sealed) error {
	var before Segment
	var undeletable bool
	v.Read(func(c *Catalog) { before, _ = c.tail(s.Chain); undeletable = v.undeletable })
	replaces := before.Empty() && before.Last == s.After && before.Number < s.Number && s.Covers(before.From) && s.Covers(before.Until)
	if replaces && undeletable && s.Empty() && s.Until.Sub(before.Until) < quietInterval {
		return nil
	}
	if disk, ok := v.to.(folder); ok {
		free, err := disk.free()
		if err == nil {
			err = v.makeRoom(ctx, s.Segment, free)
		}
		if err != nil {
			return err
		}
	}
	if err := putBytes(ctx, v.segments(), s.name(), s.object); err != nil {
		return err
	}
	if v.add(s.Segment); replaces {
		err := v.remove(ctx, []Segment{before})
		v.Read(func(*Catalog) { v.undeletable = err != nil })
	}
	return nil
}

func (v *Inventory) add(s Segment) {
	v.Read(func(c *Catalog) {
		if c.add(s); v.listing {
			v.fresh = append(v.fresh, s)
		}
	})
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

// NoRoomError says that a folder's disk cannot spare the room for a segment.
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
// The oldest go only once the shortage has lasted, and only if that ends it.
func (v *Inventory) makeRoom(ctx context.Context, next Segment, free int64) (err error) {
	var oldest []Segment
	v.Read(func(c *Catalog) {
		own, used, backupSize := c.Of(v.log).Backups, roomOf([]Segment{next}), int64(0)
		for chain, segments := range c.chains {
			if chain.isOf(v.log) {
				used += roomOf(segments)
			}
		}
		if len(own) > 0 {
			backupSize = own[0].Size
		}
		spare := free - 2*backupSize
		if used <= spare {
			v.short = time.Time{}
			return
		}
		if v.short = cmp.Or(v.short, v.now()); v.now().Sub(v.short) < shortageTime {
			if next.Size > spare {
				err = &NoRoomError{Folder: v.String()}
			}
			return
		}
		// A backup's segments go together. Without the first of them, the rest would be of no use.
		var freed int64
		for ; len(own) > 0; own = own[:len(own)-1] {
			oldest = c.unneeded(v.log, own, next.Chain)
			if freed = roomOf(oldest); used-freed <= spare+freed {
				return
			}
		}
		oldest, err = nil, &NoRoomError{v.String(), used-freed > 2*backupSize && free > backupSize}
	})
	if len(oldest) > 0 {
		return v.remove(ctx, oldest)
	}
	return err
}

// Backlog says what replaying the chain on one of its backups would take.
type Backlog struct {
	Revisions, Bytes int64
	// Lost says that the backup is gone or damaged, and Broken that not all of the chain after it can be replayed.
	Lost, Broken bool
	// Auth is the backup's.
	Auth Auth
}

// Since returns the backlog of the backup with that id.
func (c *Catalog) Since(id string) Backlog {
	i := c.indexOf(id)
	if i < 0 {
		return Backlog{Lost: true}
	}
	segments, broken := c.following(c.Backups[i])
	backlog := Backlog{Broken: broken, Auth: c.Backups[i].Auth}
	for _, s := range segments {
		backlog.Revisions, backlog.Bytes = s.Last-c.Backups[i].Revision, backlog.Bytes+s.Size
	}
	return backlog
}
