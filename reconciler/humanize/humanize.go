// Package humanize turns events and values into plain text for people, so that
// commands, the daemon's log and the page all use the same words. Its functions
// are pure, and safe for concurrent use.
package humanize

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Count returns "1 host" or "2 hosts".
func Count(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// List joins a short list in full. Of a long one it gives the first few, and counts the rest.
func List(items []string) string {
	const most = 8
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most-1], ", "), len(items)-most+1)
}

// Bytes returns a size in KiB or MiB.
func Bytes(count int64) string {
	if count < 1<<20 {
		return fmt.Sprintf("%d KiB", (count+1023)>>10)
	}
	return fmt.Sprintf("%.1f MiB", float64(count)/(1<<20))
}

// Prefixed puts a prefix before text, unless that is empty.
func Prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

// Printable replaces control characters, so that text from a host or a file cannot control a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return ' '
		}
		return r
	}, text)
}

// ErrFolder means that a path names a folder where a file is needed.
var ErrFolder = errors.New("it is a folder")

// PathError explains a failure to read or to write a file, with its fix.
func PathError(verb, path string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err // Its path may be that of a temporary file.
	}
	fix := "check the path"
	switch {
	case errors.Is(err, ErrFolder):
		fix = "name a file"
	case errors.Is(err, fs.ErrExist):
		fix = "remove it, or name another file"
	case errors.Is(err, fs.ErrPermission):
		fix = "let this user " + verb + " it"
	}
	return fmt.Errorf("cannot %s %s: %w; %s", verb, path, err, fix)
}

// Moment returns a local time in a form that --at takes, and that daylight saving cannot make ambiguous.
func Moment(t time.Time) string { return t.Local().Format("2006-01-02T15:04:05.000Z07:00") }

// Key returns a key of etcd, which may be any bytes, quoted unless it is plain text.
func Key(key string) string {
	if quoted := strconv.Quote(key); quoted != `"`+key+`"` {
		return quoted
	}
	return key
}
