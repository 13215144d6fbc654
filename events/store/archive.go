package store

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon/reckon/events"
)

// archiveFormat is the version of the layout that [Log.Export] describes.
const archiveFormat = 2

// entry is one line of an archive. Exactly one field is set.
type entry struct {
	Header *archiveHeader  `json:"reckonLog,omitempty"`
	Event  json.RawMessage `json:"event,omitempty"`
	Blob   *storedBlob     `json:"blob,omitempty"`
	Key    *archivedKey    `json:"key,omitempty"`
	End    *archiveEnd     `json:"end,omitempty"`

	event events.Event // Event, decoded
}

// seals returns the places of the entry's age files.
func (e entry) seals() (seals []*[]byte) {
	if e.Key != nil {
		seals = append(seals, &e.Key.Sealed)
	}
	if e.Blob != nil {
		for i := range e.Blob.Sealed {
			seals = append(seals, &e.Blob.Sealed[i])
		}
	}
	return seals
}

// open returns what a blob or a key holds.
func (e entry) open(unseal unsealer) ([]byte, error) {
	switch {
	case e.Blob != nil:
		return e.Blob.open(unseal)
	case e.Key != nil:
		return unseal(e.Key.Sealed)
	}
	return nil, nil
}

type archiveHeader struct {
	Format    int                        `json:"format"`
	Cluster   string                     `json:"cluster"`
	Consumers []jetstream.ConsumerConfig `json:"consumers,omitempty"`
	// Notified holds the position of each receiver of notifications.
	Notified map[string]Position `json:"notified,omitempty"`
}

type archivedKey struct {
	Name   string `json:"name"`
	Sealed []byte `json:"sealed"`
}

type archiveEnd struct {
	Summary
	SHA256 string `json:"sha256"`
}

// Summary counts what a log holds.
type Summary struct {
	Events int `json:"events"`
	Blobs  int `json:"blobs"`
	Keys   int `json:"keys"`
	// Revisions is the number of the latest. Each has a blob, and so has each larger file that one names.
	Revisions int `json:"-"`
}

func (s *Summary) count(e entry) {
	switch {
	case e.Event != nil:
		s.Events++
		var revision events.Revision
		if kind := e.event.Type; (kind == events.RevisionAccepted || kind == events.RevisionHeld) && json.Unmarshal(e.event.Data, &revision) == nil {
			s.Revisions = max(s.Revisions, revision.Number)
		}
	case e.Blob != nil:
		s.Blobs++
	case e.Key != nil:
		s.Keys++
	}
}

// archiveReader reads an archive and checks it as it goes.
type archiveReader struct {
	lines *bufio.Scanner
	line  int
	// start and end are the offsets of that line.
	start, end int64
	checksum   hash.Hash
	cluster    string
	consumers  []jetstream.ConsumerConfig
	notified   map[string]Position
	summary    Summary
}

// readArchive reads an archive's header.
func readArchive(from io.Reader) (*archiveReader, error) {
	r := &archiveReader{lines: bufio.NewScanner(from), checksum: sha256.New()}
	r.lines.Buffer(nil, 2*maxBlobSize)
	r.lines.Split(wholeLines)

	first, err := r.next()
	switch {
	case r.lines.Err() != nil:
		return nil, err
	case err != nil || first.Header == nil || first.Header.Format < 1 || !clusterName.MatchString(first.Header.Cluster):
		return nil, errors.New("this is not an archive from `reckon log export`, or its first line is damaged")
	case first.Header.Format > archiveFormat:
		return nil, fmt.Errorf("the archive has format %d, and this reckon reads only up to %d; use a newer reckon", first.Header.Format, archiveFormat)
	}
	r.cluster, r.consumers, r.notified = first.Header.Cluster, first.Header.Consumers, first.Header.Notified
	return r, nil
}

// each calls visit for every event, blob and key. The archive is known to be
// whole only when it has returned nil.
func (r *archiveReader) each(visit func(entry) error) error {
	for {
		want := archiveEnd{Summary: r.summary, SHA256: hex.EncodeToString(r.checksum.Sum(nil))}
		e, err := r.next()
		if err != nil {
			return err
		}
		if e.End != nil {
			return r.checkEnd(want)
		}
		if err := r.check(&e); err != nil {
			return r.damage(err.Error())
		}
		if err := visit(e); err != nil {
			return err
		}
		r.summary.count(e)
	}
}

func (r *archiveReader) next() (entry, error) {
	r.line++
	if !r.lines.Scan() {
		if err := r.lines.Err(); err != nil {
			return entry{}, fmt.Errorf("read the archive: %w", err)
		}
		return entry{}, r.damage("it is cut short")
	}
	r.start, r.end = r.end, r.end+int64(len(r.lines.Bytes()))
	r.checksum.Write(r.lines.Bytes())
	var e entry
	if err := json.Unmarshal(r.lines.Bytes(), &e); err != nil {
		return entry{}, r.damage("it is cut short or altered")
	}
	return e, nil
}

func (r *archiveReader) check(e *entry) error {
	switch {
	case e.Event != nil:
		if err := json.Unmarshal(e.Event, &e.event); err != nil {
			return err
		}
		return checkEvent(e.event, r.cluster, events.Sequence(r.summary.Events+1))
	case e.Blob != nil:
		if len(e.Blob.Sealed) == 0 && digestOf(e.Blob.Content) != e.Blob.Digest {
			return errors.New("a blob does not match its digest")
		}
		return nil
	case e.Key != nil:
		return checkKeyName(e.Key.Name)
	}
	return errors.New("the line is no event, blob or key")
}

// checkEnd compares bytes, since no checksum covers the last line.
func (r *archiveReader) checkEnd(want archiveEnd) error {
	line, err := json.Marshal(entry{End: &want})
	if err != nil {
		return err
	}
	if r.lines.Text() != string(line)+"\n" {
		return r.damage("its counts or its checksum do not match what it holds")
	}
	if r.lines.Scan() {
		return r.damage("it goes on after its end")
	}
	return r.lines.Err()
}

func (r *archiveReader) damage(problem string) error {
	return fmt.Errorf("the archive is damaged (line %d): %s; use another copy, or export the log again", r.line, problem)
}

// wholeLines is like [bufio.ScanLines], but keeps each line's end for the checksum.
func wholeLines(data []byte, atEOF bool) (int, []byte, error) {
	size, _, err := bufio.ScanLines(data, atEOF)
	if size == 0 {
		return 0, nil, err
	}
	return size, data[:size], err
}
