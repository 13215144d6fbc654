package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"

	"github.com/reckon/reckon/events"
)

const (
	// CheckpointInterval is the least number of events that is worth a checkpoint.
	CheckpointInterval = 2048

	// A series has at most so many checkpoints, of so many bytes in all.
	maxCheckpoints, maxSeriesSize = 512, 64 << 20
	// checkpointReserve is the room that checkpoints leave to the log.
	checkpointReserve = 64 << 20
)

// Checkpoint is what a reader has made of a log up to an event. The zero value is the log's beginning.
type Checkpoint struct {
	Sequence events.Sequence
	// Latest is the latest time of any event up to there. Unlike the events' own times, it never goes back.
	Latest  time.Time
	Content []byte
}

// Pass moves the checkpoint on to the next event.
func (c *Checkpoint) Pass(event events.Event) {
	if c.Sequence = event.Sequence; event.Time.After(c.Latest) {
		c.Latest = event.Time
	}
}

// Series is the checkpoints of one kind of reader. They are only a cache, so none of its methods fails.
type Series struct {
	log  *Log
	name string
	most int
}

// Checkpoints returns the series of that name.
func (l *Log) Checkpoints(name string) Series { return Series{l, name, maxCheckpoints} }

func (s Series) path(names ...string) string {
	return s.log.store.folder.path(checkpointsDir, s.log.cluster, s.name, filepath.Join(names...))
}

const checkpointTime = "20060102T150405.000000000Z"

// fileName holds all that a search needs, so that only the file that it finds is opened.
func (c Checkpoint) fileName() string {
	return fmt.Sprintf("%s-%d-%s", thisBuild(), c.Sequence, c.Latest.UTC().Format(checkpointTime))
}

func parseFileName(name string) (c Checkpoint, ours bool) {
	_, rest, _ := strings.Cut(name, "-")
	digits, latest, _ := strings.Cut(rest, "-")
	sequence, _ := strconv.ParseUint(digits, 10, 64) // The last line tells whether all of it was read.
	c.Sequence = events.Sequence(sequence)
	c.Latest, _ = time.Parse(checkpointTime, latest)
	return c, c.Sequence > 0 && c.fileName() == name
}

// list returns this build's checkpoints in order and without their content, and the names of all other files.
func (s Series) list() (ours []Checkpoint, others []string) {
	files, _ := os.ReadDir(s.path()) // What cannot be listed is not used.
	for _, file := range files {
		if c, ok := parseFileName(file.Name()); ok {
			ours = append(ours, c)
		} else {
			others = append(others, file.Name())
		}
	}
	slices.SortFunc(ours, func(a, b Checkpoint) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return ours, others
}

// Find returns the last checkpoint that fits, or the zero value. It is intact, and this build has made it of this
// very log. fits sees no content, and may be nil for all.
func (s Series) Find(ctx context.Context, fits func(Checkpoint) bool) Checkpoint {
	if !s.log.usesCheckpoints() {
		return Checkpoint{}
	}
	all, _ := s.list()
	for _, c := range slices.Backward(all) {
		if fits != nil && !fits(c) {
			continue
		}
		var err error
		if c.Content, err = s.read(ctx, c); err == nil {
			return c
		}
		s.log.store.logger.Debug().Err(err).Str("file", s.path(c.fileName())).Msg("a checkpoint is passed over")
		if !errors.Is(err, errUnfit) {
			break
		}
		if s.log.KeepsCheckpoints() {
			_ = os.Remove(s.path(c.fileName())) // It is passed over again, then.
		}
	}
	return Checkpoint{}
}

var errUnfit = errors.New("it is damaged, or of another log")

// read gives errUnfit if the trouble is with this checkpoint, and another may do.
func (s Series) read(ctx context.Context, c Checkpoint) ([]byte, error) {
	key, err := ReadKeyFile(s.log.store.keyFileForBlobs())
	if err != nil {
		return nil, err
	}
	last, err := s.log.stored(ctx, c.Sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, errUnfit
	} else if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(s.path(c.fileName()))
	if err == nil {
		content, err = withIdentities(key)(content)
	}
	if packed, tied := bytes.CutPrefix(content, s.tie(c, last)); err == nil && tied {
		return s2.Decode(nil, packed)
	}
	return nil, errors.Join(errUnfit, err)
}

// tie binds a checkpoint to its name, and to its last event as this stream has stored it. An imported
// or restored log has stored that event at another time, and a copy that has gone its own way has another.
func (s Series) tie(c Checkpoint, last *jetstream.RawStreamMsg) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %d %s", s.name, c.fileName(), last.Time.UnixNano(), last.Data))
	return sum[:]
}

// Save seals and stores a checkpoint whose last event is the one given, if this process keeps checkpoints and there is room.
func (s Series) Save(ctx context.Context, c Checkpoint, last events.Event) {
	if !s.log.KeepsCheckpoints() {
		return
	}
	if err := s.write(ctx, c, last); err != nil {
		s.log.store.logger.Debug().Err(err).Str("file", s.path(c.fileName())).Msg("a checkpoint is not stored")
	}
}

func (s Series) write(ctx context.Context, c Checkpoint, last events.Event) error {
	key, err := ReadKeyFile(s.log.store.keyFileForBlobs())
	if err != nil {
		return err
	}
	stored, err := s.log.stored(ctx, c.Sequence)
	if err != nil {
		return err
	}
	if !PositionOf(last).Is(decode(stored.Data).event) {
		return errUnfit
	}
	sealed, err := sealTo(append(s.tie(c, stored), s2.Encode(nil, c.Content)...), key.Recipient())
	if err == nil {
		err = s.log.store.folder.checkRoom(len(sealed) + checkpointReserve)
	}
	if err == nil {
		err = os.MkdirAll(s.path(), 0o700)
	}
	if err != nil {
		return err
	}
	return errors.Join(renameio.WriteFile(s.path(c.fileName()), sealed, 0o600, renameio.WithTempDir(s.path())), s.prune())
}

// prune removes what other builds have left, and brings the series within its bounds.
// It takes the checkpoints that leave the smallest gaps, and the newest last.
func (s Series) prune() (err error) {
	all, unwanted := s.list()
	sizes, total := map[events.Sequence]int64{}, int64(0)
	for _, c := range all {
		if info, err := os.Stat(s.path(c.fileName())); err == nil {
			sizes[c.Sequence], total = info.Size(), total+info.Size()
		}
	}
	for len(all) > 0 && (len(all) > s.most || total > maxSeriesSize) {
		gapWithout := func(i int) events.Sequence {
			if i == 0 {
				return all[1].Sequence
			}
			return all[i+1].Sequence - all[i-1].Sequence
		}
		least := 0
		for i := 1; i < len(all)-1; i++ {
			if gapWithout(i) < gapWithout(least) {
				least = i
			}
		}
		unwanted, total = append(unwanted, all[least].fileName()), total-sizes[all[least].Sequence]
		all = slices.Delete(all, least, least+1)
	}
	for _, name := range unwanted {
		err = errors.Join(err, os.RemoveAll(s.path(name)))
	}
	return err
}

func (l *Log) usesCheckpoints() bool {
	_, dropped := l.store.droppedCheckpoints.Load(l.cluster)
	return !dropped && thisBuild() != ""
}

// DropCheckpoints is for a log that is found damaged. It deletes them, so that every reader comes
// upon the damage. This store uses and makes no more of them, since a reader may have passed it already.
func (l *Log) DropCheckpoints() {
	l.store.droppedCheckpoints.Store(l.cluster, true)
	if err := os.RemoveAll(l.store.folder.path(checkpointsDir, l.cluster)); err != nil {
		l.store.logger.Warn().Err(err).Str("cluster", l.cluster).Msg("the checkpoints of a damaged log cannot be deleted")
	}
}

// KeepsCheckpoints reports whether this process writes them. A command leaves that to the folder's holder, which
// may be another build. With an outside NATS it holds no folder, and must not leave files in another user's.
func (l *Log) KeepsCheckpoints() bool {
	switch s := l.store; {
	case !l.usesCheckpoints():
		return false
	case s.hold != nil || !s.shared:
		return s.hold != nil
	default:
		var dir unix.Stat_t
		other, err := s.folder.holder()
		return err == nil && !other.stays() && unix.Stat(string(s.folder), &dir) == nil && int(dir.Uid) == os.Geteuid()
	}
}

func (l *Log) stored(ctx context.Context, sequence events.Sequence) (*jetstream.RawStreamMsg, error) {
	found, err := l.events.open(ctx)
	if err != nil {
		return nil, err
	}
	return l.events.getAt(ctx, found, uint64(sequence))
}
