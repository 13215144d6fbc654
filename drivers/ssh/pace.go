package ssh

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"time"

	"al.essio.dev/pkg/shellescape"
)

// SSH lets a transfer have 2 MiB on its way, which is 8 seconds of a 2 Mbit/s link.
// Every probe and tunnel on the connection would wait behind those, and with a
// jump host so would those of other hosts. So a transfer goes in batches, two
// at a time, each as large as the link has lately carried in a moment.
const (
	smallestBatch, firstBatch, largestBatch = 4 << 10, 32 << 10, 8 << 20
	// batchTime is how long a batch should take, besides the connection's round trip.
	batchTime = 100 * time.Millisecond
)

//go:embed pace.sh
var paceScript string

// pace chooses the sizes of one transfer's batches.
type pace struct {
	goal time.Duration
	// size is that of the latest batch, and since is when the last one arrived.
	size  int
	since time.Time
}

func (c *connection) newPace() *pace {
	return &pace{goal: batchTime + c.roundTrip(), size: firstBatch, since: time.Now()}
}

// arrived is told the size of a batch that has got through, and sets that of the next.
func (p *pace) arrived(size int) {
	now := time.Now()
	fitting := float64(size) * float64(p.goal) / float64(max(now.Sub(p.since), 1))
	p.size, p.since = max(smallestBatch, int(min(fitting, float64(2*p.size), largestBatch))), now
}

// feed copies the input to the script, and fails only if it cannot be read. A
// script is free to end without taking all of it.
func (s *session) feed(input io.Reader) error {
	pace, script := s.conn.newPace(), scriptInput{s.stdin}
	// sshd answers a ping once it has all that was sent before it.
	answered := make(chan int, 1)
	buffer := make([]byte, largeRead)
	for first := true; ; first = false {
		size := pace.size
		sent, err := io.CopyBuffer(script, io.LimitReader(input, int64(size)), buffer)
		if errors.Is(err, errScriptEnded) {
			return nil
		}
		if err != nil || sent < int64(size) {
			return err
		}
		if !first {
			pace.arrived(<-answered)
		}
		go func() {
			s.conn.ping()
			answered <- size
		}()
	}
}

const largeRead = 256 << 10

var errScriptEnded = errors.New("the script takes no more input")

// scriptInput tells a failure to write from one to read.
type scriptInput struct{ to io.Writer }

func (i scriptInput) Write(p []byte) (int, error) {
	n, err := i.to.Write(p)
	if err != nil {
		err = errScriptEnded
	}
	return n, err
}

// paced returns a script that prints what this one does, as [pacedOutput] asks for it.
func paced(script string) string {
	return "reckon_script=" + shellescape.Quote(script) + "\n" + paceScript
}

// pacedOutput reads the output of a [paced] script, and asks for a batch whenever one has arrived.
type pacedOutput struct {
	source   io.Reader
	requests io.Writer
	pace     *pace
	// awaited holds the sizes of the batches that are on their way, and got how much of them is here.
	awaited []int
	got     int
}

func (o *pacedOutput) Read(p []byte) (int, error) {
	for len(o.awaited) > 0 && o.got >= o.awaited[0] {
		o.pace.arrived(o.awaited[0])
		o.got, o.awaited = o.got-o.awaited[0], o.awaited[1:]
	}
	for len(o.awaited) < 2 {
		o.awaited = append(o.awaited, o.pace.size)
		_, _ = fmt.Fprintln(o.requests, o.pace.size) // if that fails the session is over, and the read says so
	}
	n, err := o.source.Read(p)
	o.got += n
	return n, err
}
