package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/gzip"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

const segmentFormat = 1

// Chain names the segments that were recorded from one history of a cluster, and the backups that they continue.
type Chain string

// NewChain returns the name of the chain that a log's action begins.
func NewChain(log string, sequence uint64) Chain { return Chain(fmt.Sprintf("%s-%d", log, sequence)) }

// Segment describes a run of whole revisions. All of it is in the object's name, so a listing shows what can be restored.
type Segment struct {
	Chain Chain `json:"chain"`
	// Number orders the segments of a chain, whatever the clock has done.
	Number int64 `json:"number"`
	// It holds the revisions after After, up to Last. They are equal if nothing was written.
	After int64 `json:"after"`
	Last  int64 `json:"last"`
	// From and Until are the moments that it can restore. They are zero if it was recorded too late to tell.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Size is the object's.
	Size int64 `json:"-"`
}

// Empty reports whether it holds no revision, and only shows that there was none.
func (s Segment) Empty() bool { return s.After == s.Last }

// Covers reports whether the segment can tell what had been written at a moment.
func (s Segment) Covers(moment time.Time) bool {
	return !moment.Before(s.From) && !moment.After(s.Until)
}

func (s Segment) name() string {
	return fmt.Sprintf("%s_%010d_%d-%d_%d-%d_%d.gz.age", s.Chain, s.Number, s.After, s.Last, max(0, s.From.UnixMilli()), max(0, s.Until.UnixMilli()), s.Size)
}

var segmentPattern = regexp.MustCompile(`^([^_]+)_(\d{1,18})_(\d{1,18})-(\d{1,18})_(\d{1,18})-(\d{1,18})_(\d{1,18})\.gz\.age$`)

func parseSegment(name string) (Segment, bool) {
	match := segmentPattern.FindStringSubmatch(name)
	if match == nil {
		return Segment{}, false
	}
	number := func(i int) int64 {
		value, _ := strconv.ParseInt(match[i], 10, 64) // the pattern admits only what fits
		return value
	}
	s := Segment{Chain: Chain(match[1]), Number: number(2), After: number(3), Last: number(4), Size: number(7)}
	if number(6) != 0 {
		s.From, s.Until = time.UnixMilli(number(5)).UTC(), time.UnixMilli(number(6)).UTC()
	}
	return s, s.name() == name
}

// Content is what a segment holds. Times are whole milliseconds, by the daemon's clock.
type Content struct {
	Segment
	// Closed is when it was ended. All of its changes had arrived by then.
	Closed time.Time `json:"closed"`
	// Checkpoints are in order, and begin with the last of the segment before.
	Checkpoints []Checkpoint `json:"checkpoints,omitempty"`
	// Leases holds the TTL, in seconds, of the leases that its changes name, where that could be learned.
	Leases map[int64]int64 `json:"leases,omitempty"`
	Auth   Auth            `json:"auth,omitzero"`
	// AuthSpans say when that and the states before it were found, the oldest first.
	AuthSpans []AuthSpan `json:"authSpans,omitempty"`
	// Samples are keys as they were at the revision Last. A cluster that shows them otherwise has another history.
	Samples []Sample `json:"samples,omitempty"`
	Changes Changes  `json:"-"`
}

// Timely reports whether one of its changes arrived within seconds of being made.
func (c Content) Timely(change Change) bool {
	return c.Covers(change.Arrived) && change.Arrived.After(c.From)
}

// Checkpoint says that a linearizable read found a revision. So that revision holds every write from before the read began.
type Checkpoint struct {
	Revision int64     `json:"revision"`
	Asked    time.Time `json:"asked"`
	// Reached is when both the answer and that revision had arrived.
	Reached time.Time `json:"reached"`
}

// Auth stands for etcd's users and roles, which are in a snapshot and in no watch.
type Auth struct {
	Revision uint64 `json:"revision"`
	Enabled  bool   `json:"enabled,omitempty"`
}

// After reports whether it is a later state than the other. Turning auth on is the one change that leaves the revision as it is.
func (a Auth) After(other Auth) bool {
	return a.Revision > other.Revision || a.Revision == other.Revision && a.Enabled && !other.Enabled
}

// Sample is a key with the digest of its record, which is empty if it does not exist.
type Sample struct {
	Key    []byte `json:"key"`
	Digest string `json:"digest,omitempty"`
}

// Change is what one revision did to one key. A deletion has only Key and ModRevision.
type Change struct {
	*mvccpb.KeyValue
	Deleted bool
	// Arrived is when the daemon learned of it, which is never before it was made.
	Arrived time.Time
}

// Changes are in etcd's order. Each is its arrival in Unix milliseconds and whether it is
// a deletion, both as varints, and then etcd's own record with its length before it.
type Changes []byte

// Append adds a change.
func (c Changes) Append(change Change) Changes {
	c = protowire.AppendVarint(c, uint64(change.Arrived.UnixMilli()))
	c = protowire.AppendVarint(c, protowire.EncodeBool(change.Deleted))
	c = protowire.AppendVarint(c, uint64(proto.Size(change.KeyValue)))
	c, _ = proto.MarshalOptions{}.MarshalAppend(c, change.KeyValue) // bytes and numbers always encode
	return c
}

// Each visits them in order, until visit fails.
func (c Changes) Each(visit func(Change) error) error {
	for len(c) > 0 {
		var fields [2]uint64
		for i := range fields {
			value, n := protowire.ConsumeVarint(c)
			if n < 0 {
				return errSegmentDamaged
			}
			fields[i], c = value, c[n:]
		}
		record, n := protowire.ConsumeBytes(c)
		change := Change{new(mvccpb.KeyValue), protowire.DecodeBool(fields[1]), time.UnixMilli(int64(fields[0])).UTC()}
		if n < 0 || proto.Unmarshal(record, change.KeyValue) != nil {
			return errSegmentDamaged
		}
		if err := visit(change); err != nil {
			return err
		}
		c = c[n:]
	}
	return nil
}

// Sealed is a segment that is ready to be stored.
type Sealed struct {
	Segment
	object []byte
}

// segmentHeader is the first line of a segment. The changes follow it.
type segmentHeader struct {
	Format int `json:"format"`
	Content
}

// Seal compresses and encrypts a segment.
func Seal(content Content, to ...age.Recipient) (Sealed, error) {
	var object bytes.Buffer
	encrypted, err := age.Encrypt(&object, to...)
	if err != nil {
		return Sealed{}, err
	}
	compressed, err := gzip.NewWriterLevel(encrypted, gzip.BestSpeed)
	if err != nil {
		return Sealed{}, err
	}
	err = json.NewEncoder(compressed).Encode(segmentHeader{segmentFormat, content})
	if err == nil {
		_, err = compressed.Write(content.Changes)
	}
	err = errors.Join(err, compressed.Close(), encrypted.Close())
	content.Size = int64(object.Len())
	return Sealed{content.Segment, object.Bytes()}, err
}

var (
	errSegmentMissing = errors.New("it is missing")
	errSegmentDamaged = errors.New("it is damaged")
	errSegmentKey     = errors.New("it is encrypted to other keys, or damaged at its start")
)

// open fails unless the object was sealed under the segment's own name.
func (s Segment) open(object []byte, keys []age.Identity) (Content, error) {
	decrypted, err := decrypt(&watchedReader{Reader: bytes.NewReader(object)}, keys)
	if errors.Is(err, ErrWrongKey) {
		return Content{}, errSegmentKey
	} else if err != nil {
		return Content{}, errSegmentDamaged
	}
	decompressed, err := gzip.NewReader(decrypted)
	if err != nil {
		return Content{}, errSegmentDamaged
	}
	plain, err := io.ReadAll(decompressed)
	line, changes, _ := bytes.Cut(plain, []byte("\n"))
	var header segmentHeader
	unreadable := errors.Join(err, json.Unmarshal(line, &header))
	header.Size, header.Changes = s.Size, changes
	switch {
	case header.Format > segmentFormat:
		return Content{}, fmt.Errorf("a segment has format %d, and this reckon reads only up to %d; %w", header.Format, segmentFormat, ErrNewerFormat)
	case unreadable != nil:
		return Content{}, errSegmentDamaged
	case header.name() != s.name():
		return Content{}, errors.New("it holds another segment than its name says")
	}
	return header.Content, nil
}
