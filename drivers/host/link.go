package host

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reckon/reckon/drivers/artifact"
)

//go:embed parcel.sh
var parcelScript string

// Exit statuses of parcel.sh. Both come before the script has changed anything.
const (
	exitNoGzip     = 68
	exitNoDownload = 69
)

const (
	// stepSeconds is how long a download may stay below 1 MB/s.
	stepSeconds = "10"
	// fastLink is in bytes a second. Even a small host's gzip unpacks faster.
	fastLink = 25e6
	// sampleTime is the least that a link is watched for before it counts as slow.
	sampleTime = 500 * time.Millisecond
	// trialSize is how much is sent compressed before that is judged. Even then it is more than SSH buffers.
	trialSize = 4 * artifact.BlockSize
	// retrialAfter is how much is sent as it is before a lost trial is forgotten, since either end may have been busy for a moment.
	retrialAfter = 3 * trialSize
)

// Link remembers how programs and images best reach one host. The zero value
// knows nothing yet. It is safe for concurrent use.
type Link struct {
	mu                sync.Mutex
	plain, compressed throughput
	// slowParts counts the plain parts that were slow. One alone may be a pause of either end.
	slowParts int
	// plainRun is how much has been sent since the last compressed part.
	plainRun int64
	noGzip   bool
	// noDownload is why a download has failed. No other is tried after that.
	noDownload string
}

// throughput counts the files' own bytes, however many it took to send them.
type throughput struct {
	bytes int64
	took  time.Duration
}

func (t throughput) rate() float64 { return float64(t.bytes) / max(t.took, time.Millisecond).Seconds() }

// Traffic says how a script's programs and images have reached the host.
type Traffic struct {
	// Downloaded and Sent divide their size. OverSSH is how many bytes it took to send them.
	Downloaded, Sent, OverSSH int64
	// Fallback is why the host has not downloaded what it was meant to.
	Fallback string
}

// Act is [Act] with what the link has learnt. If the host cannot download or unpack a file, it runs the script again and spares it that.
func (l *Link) Act(ctx context.Context, runner Runner, preconditions Preconditions, script Script, progress func(done, total int64)) (Traffic, error) {
	_, traffic, err := l.act(ctx, runner, preconditions, script, progress)
	return traffic, err
}

func (l *Link) act(ctx context.Context, runner Runner, preconditions Preconditions, script Script, progress func(done, total int64)) ([]byte, Traffic, error) {
	for {
		l.mu.Lock()
		s := &shipment{link: l, noGzip: l.noGzip, noDownload: l.noDownload}
		l.mu.Unlock()
		output, err := s.act(ctx, runner, preconditions, script, progress)
		if !l.learnFrom(s, err) {
			s.OverSSH = s.Sent - s.saved.Load()
			return output, s.Traffic, err
		}
	}
}

// learnFrom reports whether a failure is of a method that the next shipment does without.
func (l *Link) learnFrom(s *shipment, err error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch failure, ok := errors.AsType[*ScriptError](err); {
	case ok && failure.Exit == exitNoDownload && s.Downloaded > 0:
		l.noDownload = failure.Error()
	case ok && failure.Exit == exitNoGzip && s.Sent > 0 && !s.noGzip:
		l.noGzip = true
	default:
		return false
	}
	return true
}

// nextPart says whether to compress the next block, and otherwise how much to send before asking again.
// A busy host looks like a slow link, so compression goes on only for as long as it is seen to be faster.
func (l *Link) nextPart() (compress bool, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	slow := l.slowParts > 1 && l.plain.took >= sampleTime && l.plain.rate() < fastLink
	if slow && (l.compressed.bytes < trialSize || l.compressed.rate() > l.plain.rate()) {
		return true, artifact.BlockSize
	}
	// A part costs the host a process, so they grow with what the link has shown.
	size = min(int64(l.plain.rate()*sampleTime.Seconds()), 4*l.plain.bytes)
	return false, max(1, size/artifact.BlockSize) * artifact.BlockSize
}

func (l *Link) record(compressed bool, size int64, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !compressed && (throughput{size, took}).rate() < fastLink {
		l.slowParts++
	}
	method := &l.plain
	if compressed {
		method, l.plainRun = &l.compressed, 0
	} else if l.plainRun += size; l.plainRun >= retrialAfter {
		l.compressed = throughput{}
	}
	method.bytes, method.took = method.bytes+size, method.took+took
}

// shipment is one try at giving a script its files.
type shipment struct {
	Traffic
	link       *Link
	noGzip     bool
	noDownload string
	// parcels and origins are for parcel.sh.
	parcels, origins []string
	// flowing says that a part has been read to its end.
	flowing bool
	// saved is by how much the input is shorter than its files, so far.
	saved atomic.Int64
}

// open returns what the script's input holds for the file, which is nil if the host downloads it.
func (s *shipment) open(file File) (io.ReadCloser, error) {
	if file.parcel == nil {
		return file.open()
	}
	s.parcels = append(s.parcels, file.Path)
	if origin := file.parcel.Origin; origin != nil {
		if s.Fallback = s.noDownload; s.Fallback == "" {
			s.origins = append(s.origins, fmt.Sprintf(" %s:%d:%s:%s:%s", file.Path, origin.Size, origin.SHA256, origin.Member, origin.URL))
			s.Downloaded += file.size
			return nil, nil
		}
	}
	s.Sent += file.size
	content, err := os.Open(file.parcel.Path)
	return &parts{shipment: s, parcel: file.parcel, content: content}, err
}

// prelude returns what must come before act.sh.
func (s *shipment) prelude() string {
	if len(s.parcels) == 0 {
		return "parcels=\n"
	}
	return Vars{"parcels": strings.Join(s.parcels, " "), "origins": strings.Join(s.origins, ""), "step_seconds": stepSeconds}.assignments() + parcelScript
}

// parts reads a parcel as receive_parts takes it. How long each part is being read for tells the link its speed.
type parts struct {
	shipment *shipment
	parcel   *artifact.Parcel
	content  *os.File
	// offset is where the next part begins.
	offset  int64
	current io.Reader
	finish  func()
}

func (p *parts) Read(buffer []byte) (int, error) {
	if p.current == nil {
		if p.offset == p.parcel.Size {
			return 0, io.EOF
		}
		p.begin()
	}
	n, err := p.current.Read(buffer)
	if errors.Is(err, io.EOF) {
		p.finish()
		p.current, err = nil, nil
	}
	return n, err
}

func (p *parts) begin() {
	began, link := time.Now(), p.shipment.link
	compress, size := link.nextPart()
	size = min(size, p.parcel.Size-p.offset)
	var block []byte
	if compress && !p.shipment.noGzip {
		block = p.parcel.Compressed(p.offset)
	}
	header, body, length := fmt.Sprintln(size), io.Reader(io.NewSectionReader(p.content, p.offset, size)), size
	if len(block) > 0 {
		header, body, length = fmt.Sprintln(size, len(block)), bytes.NewReader(block), int64(len(block))
	}
	p.shipment.saved.Add(size - length - int64(len(header)))
	p.current, p.offset = io.MultiReader(strings.NewReader(header), body), p.offset+size
	p.finish = func() {
		// The first part waits for the script to start, which on a busy host would pass for a slow link.
		if p.shipment.flowing {
			link.record(len(block) > 0, size, time.Since(began))
		}
		p.shipment.flowing = true
	}
}

func (p *parts) Close() error { return p.content.Close() }
