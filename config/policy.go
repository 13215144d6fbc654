package config

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Policy bounds what reckon does without being asked twice.
type Policy struct {
	// Concurrency is how many actions may run at once.
	Concurrency int `json:"concurrency" doc:"How many actions run at once."`
	// MaxUnavailable is how many workers may be down at once.
	MaxUnavailable Amount `json:"maxUnavailable" doc:"How many workers may be down at once: a count, or a percentage."`
	// MaxRemovals is how many nodes an edit may take away without approval.
	MaxRemovals  int      `json:"maxRemovals" doc:"How many nodes an edit may take away without approval."`
	DrainTimeout Duration `json:"drainTimeout" doc:"How long a drain may take before the node is reported as blocked."`
	// ReadyTimeout is how long a node or a part of Kubernetes may take to become ready.
	ReadyTimeout Duration `json:"readyTimeout,omitzero" doc:"How long a node or a Kubernetes component may take to become ready; by default 4m."`
	Approval     Approval `json:"approval" doc:"Which edits wait for reckon approve: large removals (large), all disruptive edits (disruptive), or every edit (always)."`
	// Settle is nil for the default. See [Policy.SettleTime].
	Settle *Duration `json:"settle,omitempty" doc:"In a rolling change, how long the first host must stay healthy before the others follow; by default 15s."`
	// Windows and Canary say when planned disruption may start, and where.
	Windows Windows `json:"windows,omitempty" doc:"When rolls, upgrades, reboots and defragmenting may start; by default at any time. Repairs never wait."`
	Canary  *Canary `json:"canary,omitempty" doc:"Hosts that take each roll first, and how long the others then wait."`
}

const defaultSettle = 15 * time.Second

// SettleTime returns how long the first host of a roll must stay healthy before others follow.
func (p Policy) SettleTime() time.Duration {
	if p.Settle == nil {
		return defaultSettle
	}
	return p.Settle.Duration
}

// Approval says which revisions are held until an operator approves them.
type Approval string

// The approval policies, from the most lenient to the strictest.
const (
	ApprovalLarge      Approval = "large"
	ApprovalDisruptive Approval = "disruptive"
	ApprovalAlways     Approval = "always"
)

func (c checker) policy(policy Policy, nodes []Node) Policy {
	if policy.Concurrency < 1 {
		c.errorf("policy.concurrency", "policy.concurrency is %d; make it at least 1", policy.Concurrency)
	}
	if policy.MaxRemovals < 0 {
		c.errorf("policy.maxRemovals", "policy.maxRemovals is %d; make it 0 or more", policy.MaxRemovals)
	}
	if policy.DrainTimeout.Duration <= 0 {
		c.errorf("policy.drainTimeout", "policy.drainTimeout is %s; make it longer than 0s", policy.DrainTimeout)
	}
	if c.written("policy.readyTimeout") && policy.ReadyTimeout.Duration <= 0 {
		c.errorf("policy.readyTimeout", "policy.readyTimeout is %s; make it longer than 0s", policy.ReadyTimeout)
	}
	if c.written("kubernetes") {
		policy.ReadyTimeout = cmp.Or(policy.ReadyTimeout, Duration{4 * time.Minute})
	} else {
		policy.ReadyTimeout = Duration{} // it has no effect, so it makes no new revision
	}
	switch settle := policy.SettleTime(); {
	case settle < 0:
		c.errorf("policy.settle", "policy.settle is %s; make it 0s or longer", policy.Settle)
	case settle == defaultSettle:
		policy.Settle = nil // so that writing the default makes no new revision
	}
	c.check("policy.approval", oneOf(policy.Approval, ApprovalLarge, ApprovalDisruptive, ApprovalAlways))
	policy.MaxUnavailable = parsed(c, "policy.maxUnavailable", string(policy.MaxUnavailable), parseAmount)
	policy.Windows, policy.Canary = c.windows("policy.windows", policy.Windows), c.canary("policy.canary", policy.Canary, nodes)
	return policy
}

func parseAmount(text string) (Amount, error) {
	digits, percent := strings.CutSuffix(text, "%")
	number, err := strconv.Atoi(digits)
	if err != nil || number < 1 || percent && number > 100 {
		return "", fmt.Errorf("%q is not an amount; write a count from 1, or a percentage from 1%% to 100%%", text)
	}
	return Amount(strconv.Itoa(number) + text[len(digits):]), nil
}
