package store

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"

	"filippo.io/age"

	"github.com/reckon/reckon/events"
)

// Verify reads every event, and unseals every blob and key.
func (l *Log) Verify(ctx context.Context) (Summary, error) {
	var summary Summary
	err := l.walk(ctx, func(e entry) (err error) {
		summary.count(e)
		switch {
		case e.Blob != nil:
			_, err = l.openBlob(*e.Blob)
		case e.Key != nil:
			_, err = l.openKey(e.Key.Name, e.Key.Sealed)
		}
		return err
	})
	if err != nil {
		return Summary{}, err
	}
	return summary, nil
}

// Export writes the whole log as an archive for [Store.Import]. Blobs and keys
// stay sealed, so it needs no key file. Others may append meanwhile.
//
// An archive of format 2 is JSON Lines, with bytes in base64:
//
//	{"reckonLog":{"format":2,"cluster":"prod"}}   and "consumers" and "notified", if the log has such positions
//	{"event":{…}}                                 each event as stored, in order
//	{"blob":{"digest":"…","sealed":["…"]}}        each blob, as an age file for every 512 KiB
//	{"key":{"name":"…","sealed":"…"}}             each key, as an age file
//	{"end":{"events":9,"blobs":1,"keys":1,"sha256":"…"}}
//
// The last line has the SHA-256 of all that comes before it. That shows
// accidents; it is no signature. In format 1, a blob has its "content" unsealed.
// So it has in the export of a log that [Store.Seal] has yet to seal.
func (l *Log) Export(ctx context.Context, to io.Writer) (Summary, error) {
	header := archiveHeader{Format: archiveFormat, Cluster: l.cluster, Consumers: l.durableConsumers(ctx), Notified: l.exportPositions(ctx)}
	return writeArchive(to, header, func(write func(entry) error) error { return l.walk(ctx, write) })
}

func writeArchive(to io.Writer, header archiveHeader, walk func(write func(entry) error) error) (summary Summary, _ error) {
	buffer, checksum := bufio.NewWriter(to), sha256.New()
	lines := json.NewEncoder(io.MultiWriter(buffer, checksum))
	if err := lines.Encode(entry{Header: &header}); err != nil {
		return Summary{}, err
	}
	err := walk(func(e entry) error {
		summary.count(e)
		return lines.Encode(e)
	})
	if err != nil {
		return Summary{}, err
	}
	if err := lines.Encode(entry{End: &archiveEnd{Summary: summary, SHA256: hex.EncodeToString(checksum.Sum(nil))}}); err != nil {
		return Summary{}, err
	}
	return summary, buffer.Flush()
}

// walk visits every event, blob and key. Events come first: a blob or key is
// stored before the event that refers to it, so none that is needed is missed.
func (l *Log) walk(ctx context.Context, visit func(entry) error) error {
	if err := l.replay(ctx, func(event events.Event, data []byte) error { return visit(entry{Event: data, event: event}) }); err != nil {
		return err
	}
	if err := l.walkBlobs(ctx, visit); err != nil {
		return err
	}
	return l.walkKeys(ctx, visit)
}

func (l *Log) walkBlobs(ctx context.Context, visit func(entry) error) error {
	var digests []string
	err := l.withBlobs(ctx, func(blobs stream) (err error) {
		digests, err = blobs.blobDigests(ctx)
		return err
	})
	if err != nil {
		return err
	}
	for _, digest := range digests {
		blob, err := l.storedBlob(ctx, digest)
		if err != nil {
			return err
		}
		if err := visit(entry{Blob: &blob}); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) walkKeys(ctx context.Context, visit func(entry) error) error {
	names, err := l.keyNames(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		sealed, err := l.sealedKey(ctx, name)
		if err != nil {
			return err
		}
		if err := visit(entry{Key: &archivedKey{Name: name, Sealed: sealed}}); err != nil {
			return err
		}
	}
	return nil
}

// Reseal copies an archive, with every blob and key opened by one of the
// identities, and sealed to the recipients and to no one else.
func Reseal(to io.Writer, archive io.ReaderAt, with []age.Identity, recipients ...age.Recipient) error {
	reader, err := readArchive(fromStart(archive))
	if err != nil {
		return err
	}
	header := archiveHeader{Format: archiveFormat, Cluster: reader.cluster, Consumers: reader.consumers, Notified: reader.notified}
	_, err = writeArchive(to, header, func(write func(entry) error) error {
		return reader.each(func(e entry) error {
			for _, sealed := range e.seals() {
				secret, err := withIdentities(with...)(*sealed)
				if err == nil {
					*sealed, err = sealTo(secret, recipients...)
				}
				if err != nil {
					return fmt.Errorf("line %d of the archive: %w", reader.line, err)
				}
			}
			return write(e)
		})
	})
	return err
}
