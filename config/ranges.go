package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// series is a text with at most one range in it, such as w[01:20].
// It is counted before it is expanded, so that a huge one costs nothing.
type series struct {
	prefix, suffix string
	first, count   int
	// width is the least number of digits. It is 0 for a text without a range.
	width int
}

var (
	rangePattern = regexp.MustCompile(`^([^\[\]]*)\[(\d+):(\d+)\]([^\[\]]*)$`)
	// A range has one colon between its brackets, and an IPv6 address at least two.
	bracketedIPv6Pattern = regexp.MustCompile(`^\[[^\]]*:[^\]]*:`)
)

func parseSeries(text string) (series, error) {
	if bracketedIPv6Pattern.MatchString(text) || !strings.ContainsAny(text, "[]") {
		return series{prefix: text, count: 1}, nil
	}
	match := rangePattern.FindStringSubmatch(text)
	if match == nil || len(text) > maxNameLength {
		return series{}, fmt.Errorf("%q is not a valid range; write one pair of numbers, as in cp[1:3] or 192.0.2.[11:13]", text)
	}
	from, to := match[2], match[3]
	first, firstErr := strconv.Atoi(from)
	last, lastErr := strconv.Atoi(to)
	switch {
	case firstErr != nil || lastErr != nil || last-first >= maxNodes:
		return series{}, fmt.Errorf("the range in %q is too large; the limit is %d nodes", text, maxNodes)
	case last < first:
		return series{}, fmt.Errorf("the range in %q runs backwards; write [%s:%s]", text, to, from)
	case fmt.Sprintf("%0*d", len(from), last) != to:
		return series{}, fmt.Errorf("the ends of the range in %q are padded differently; pad both alike, as in [01:20]", text)
	}
	return series{prefix: match[1], suffix: match[4], first: first, count: last - first + 1, width: len(from)}, nil
}

// at returns the series' text number i, from 0.
func (s series) at(i int) string {
	if s.width == 0 {
		return s.prefix
	}
	return fmt.Sprintf("%s%0*d%s", s.prefix, s.width, s.first+i, s.suffix)
}
