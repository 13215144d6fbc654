package config

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestRangeEqualsItsList(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		pad := rapid.IntRange(1, 4).Draw(rt, "pad")
		prefix := rapid.StringMatching(`[a-zA-Z][a-z0-9-]{0,5}`).Draw(rt, "prefix")
		suffix := rapid.SampledFrom([]string{"", "x", ".example.com"}).Draw(rt, "suffix")
		first := rapid.IntRange(0, 1100).Draw(rt, "first")
		octet := rapid.IntRange(1, 246).Draw(rt, "octet")
		count := rapid.IntRange(1, maxMembers).Draw(rt, "count")

		var list []string
		for i := range count {
			list = append(list, node(fmt.Sprintf("%s%0*d%s", prefix, pad, first+i, suffix),
				fmt.Sprint("192.0.2.", octet+i), fmt.Sprintf("internalAddress: 'host%d.lan'", i)))
		}
		ranged := node(fmt.Sprintf("%s[%0*d:%0*d]%s", prefix, pad, first, pad, first+count-1, suffix),
			fmt.Sprintf("192.0.2.[%d:%d]", octet, octet+count-1), fmt.Sprintf("internalAddress: 'host[0:%d].lan'", count-1))

		got, want := mustParse(t, withNodes(ranged)), mustParse(t, withNodes(rapid.Permutation(list).Draw(rt, "order")...))
		if got, want := jsonOf(t, got), jsonOf(t, want); got != want {
			rt.Fatalf("the range gives\n%s\nand the list\n%s", got, want)
		}
	})
}

func TestRangeIsAcceptedOnlyForwardsAndWithinTheLimit(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		first := rapid.IntRange(0, 1<<30).Draw(rt, "first")
		last := max(0, first+rapid.IntRange(-3, 2*maxNodes).Draw(rt, "span"))
		s, err := parseSeries(fmt.Sprintf("w[%d:%d]", first, last))
		if valid := first <= last && last-first+1 <= maxNodes; valid != (err == nil) {
			rt.Fatalf("valid is %t, but the error is %v", valid, err)
		}
		if err == nil && (s.at(0) != fmt.Sprint("w", first) || s.at(s.count-1) != fmt.Sprint("w", last)) {
			rt.Fatalf("the range runs from %s to %s", s.at(0), s.at(s.count-1))
		}
	})
}

func TestBadRangesAreRefused(t *testing.T) {
	refusals{
		"reversed":      {withNodes(node("a[3:1]", "192.0.2.[1:3]")), `:5:10: nodes[0].name: the range in "a[3:1]" runs backwards; write [1:3]`},
		"huge":          {withNodes(node("a[1:99999999999999999999]", "one")), "is too large; the limit is 10000 nodes"},
		"huge together": {withNodes(node("a[1:9]", "a[1:9]"), node("b[1:9992]", "b[1:9992]")), "nodes[1] takes the file past the limit of 10000 nodes"},
		"overlapping":   {withNodes(node("a[1:3]", "192.0.2.[1:3]"), node("a[2:4]", "192.0.2.[4:6]")), "a2 is already used by nodes[0] on line 5"},
		"unequal":       {withNodes(node("a[1:3]", "192.0.2.[1:2]")), "nodes[0].address gives 2, and name gives 3"},
		"one internal":  {withNodes(node("a[1:3]", "b[1:3]", "internalAddress: c")), "nodes[0].internalAddress gives 1, and name gives 3"},
		"past 255":      {withNodes(node("a[1:3]", "192.0.2.[254:256]")), `"192.0.2.256" is not an IP address`},
		"with a dash":   {withNodes(node("a[1-3]", "one")), "is not a valid range"},
		"two ranges":    {withNodes(node("a[1:2]b[1:2]", "one")), "write one pair of numbers"},
		"odd padding":   {withNodes(node("a[1:03]", "one")), "padded differently"},
	}.run(t)
}
