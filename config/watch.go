package config

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"
)

// Reading is a file's content, or the reason why it could not be read.
type Reading struct {
	Content []byte
	Err     error
}

func (r Reading) equal(other Reading) bool {
	if r.Err != nil && other.Err != nil {
		return r.Err.Error() == other.Err.Error()
	}
	return r.Err == nil && other.Err == nil && bytes.Equal(r.Content, other.Content)
}

const (
	pollInterval = 100 * time.Millisecond
	// Content counts once this many reads in a row agree on it.
	contentReads = 2
	// An error needs two seconds' worth, since editors and git remove a file before they write it.
	errorReads = 20
	// A file up to this size is cheap to read at every poll, whatever its stamp says.
	smallFileSize = 64 << 10
	// Timestamps may be as coarse as 2 s, so a second write that soon can leave
	// the same stamp. A stamp is trusted only after this many polls.
	stampPolls = 25
)

// Watch sends a reading of the file at once, and another whenever a change has
// held still for two reads, which takes at most 0.2 s. A file that cannot be
// read is reported once, after 2 s. A signal on reread, which may be nil, has the
// next steady reading sent even if nothing changed.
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
		watch(ctx, &poller{path: path, read: readFile}, reread, readings)
	}()
	return readings
}

func watch(ctx context.Context, p *poller, reread <-chan os.Signal, readings chan<- Reading) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()

	p.poll()
	steady, outbox, asked := p.last, readings, false
	parcel := Reading{bytes.Clone(steady.Content), steady.Err} // the receiver's own copy
	for {
		select {
		case <-ctx.Done():
			return
		case outbox <- parcel:
			outbox, parcel = nil, Reading{}
		case _, open := <-reread:
			if !open {
				reread = nil
				continue
			}
			asked = true
			p.distrustStamp()
		case <-ticker.C:
			if settled := p.poll(); settled && (asked || !p.last.equal(steady)) {
				steady, outbox, asked = p.last, readings, false
				parcel = Reading{bytes.Clone(steady.Content), steady.Err}
			}
		}
	}
}

// poller reads one file again and again.
type poller struct {
	path string
	read func(path string) ([]byte, error)

	last      Reading
	lastCount int // how many polls in a row gave last

	stamp      stamp
	stampCount int // how many polls in a row saw stamp
}

// poll looks at the file, and reports whether p.last has held for long enough.
func (p *poller) poll() (settled bool) {
	if reading := p.look(); reading.equal(p.last) {
		p.lastCount++
	} else {
		p.last, p.lastCount = reading, 1
	}
	if p.last.Err != nil {
		return p.lastCount >= errorReads
	}
	return p.lastCount >= contentReads
}

func (p *poller) look() Reading {
	info, err := os.Stat(p.path)
	if err != nil {
		return Reading{Err: explainReadError(p.path, err)}
	}
	if !info.Mode().IsRegular() && !info.IsDir() {
		// Opening a pipe could block for good.
		return Reading{Err: fmt.Errorf("cannot watch %s: it is a pipe or a device; name a regular file", p.path)}
	}
	if p.unchanged() && info.Size() > smallFileSize && p.last.Err == nil {
		return p.last
	}
	content, err := p.read(p.path)
	return Reading{content, err}
}

// unchanged reports whether the file's stamp shows that it need not be read.
func (p *poller) unchanged() bool {
	current, ok := stampOf(p.path)
	if !ok || current != p.stamp {
		p.stamp = current
		p.distrustStamp()
	}
	p.stampCount++
	return p.stampCount > stampPolls
}

func (p *poller) distrustStamp() { p.stampCount = 0 }
