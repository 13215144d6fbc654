package store

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/nats-io/nats.go"

	"github.com/reckon/reckon/events"
)

// Import makes a cluster's log from an archive that [Log.Export] wrote, and
// returns what the archive held. It writes nothing until it has checked the
// whole archive, and that the key file opens what is sealed. It gives
// [ErrClusterExists] if the cluster has a log already.
//
// When all is copied it calls seal, if not nil, which may append to the log but
// must not keep it. The cluster exists only once seal has returned nil: a
// failure or a crash before that leaves nothing that counts as a log.
func (s *Store) Import(ctx context.Context, archive io.ReadSeeker, seal func(*Log) error) (cluster string, _ Summary, _ error) {
	start, err := archive.Seek(0, io.SeekCurrent)
	if err != nil {
		return "", Summary{}, fmt.Errorf("the archive is read twice, so it must be a file: %w", err)
	}
	checked, err := s.checkArchive(ctx, archive)
	if err != nil {
		return "", Summary{}, err
	}
	if _, err := archive.Seek(start, io.SeekStart); err != nil {
		return "", Summary{}, err
	}
	err = s.Create(ctx, checked.cluster, func(log *Log) error {
		if err := log.copyFrom(ctx, archive); err != nil || seal == nil {
			return err
		}
		return seal(log)
	})
	if err != nil {
		return "", Summary{}, err
	}
	return checked.cluster, checked.summary, nil
}

func (s *Store) checkArchive(ctx context.Context, archive io.Reader) (*archiveReader, error) {
	reader, err := readArchive(archive)
	if err != nil {
		return nil, err
	}
	// What does not open is told of last, or damage would be blamed on the key file.
	var unopened error
	err = reader.each(func(e entry) error {
		if unopened == nil {
			unopened = s.tryToOpen(e)
		}
		return ctx.Err()
	})
	return reader, cmp.Or(err, unopened)
}

func (s *Store) tryToOpen(e entry) error {
	switch _, err := e.open(withKeyFile(s.keyFile)); {
	case err == nil:
		return nil
	case e.Blob != nil:
		return fmt.Errorf("revision %.12s of the archive: %w", e.Blob.Digest, err)
	default:
		return fmt.Errorf("key %s of the archive: %w", e.Key.Name, err)
	}
}

// importBatchSize bounds the bytes of events that an import holds at once.
const importBatchSize = 1 << 20

func (l *Log) copyFrom(ctx context.Context, archive io.Reader) error {
	reader, err := readArchive(archive)
	if err != nil {
		return err
	}
	if reader.cluster != l.cluster {
		return reader.damage("it changed while it was read")
	}

	var (
		batch []*nats.Msg
		size  int
		first = events.Sequence(1)
	)
	flush := func() error {
		if len(batch) == 0 {
			return nil
		}
		err := l.appendAt(ctx, first, batch)
		first, batch, size = first+events.Sequence(len(batch)), nil, 0
		return err
	}
	err = reader.each(func(e entry) error {
		switch {
		case e.Event != nil:
			// The stored bytes are copied, so that fields of a newer reckon survive.
			batch, size = append(batch, l.message(e.event, e.Event)), size+len(e.Event)
			if len(batch) < maxBatch && size < importBatchSize {
				return nil
			}
			return flush()
		case e.Blob != nil && len(e.Blob.Sealed) == 0:
			_, err := l.PutBlob(ctx, e.Blob.Content)
			return err
		}
		// The key file must also be that of the store's other clusters.
		if _, err := l.store.identityForWriting(ctx, l); err != nil {
			return err
		}
		if e.Blob != nil {
			return l.blobs.putBlob(ctx, *e.Blob)
		}
		return l.putSealed(ctx, e.Key.Name, e.Key.Sealed)
	})
	if err != nil {
		return err
	}
	if err := flush(); err != nil {
		return err
	}
	l.createConsumers(ctx, reader.consumers)
	l.importPositions(ctx, reader.notified)
	return nil
}
