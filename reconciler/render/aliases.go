package render

import (
	"slices"
	"strings"

	"github.com/reckon/reckon/fsm"
)

// AliasLines returns the lines that every host's /etc/hosts is to hold.
func AliasLines(aliases map[string]string) []byte {
	var lines []string
	for name, address := range aliases {
		lines = append(lines, address+" "+name+"\n")
	}
	slices.Sort(lines)
	return []byte(strings.Join(lines, ""))
}

// AliasDigest returns the digest of those lines, or nothing if there are none.
func AliasDigest(lines []byte) fsm.Digest {
	if len(lines) == 0 {
		return ""
	}
	return fsm.DigestOf(lines)
}
