package artifact

import (
	"fmt"
	"path"
	"regexp"
	"strings"
)

// ChecksumError says that a download differs from its published checksum.
type ChecksumError struct {
	File      string // where it was read from
	Want, Got string // SHA-256, in hexadecimal
}

func (e *ChecksumError) Error() string {
	return fmt.Sprintf("%s has the SHA-256 %s, but its published checksum is %s; it is damaged or was altered, so copy it from upstream again",
		e.File, e.Got, e.Want)
}

var checksumLine = regexp.MustCompile(`^([[:xdigit:]]{64})(?:\s+\*?(.+))?$`)

// findChecksum returns a file's sum from the output of sha256sum. Some
// projects publish one file's sum alone, without its name. Other lines, such as
// those of a PGP signature, are passed over.
func findChecksum(list, name string) (string, bool) {
	list = strings.TrimSpace(list)
	for line := range strings.Lines(list) {
		match := checksumLine.FindStringSubmatch(strings.TrimSpace(line))
		if match != nil && (path.Base(match[2]) == name || match[1] == list) {
			return strings.ToLower(match[1]), true
		}
	}
	return "", false
}
