package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"filippo.io/age"

	"github.com/reckon/reckon/config"
)

const (
	archiveSuffix  = ".tar.gz.age"
	manifestSuffix = ".json"
	// tidyTimeout bounds the clean-up after a failure, which goes on when the caller's context has ended.
	tidyTimeout = 5 * time.Second
)

var (
	// ErrNotFound is in the error for a backup that the destination does not hold.
	ErrNotFound = errors.New("no such backup")
	// ErrExists is in the error of a Put whose id is taken.
	ErrExists = errors.New("the backup exists already")
)

// destination is a flat set of named objects. Its errors name it, the cause and the fix.
type destination interface {
	fmt.Stringer
	// put stores, durably, all that write writes or nothing. It returns write's own error as it is.
	put(ctx context.Context, name string, write func(io.Writer) error) error
	// get returns ErrNotFound for a name that holds nothing.
	get(ctx context.Context, name string) (io.ReadCloser, error)
	list(ctx context.Context, prefix string) ([]object, error)
	// remove succeeds for a name that holds nothing.
	remove(ctx context.Context, name string) error
	// within returns the destination for a folder inside this one.
	within(name string) destination
	// sweep drops what killed puts have left, of the names with that prefix, where stale agrees.
	// It fails if what was removed still takes room.
	sweep(ctx context.Context, prefix string, stale func(object) bool) error
}

type object struct {
	name     string
	size     int64
	modified time.Time
}

// Destination is one cluster's backups in one destination.
type Destination struct {
	cluster string
	to      destination
	now     func() time.Time
}

// Open returns the destination that the spec names, or else the one in defaultFolder.
// It reads the spec's secrets, and nothing else.
func Open(spec *config.Cluster, defaultFolder string) (*Destination, error) {
	d := &Destination{cluster: spec.Name, now: time.Now}
	backup := cmp.Or(spec.Etcd.Backup, &config.Backup{})
	if backup.S3 == nil {
		d.to = folder(cmp.Or(backup.To, defaultFolder))
		return d, nil
	}
	var err error
	if d.to, err = openBucket(backup.To, *backup.S3, spec.Files[backup.S3.CAFile]); err != nil {
		return nil, err
	}
	return d, nil
}

// String returns the folder or the s3:// URL.
func (d *Destination) String() string { return d.to.String() }

// Cluster returns the name of the cluster whose backups it holds.
func (d *Destination) Cluster() string { return d.cluster }

// Beside reports whether the destination is a folder on the same filesystem as that one. Neither need exist yet.
func (d *Destination) Beside(other string) bool {
	own, ok := d.to.(folder)
	return ok && own.sharesFilesystem(folder(other))
}

// Check writes a small object, to show that a Put is worth a snapshot. It makes a missing folder, but no bucket.
func (d *Destination) Check(ctx context.Context) error {
	name := "." + d.cluster + ".check"
	if err := putBytes(ctx, d.to, name, []byte("reckon checks that it can write here\n")); err != nil {
		return err
	}
	_ = d.to.remove(ctx, name) // a bucket that forbids deleting still takes backups
	return nil
}

// Put stores a backup, reads it back, and only then makes it count. If it fails, it leaves nothing.
//
// The snapshot must have m's SnapshotSize and SnapshotSHA256, and m.ID must
// come from [ID]. The log is read twice, from its start. Put fills in Format,
// Cluster, Recipients, the log's size and digest, and Size.
func (d *Destination) Put(ctx context.Context, key *age.X25519Identity, m Manifest, log io.ReadSeeker, snapshot io.Reader, recipients ...Recipient) (Manifest, error) {
	if !d.owns(m.ID) {
		return Manifest{}, fmt.Errorf("%q is not an id for a backup of %s", m.ID, d.cluster)
	}
	if earlier, err := d.to.get(ctx, m.ID+manifestSuffix); err == nil {
		earlier.Close()
		return Manifest{}, fmt.Errorf("%w: %s in %s", ErrExists, m.ID, d)
	} else if !errors.Is(err, ErrNotFound) {
		return Manifest{}, err
	}
	m.Format, m.Cluster, m.Taken, m.Size = format, d.cluster, m.Taken.UTC(), 0
	for _, recipient := range recipients {
		m.Recipients = append(m.Recipients, recipient.Name)
	}
	var err error
	if m.LogSize, m.LogSHA256, err = measure(log); err != nil {
		return Manifest{}, fmt.Errorf("read %s: %w", logFile, err)
	}
	if m.Size, err = d.putArchive(ctx, key, Readers(key, recipients), m, log, snapshot); err == nil {
		err = d.putManifest(ctx, m)
	}
	if err != nil {
		// Even a put that failed may have been stored, if only its answer was lost.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
		defer cancel()
		_ = d.remove(ctx, m.ID) // what stays is no backup, for want of its manifest
		return Manifest{}, err
	}
	return m, nil
}

func measure(content io.ReadSeeker) (size int64, sum string, err error) {
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return 0, "", err
	}
	if size, sum, err = copyAndSum(io.Discard, content); err != nil {
		return 0, "", err
	}
	_, err = content.Seek(0, io.SeekStart)
	return size, sum, err
}

func (d *Destination) putArchive(ctx context.Context, key *age.X25519Identity, to []age.Recipient, m Manifest, log, snapshot io.Reader) (size int64, err error) {
	var archive watchedWriter
	err = d.to.put(ctx, m.ID+archiveSuffix, func(w io.Writer) error {
		archive.Writer = w
		// age adds its own words to the destination's error.
		err := pack(&archive, to, m, log, snapshot)
		return cmp.Or(archive.err, err)
	})
	if err != nil {
		return 0, err
	}
	if err := d.readBack(ctx, key, m); err != nil {
		return 0, fmt.Errorf("%s did not give back the backup that it was given: %w", d, err)
	}
	return archive.size, nil
}

func (d *Destination) readBack(ctx context.Context, key *age.X25519Identity, want Manifest) error {
	stored, err := d.to.get(ctx, want.ID+archiveSuffix)
	if err != nil {
		return err
	}
	defer stored.Close()
	got, err := Unpack(stored, io.Discard, io.Discard, key)
	switch {
	case errors.Is(err, ErrDamaged), errors.Is(err, ErrCutShort), errors.Is(err, ErrNotBackup), errors.Is(err, ErrWrongKey),
		err == nil && (got.ID != want.ID || got.SnapshotSHA256 != want.SnapshotSHA256 || got.LogSHA256 != want.LogSHA256):
		return errors.New("its content differs; check the storage and any proxy before it")
	default:
		return err
	}
}

func (d *Destination) putManifest(ctx context.Context, m Manifest) error {
	content, err := m.encode()
	if err != nil {
		return err
	}
	return putBytes(ctx, d.to, m.ID+manifestSuffix, content)
}

func putBytes(ctx context.Context, to destination, name string, content []byte) error {
	return to.put(ctx, name, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// Get returns a backup's archive, for [Unpack]. The context bounds the reading too.
func (d *Destination) Get(ctx context.Context, id string) (io.ReadCloser, error) {
	if d.owns(id) {
		if archive, err := d.to.get(ctx, id+archiveSuffix); !errors.Is(err, ErrNotFound) {
			return archive, err
		}
	}
	return nil, fmt.Errorf(`%w of %s in %s: %q; "reckon backup list" shows those that there are`, ErrNotFound, d.cluster, d, id)
}

func (d *Destination) owns(id string) bool {
	parts, ok := parseID(id)
	return ok && parts.cluster == d.cluster
}

func (d *Destination) remove(ctx context.Context, id string) error {
	if err := d.to.remove(ctx, id+manifestSuffix); err != nil {
		return err
	}
	return d.to.remove(ctx, id+archiveSuffix)
}
