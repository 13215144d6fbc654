package config

import (
	"fmt"
	"regexp"
	"slices"
	"time"
)

// Canary names the hosts that take a planned change before all others.
type Canary struct {
	Hosts []string   `json:"hosts" jsonschema:"required" doc:"The hosts that go first: names, globs, roles, or labels as key=value."`
	Wait  CanaryWait `json:"wait" jsonschema:"required" doc:"How long they must stay healthy before the others follow, such as 1h; or approval, to wait for reckon approve."`
}

// CanaryWait is a duration, or [CanaryApproval].
type CanaryWait string

// CanaryApproval has the other hosts wait for an operator.
const CanaryApproval CanaryWait = "approval"

// zeroUnits matches what makes 1h into 1h0m0s.
var zeroUnits = regexp.MustCompile(`(h)0m0s$|(m)0s$`)

// Duration returns 0 for [CanaryApproval].
func (w CanaryWait) Duration() time.Duration {
	duration, _ := time.ParseDuration(string(w)) // a revision holds only values that have been checked
	return duration
}

// Has reports whether a node is one of the canaries, of which there may be none.
func (c *Canary) Has(node Node) bool { return c != nil && slices.ContainsFunc(c.Hosts, node.Matches) }

func (c checker) canary(path string, canary *Canary, nodes []Node) *Canary {
	if canary == nil {
		return nil
	}
	hosts, wait := child(path, "hosts"), child(path, "wait")
	c.require(hosts, len(canary.Hosts) > 0, "hosts: [w01]")
	for i, pattern := range canary.Hosts {
		// A misspelled canary would let a change reach every host at once.
		if len(nodes) > 0 && c.usable("nodes") && !slices.ContainsFunc(nodes, func(node Node) bool { return node.Matches(pattern) }) {
			c.errorf(element(hosts, i), "%s: %q matches no node; give names, globs, roles or key=value, as in [cp1, \"w0*\"]", hosts, pattern)
		}
	}
	if len(nodes) > 0 && c.usable("nodes") && !slices.ContainsFunc(nodes, func(node Node) bool { return !canary.Has(node) }) {
		c.warnf(hosts, "%s matches every node, so no host waits for a canary; name only a few, or remove %s", hosts, path)
	}
	if c.require(wait, canary.Wait != "", "wait: 1h") && canary.Wait != CanaryApproval {
		var duration Duration
		if duration.UnmarshalText([]byte(canary.Wait)) != nil || duration.Duration < 0 {
			c.check(wait, fmt.Errorf("%q is neither a duration nor approval; write it as in 30m or 24h", canary.Wait))
		}
		canary.Wait = CanaryWait(zeroUnits.ReplaceAllString(duration.String(), "$1$2"))
	}
	return &Canary{slices.Compact(slices.Sorted(slices.Values(canary.Hosts))), canary.Wait}
}
