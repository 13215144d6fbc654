package config

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"
)

// Reading is a cluster file at one moment, together with the files that it names.
type Reading struct {
	// Digest is as [File.Digest], even if the file is invalid. It is empty if the file could not be read.
	Digest string
	// File is nil if Err is not. It may be sent again, so the receiver must not change it.
	File *File
	// Err says why the file could not be read, or holds its [Problems].
	Err error

	content []byte
	named   *inputs // nil if the file could not be read
}

func (r Reading) readable() bool { return r.named != nil }

func (r Reading) equal(other Reading) bool {
	if !r.readable() && !other.readable() {
		return fmt.Sprint(r.Err) == fmt.Sprint(other.Err)
	}
	return r.Digest == other.Digest
}

// lacks reports whether a file has gone since the earlier reading, with no edit to account for it.
func (r Reading) lacks(earlier Reading) bool {
	return !r.readable() || earlier.readable() && bytes.Equal(r.content, earlier.content) && r.named.lacks(earlier.named)
}

const (
	pollInterval = 100 * time.Millisecond
	// Content counts once this many reads in a row agree on it.
	contentReads = 2
	// A missing file needs two seconds' worth, since editors and git remove a file before they write it.
	errorReads = 20
	// A cluster file up to this size is cheap to read once in so many polls, whatever its stamp says.
	smallFileSize, smallFilePolls = 64 << 10, 10
	// Timestamps may be as coarse as 2 s, so a second write that soon can leave
	// the same stamp. A stamp is trusted only after this many polls.
	stampPolls = 25
)

// Watch sends a reading of the file at once, and another whenever a change to
// it, or to a file that [Parse] reads for it, has held still for two reads, which
// takes at most 0.2 s. A file that has gone counts only after 2 s. A signal on
// reread, which may be nil, has the next steady reading sent even if nothing changed.
//
// A slow receiver gets the newest reading, not a backlog. The channel is closed
// when ctx ends.
//
// Watch polls, because notifications end for good when an editor replaces the
// file, and can show only the empty half of a write in place.
func Watch(ctx context.Context, path string, reread <-chan os.Signal) <-chan Reading {
	readings := make(chan Reading)
	go func() {
		defer close(readings)
		watch(ctx, newPoller(path), reread, readings)
	}()
	return readings
}

func watch(ctx context.Context, p *poller, reread <-chan os.Signal, readings chan<- Reading) {
	// All watches poll at the same moments, so that many files wake the process no more often than one.
	nextPoll := func() time.Duration { return time.Until(time.Now().Truncate(pollInterval).Add(pollInterval)) }
	timer := time.NewTimer(nextPoll())
	defer timer.Stop()

	p.poll()
	steady, outbox, asked := p.last, readings, false
	for {
		select {
		case <-ctx.Done():
			return
		case outbox <- steady:
			outbox = nil
		case _, open := <-reread:
			if !open {
				reread = nil
				continue
			}
			asked = true
			p.distrustStamps()
		case <-timer.C:
			timer.Reset(nextPoll())
			if p.poll(); p.settled(steady) && (asked || !p.last.equal(steady)) {
				steady, outbox, asked = p.last, readings, false
			}
		}
	}
}

// poller reads one cluster file, and the files that it names, again and again.
type poller struct {
	path string
	read func(path string) ([]byte, error)

	last      Reading
	lastCount int // how many polls in a row gave last

	stamps map[string]heldStamp // by path
}

type heldStamp struct {
	stamp stamp
	count int // how many polls in a row saw it
}

func (p *poller) poll() {
	if reading := p.readAll(); reading.equal(p.last) {
		p.lastCount++
	} else {
		p.last, p.lastCount = reading, 1
		p.distrustStamps()
	}
}

// settled reports whether p.last has held for long enough to take the place of steady.
func (p *poller) settled(steady Reading) bool {
	return p.lastCount >= errorReads || p.lastCount >= contentReads && !p.last.lacks(steady)
}

func (p *poller) readAll() Reading {
	content, err := p.content()
	if err != nil {
		return Reading{Err: err}
	}
	if p.last.readable() && bytes.Equal(content, p.last.content) && !p.last.named.changed(p.unchanged) {
		return p.last
	}
	named := newInputs()
	file, err := parse(p.path, content, named)
	return Reading{Digest: named.digest(content), File: file, Err: err, content: content, named: named}
}

func (p *poller) content() ([]byte, error) {
	info, err := os.Stat(p.path)
	if err != nil {
		return nil, explainReadError(p.path, err)
	}
	if !info.Mode().IsRegular() && !info.IsDir() {
		// Opening a pipe could block for good.
		return nil, fmt.Errorf("cannot watch %s: it is a pipe or a device; name a regular file", p.path)
	}
	if p.unchanged(p.path) && (info.Size() > smallFileSize || p.lastCount%smallFilePolls != 0) && p.last.readable() {
		return p.last.content, nil
	}
	return p.read(p.path)
}

// unchanged reports whether the stamp of the file at path shows that it need not be read.
func (p *poller) unchanged(path string) bool {
	held := p.stamps[path]
	if current, ok := stampOf(path); !ok || current != held.stamp {
		held = heldStamp{stamp: current}
	}
	held.count++
	p.stamps[path] = held
	return held.count > stampPolls
}

func (p *poller) distrustStamps() { clear(p.stamps) }

func newPoller(path string) *poller {
	return &poller{path: path, read: readFile, stamps: map[string]heldStamp{}}
}
