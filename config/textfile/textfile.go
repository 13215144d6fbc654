// Package textfile is the one place where the bytes of a file that a person has
// saved become text. It keeps no state, so it is safe for concurrent use.
//
// What reckon only passes on, such as a file that a task copies, stays bytes.
package textfile

import (
	"bytes"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns content without its byte-order mark, and as UTF-8 if that mark
// is UTF-16's. Other bytes stay as they are, since many formats allow any in a comment.
func Decode(content []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // It replaces broken UTF-16, and does not fail.
	return text
}

// Read is [os.ReadFile] followed by [Decode].
func Read(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	return Decode(content), err
}

// Valid reports whether text is UTF-8 without a NUL, which UTF-16 that lacks its mark is not.
func Valid(text []byte) bool { return utf8.Valid(text) && !bytes.Contains(text, []byte{0}) }

// UnixLines replaces each CRLF, and each CR that stands alone, with LF.
func UnixLines(text []byte) []byte {
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}
