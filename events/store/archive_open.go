package store

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"

	"filippo.io/age"

	"github.com/reckon/reckon/events"
)

// Archive reads an export as a [Log] would after an import, and writes nothing anywhere.
type Archive struct {
	Summary
	file    io.ReaderAt
	unseal  unsealer
	cluster string
	// blobs and keys hold where each one's line starts.
	blobs, keys map[string]int64
}

// OpenArchive checks all of an archive, and that the identities open all that is sealed in it.
func OpenArchive(file io.ReaderAt, identities ...age.Identity) (*Archive, error) {
	reader, err := readArchive(fromStart(file))
	if err != nil {
		return nil, err
	}
	a := &Archive{file: file, unseal: withIdentities(identities...), cluster: reader.cluster, blobs: map[string]int64{}, keys: map[string]int64{}}
	err = reader.each(func(e entry) error {
		if e.Blob != nil {
			a.blobs[e.Blob.Digest] = reader.start
		} else if e.Key != nil {
			a.keys[e.Key.Name] = reader.start
		}
		if _, err := e.open(a.unseal); err != nil {
			return fmt.Errorf("line %d of the archive: %w", reader.line, err)
		}
		return nil
	})
	a.Summary = reader.summary
	return a, err
}

// Cluster returns the name of the cluster.
func (a *Archive) Cluster() string { return a.cluster }

// Replay is [Log.Replay].
func (a *Archive) Replay(ctx context.Context, handle func(events.Event) error) error {
	reader, err := readArchive(fromStart(a.file))
	if err != nil {
		return err
	}
	handle = whole(ctx, a.Blob, handle)
	return reader.each(func(e entry) error {
		if e.Event == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		return handle(e.event)
	})
}

// Blob is [Log.Blob].
func (a *Archive) Blob(_ context.Context, digest string) ([]byte, error) {
	return a.read(a.blobs, digest)
}

// Key is [Log.Key].
func (a *Archive) Key(_ context.Context, name string) ([]byte, error) { return a.read(a.keys, name) }

func (a *Archive) read(starts map[string]int64, name string) ([]byte, error) {
	start, found := starts[name]
	if !found {
		return nil, fmt.Errorf("the archive lacks %q; use another copy", name)
	}
	var e entry
	if err := json.NewDecoder(io.NewSectionReader(a.file, start, math.MaxInt64-start)).Decode(&e); err != nil {
		return nil, fmt.Errorf("read the archive: %w", err)
	}
	return e.open(a.unseal)
}

func fromStart(file io.ReaderAt) io.Reader { return io.NewSectionReader(file, 0, math.MaxInt64) }
