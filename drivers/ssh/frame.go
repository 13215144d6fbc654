package ssh

import (
	"bytes"
	"io"
	"slices"
)

// maxOutput is how much of each stream is kept. It is the end that is kept,
// because that is where a failing script says why.
const maxOutput = 4 << 20

// stream reads one of a session's outputs, from mark to mark.
type stream struct {
	source  io.Reader
	pending []byte // read, and not yet returned
	cut     bool   // whether the last call of until dropped the start of its text
}

// until reads up to the first of the marks, and returns the text before it and
// which it was. If the stream ends first, it returns what is left and no mark.
func (s *stream) until(marks ...string) (text []byte, mark string) {
	longest := len(slices.MaxFunc(marks, func(a, b string) int { return len(a) - len(b) }))
	s.cut = false
	for searched := 0; ; {
		at := len(s.pending)
		for _, candidate := range marks {
			if i := bytes.Index(s.pending[searched:], []byte(candidate)); i >= 0 && searched+i < at {
				at, mark = searched+i, candidate
			}
		}
		if mark == "" {
			s.pending = s.keepEnd(s.pending, maxOutput+longest)
			searched = max(0, len(s.pending)-longest) // a mark may straddle two reads
			if s.fill() {
				continue
			}
			at = len(s.pending)
		}
		text, s.pending = s.pending[:at:at], s.pending[at+len(mark):]
		return s.keepEnd(text, maxOutput), mark
	}
}

// copyUntil is until for a text of any length, which it writes as it comes.
func (s *stream) copyUntil(w io.Writer, mark string) error {
	s.pending = slices.Grow(s.pending, 256<<10)
	for more := true; more; more = s.fill() {
		if text, rest, found := bytes.Cut(s.pending, []byte(mark)); found {
			s.pending = rest
			_, err := w.Write(text)
			return err
		}
		// A mark may straddle two reads.
		safe := max(0, len(s.pending)-len(mark))
		if _, err := w.Write(s.pending[:safe]); err != nil {
			return err
		}
		s.pending = append(s.pending[:0], s.pending[safe:]...)
	}
	s.pending = nil
	return nil
}

// fill reads more, and reports whether the stream goes on.
func (s *stream) fill() bool {
	s.pending = slices.Grow(s.pending, 4<<10)
	n, err := s.source.Read(s.pending[len(s.pending):cap(s.pending)])
	s.pending = s.pending[:len(s.pending)+n]
	return n > 0 || err == nil
}

func (s *stream) keepEnd(text []byte, size int) []byte {
	if len(text) <= size {
		return text
	}
	s.cut = true
	return text[len(text)-size:]
}

// frame is what a script wrote to one stream.
type frame struct {
	output    []byte
	truncated bool
	status    string // empty unless the script was seen to end
	unwritten error
}

// frame reads the script's output, and passes over whatever came before it.
// With a writer, the output goes there.
func (s *stream) frame(mark string, to io.Writer) (read frame) {
	s.until(mark + ":begin\n")
	if to == nil {
		read.output, _ = s.until(mark + ":end ")
		read.truncated = s.cut
	} else if read.unwritten = s.copyUntil(to, mark+":end "); read.unwritten != nil {
		return read
	}
	if status, found := s.until("\n"); found != "" {
		read.status = string(status)
	}
	return read
}
