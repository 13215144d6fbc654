package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// Format 1 kept blobs unsealed, in a stream of plainKind. Such a log is read as
// it is, and is sealed by the first process that leads it or stores a blob:
//
//  1. The format is raised, so that an older reckon keeps away.
//  2. Each blob is sealed into a new stream, and read back.
//  3. That stream gets its mark. From then on, and only then, it counts.
//  4. The plain stream is deleted.
//
// Each step can be made again, so a crash at any point is made up for by the next try.

// Seal leaves nothing of a cluster's blobs unsealed. It does not need the
// cluster's events, and so works where those are damaged.
func (s *Store) Seal(ctx context.Context, cluster string) error {
	l := s.newLog(clustersDir, cluster)
	if err := errors.Join(l.sealPlainBlobs(ctx), s.sealSetAside(ctx, cluster)); err != nil {
		return fmt.Errorf("seal the revisions of %s: %w", cluster, err)
	}
	if s.shared {
		l.keepOldMessages(ctx)
	}
	// The key file may have moved since a blob was last stored. Whoever needs it and lacks it is told.
	if _, err := l.triesKeyFile(ctx); err == nil {
		s.noteKeyFile()
	}
	return nil
}

// blobStream returns the stream in which the blobs are now.
func (l *Log) blobStream(ctx context.Context) (stream, error) {
	// The plain mark is read first, since it goes only after the other has come.
	_, noPlain := l.plain.mark.read(ctx)
	switch _, err := l.blobs.mark.read(ctx); {
	case !errors.Is(err, errBadMark):
		return l.blobs, err
	case noPlain == nil:
		return l.plain, nil
	case errors.Is(noPlain, errBadMark):
		return l.blobs, nil // To open it reports the loss.
	}
	return stream{}, noPlain
}

// withBlobs calls read with the stream of blobs, and again if another process has sealed them meanwhile.
func (l *Log) withBlobs(ctx context.Context, read func(stream) error) error {
	before, err := l.blobStream(ctx)
	if err != nil {
		return err
	}
	if err = read(before); err != nil && before.kind == plainKind {
		if now, _ := l.blobStream(ctx); now.kind == blobsKind {
			return read(now)
		}
	}
	return err
}

func (l *Log) sealPlainBlobs(ctx context.Context) error {
	err := l.withBlobs(ctx, func(blobs stream) error {
		if blobs.kind == plainKind {
			return l.copyPlainBlobs(ctx)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if _, err := l.plain.mark.read(ctx); errors.Is(err, errBadMark) {
		return nil
	}
	return l.deletePlainBlobs(ctx)
}

func (l *Log) copyPlainBlobs(ctx context.Context) error {
	identity, err := l.store.identityForWriting(ctx, l)
	if err != nil {
		return err
	}
	digests, err := l.plain.blobDigests(ctx)
	if err != nil {
		return err
	}
	if err := l.store.raiseFormat(ctx); err != nil {
		return err
	}
	copies := l.blobs
	copies.mark = noMark{}
	if err := copies.create(ctx); err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return err
	}
	for _, digest := range digests {
		blob, err := l.plain.blob(ctx, digest)
		if err == nil {
			blob, err = sealBlob(identity, blob.Content)
		}
		if err == nil {
			err = copies.putBlob(ctx, blob)
		}
		if err == nil {
			blob, err = copies.blob(ctx, digest)
		}
		if err == nil {
			_, err = l.openBlob(blob)
		}
		if err != nil {
			return err
		}
	}
	return l.blobs.mark.create(ctx)
}

func (l *Log) deletePlainBlobs(ctx context.Context) error {
	if err := l.blobs.markAll(ctx); err != nil {
		return err
	}
	if err := l.plain.delete(ctx, func() bool { return true }); err != nil || l.store.shared {
		return err
	}
	// The server renames a stream's folder and removes it later, and leaves it if it is killed before the renaming.
	f, name := l.store.folder, l.plain.name()
	streams := f.streamsDir(plainKind)
	for _, dir := range []string{name, "." + name} {
		if err := os.RemoveAll(filepath.Join(streams, dir)); err != nil {
			return err
		}
	}
	if err := syncPath(streams); err != nil {
		return err
	}
	return os.RemoveAll(l.plain.mark.String())
}

// dropUnfinishedCopy removes what a crash left of step 2, whose last write may be torn.
func (f folder) dropUnfinishedCopy(cluster string) error {
	if exists(f.path(clustersDir, cluster, blobsKind.name)) || !exists(f.path(clustersDir, cluster, plainKind.name)) {
		return nil
	}
	return os.RemoveAll(f.streamDir(blobsKind, cluster))
}

// sealSetAside replaces each file of a plain stream that was found damaged with an age file.
func (s *Store) sealSetAside(ctx context.Context, cluster string) error {
	for _, dir := range s.folder.allSetAside(plainKind.stream(cluster)) {
		err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			// A hidden file is what a crash left of a sealed copy.
			if err != nil || entry.IsDir() || filepath.Ext(path) == ".age" || strings.HasPrefix(entry.Name(), ".") {
				return err
			}
			identity, err := s.commonIdentity(ctx, nil)
			if err != nil {
				return err
			}
			content, err := os.ReadFile(path)
			if err == nil {
				content, err = sealTo(content, identity.Recipient())
			}
			if err == nil {
				err = writeFile(path+".age", content)
			}
			if err != nil {
				return err
			}
			return os.Remove(path)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// raiseFormat comes before a stream of sealed blobs is made. Format 1 would take its log for damaged.
func (s *Store) raiseFormat(ctx context.Context) error {
	if !s.shared {
		return s.folder.writeFormat()
	}
	_, err := s.editRoster(ctx, func(r *Roster) error {
		r.Format = format
		return nil
	})
	return err
}

// keepOldMessages has the streams of format 1 refuse a write at a size limit that an administrator gives them, as later ones do.
func (l *Log) keepOldMessages(ctx context.Context) {
	for _, stream := range []stream{l.events, l.keys} {
		found, err := stream.open(ctx)
		if err != nil || found.CachedInfo().Config.Discard == jetstream.DiscardNew {
			continue // Whoever reads the log is told of an error.
		}
		config := found.CachedInfo().Config
		config.Discard = jetstream.DiscardNew
		if _, err := ask(ctx, l.store, func(ctx context.Context) (jetstream.Stream, error) { return stream.js().UpdateStream(ctx, config) }); err != nil {
			l.store.logger.Warn().Err(err).Str("stream", config.Name).Msg("at a size limit, the stream would drop old messages; set its discard to new")
		}
	}
}

// noMark is the [mark] of a stream that does not count yet.
type noMark struct{}

func (noMark) String() string                       { return "none" }
func (noMark) create(context.Context) error         { return nil }
func (noMark) read(context.Context) (uint64, error) { return 0, nil }
func (noMark) raise(context.Context, uint64) error  { return nil }
