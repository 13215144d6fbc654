package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"filippo.io/age"
	"github.com/sourcegraph/conc/stream"
	"golang.org/x/sync/errgroup"
)

// segments is where the cluster's segments lie, apart from the backups, since there are thousands a day.
func (d *Destination) segments() destination { return d.to.within(d.cluster + ".changes") }

// SegmentError says that a segment cannot be used, and that trying again will not help.
type SegmentError struct {
	Segment
	Err error
}

func (e *SegmentError) Error() string {
	return fmt.Sprintf("segment %s cannot be used: %v", e.name(), e.Err)
}

// WrongKey reports whether none of the keys fits it.
func (e *SegmentError) WrongKey() bool { return errors.Is(e.Err, errSegmentKey) }

// ReadSegment returns a *[SegmentError] for one that is missing or damaged.
func (d *Destination) ReadSegment(ctx context.Context, s Segment, keys ...age.Identity) (Content, error) {
	stored, err := d.segments().get(ctx, s.name())
	if errors.Is(err, ErrNotFound) {
		return Content{}, &SegmentError{s, errSegmentMissing}
	} else if err != nil {
		return Content{}, err
	}
	defer stored.Close()
	object, err := io.ReadAll(io.LimitReader(stored, s.Size))
	if err != nil {
		return Content{}, err
	}
	content, err := s.open(object, keys)
	if err != nil && !errors.Is(err, ErrNewerFormat) {
		err = &SegmentError{s, err}
	}
	return content, err
}

// EachSegment reads several at once, and visits them in the order given, until visit fails. That gets the error of one that cannot be read.
func (d *Destination) EachSegment(ctx context.Context, segments []Segment, keys []age.Identity, visit func(Content, error) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	reads := stream.New().WithMaxGoroutines(maxReads)
	for i := 0; i < len(segments) && ctx.Err() == nil; i++ {
		segment := segments[i]
		reads.Go(func() stream.Callback {
			content, err := d.ReadSegment(ctx, segment, keys...)
			return func() {
				if ctx.Err() != nil {
					return
				}
				if err := visit(content, err); err != nil {
					stop(err)
				}
			}
		})
	}
	reads.Wait()
	return context.Cause(ctx)
}

// removeAll takes the names of segments and verdicts. One that stays does not keep the others.
func (d *Destination) removeAll(ctx context.Context, names []string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var removals errgroup.Group
	removals.SetLimit(maxReads)
	for i := 0; i < len(names) && ctx.Err() == nil; i++ {
		name := names[i]
		removals.Go(func() error {
			err := d.segments().remove(ctx, name)
			if _, down := errors.AsType[outage](err); down {
				stop()
			}
			return err
		})
	}
	return removals.Wait()
}

// verdict is the outcome of a proof, stored as an object whose name says all that a restore needs.
type verdict struct {
	chain Chain
	// If sound, replay has been shown to give the backup at this revision. If not, no replay may cross into it.
	revision int64
	sound    bool
}

func (v verdict) name() string {
	if v.sound {
		return fmt.Sprintf("%s_%d.proven", v.chain, v.revision)
	}
	return fmt.Sprintf("%s_%d.failed", v.chain, v.revision)
}

var verdictPattern = regexp.MustCompile(`^([^_]+)_(\d{1,18})\.(proven|failed)$`)

func parseVerdict(name string) (verdict, bool) {
	match := verdictPattern.FindStringSubmatch(name)
	if match == nil {
		return verdict{}, false
	}
	revision, _ := strconv.ParseInt(match[2], 10, 64) // the pattern admits only what fits
	return verdict{Chain(match[1]), revision, match[3] == "proven"}, true
}
