package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon/reckon/events"
)

// status is what tests read of `reckon status -o json`. It is spelt out here,
// so that a change to those names fails them.
type status struct {
	Revision  int  `json:"revision"`
	Converged bool `json:"converged"`
	Held      *struct {
		Number int `json:"number"`
	} `json:"held"`
	Members []member `json:"members"`
	Nodes   []node   `json:"nodes"`
	Blocked []block  `json:"blocked"`
}

type member struct {
	Name        string `json:"name"`
	State       string `json:"state"`
	ID          string `json:"id"`
	Voter       bool   `json:"voter"`
	Leader      bool   `json:"leader"`
	Version     string `json:"version"`
	CleanupOwed bool   `json:"cleanupOwed"`
}

type node struct {
	Name        string   `json:"name"`
	State       string   `json:"state"`
	Roles       []string `json:"roles"`
	Version     string   `json:"version"`
	CleanupOwed bool     `json:"cleanupOwed"`
}

type block struct {
	Name    string `json:"name"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

func (r *rig) status() status {
	r.t.Helper()
	return decode[status](r, r.reckon("status", "-o", "json"))
}

// member returns the member with the name, or the zero member.
func (s status) member(name string) member {
	if i := slices.IndexFunc(s.Members, func(m member) bool { return m.Name == name }); i >= 0 {
		return s.Members[i]
	}
	return member{}
}

func (s status) node(name string) node {
	if i := slices.IndexFunc(s.Nodes, func(n node) bool { return n.Name == name }); i >= 0 {
		return s.Nodes[i]
	}
	return node{}
}

func (s status) block(name, reason string) (block, bool) {
	i := slices.IndexFunc(s.Blocked, func(b block) bool { return b.Name == name && b.Reason == reason })
	if i < 0 {
		return block{}, false
	}
	return s.Blocked[i], true
}

// awaitBlock waits until status shows the block, which must name a fix.
func (r *rig) awaitBlock(name, reason string) block {
	r.t.Helper()
	var found block
	r.eventually(name+" to be blocked by "+reason, func() (ok bool) {
		found, ok = r.status().block(name, reason)
		return ok
	})
	if found.Message == "" || found.Fix == "" {
		r.t.Fatalf("the block lacks its cause or its fix: %+v", found)
	}
	return found
}

// leader returns the name of the member that leads, after a fresh observation.
func (r *rig) leader() string {
	r.t.Helper()
	var name string
	r.eventually("a leader", func() bool {
		for _, m := range decode[status](r, r.reckon("wait", "-o", "json")).Members {
			if m.Leader {
				name = m.Name
			}
		}
		return name != ""
	})
	return name
}

// log is a run of events.
type log []events.Event

// log returns the events after a sequence.
func (r *rig) log(after events.Sequence) log {
	r.t.Helper()
	var all log
	for line := range strings.Lines(r.reckon("events", "-o", "json", "--since", fmt.Sprint(uint64(after)+1))) {
		all = append(all, decode[events.Event](r, line))
	}
	return all
}

// mark returns the end of the log.
func (r *rig) mark() events.Sequence {
	r.t.Helper()
	return events.Sequence(decode[struct{ Sequence uint64 }](r, r.reckon("status", "-o", "json")).Sequence)
}

func (l log) has(t events.Type, subject string) bool {
	return slices.ContainsFunc(l, func(e events.Event) bool { return e.Type == t && e.Subject == subject })
}

// states returns the states that a member entered, in order.
func (l log) states(name string) []string { return l.statesOf(events.KindMember, name) }

func (l log) statesOf(machine events.Kind, name string) []string {
	var states []string
	for _, event := range l {
		if event.Type.Kind() == machine && event.Subject == name {
			states = append(states, event.Type.Verb())
		}
	}
	return states
}

// actions returns those started since a mark, each as "verb host".
func (r *rig) actions(after events.Sequence) []string {
	r.t.Helper()
	var started []string
	for _, event := range r.log(after) {
		if event.Type == events.ActionStarted {
			started = append(started, decode[events.Action](r, string(event.Data)).Action+" "+event.Subject)
		}
	}
	return started
}

// inOrder fails unless the actions have been started in this order, whatever came between.
func (r *rig) inOrder(after events.Sequence, want ...string) {
	r.t.Helper()
	all := r.actions(after)
	rest := all
	for _, action := range want {
		i := slices.Index(rest, action)
		if i < 0 {
			r.t.Fatalf("the actions were %q, want among them %q in that order", all, want)
		}
		rest = rest[i+1:]
	}
}

// never fails if an action with one of the verbs has been started.
func (r *rig) never(after events.Sequence, verbs ...string) {
	r.t.Helper()
	for _, action := range r.actions(after) {
		if slices.Contains(verbs, strings.Fields(action)[0]) {
			r.t.Fatalf("reckon started %q", action)
		}
	}
}

// runs identifies each host's current run of etcd, so that a restart shows.
func (r *rig) runs(hosts ...int) []string {
	r.t.Helper()
	var runs []string
	for _, i := range hosts {
		runs = append(runs, r.sh(i, "systemctl is-active --quiet etcd && systemctl show etcd --value -p InvocationID"))
	}
	return runs
}

func (r *rig) sameRuns(before []string, hosts ...int) {
	r.t.Helper()
	if now := r.runs(hosts...); !slices.Equal(before, now) {
		r.t.Fatalf("etcd was restarted on one of hosts %v: %v, then %v", hosts, before, now)
	}
}

const tracesOfReckon = `set +e; ls -d /var/lib/reckon-host/claim /run/reckon-* /etc/etcd /etc/systemd/system/etcd.service /usr/local/bin/etcd* /var/lib/etcd/member 2>/dev/null
	ls -d /etc/kubernetes /etc/reckon-* /etc/cni /opt/cni /var/lib/kubelet /var/lib/containerd/* /etc/containerd/c*.toml /etc/containerd/certs.d \
		/etc/sysctl.d/*reckon* /etc/systemd/system/containerd.service /etc/systemd/system/*reckon* /etc/systemd/system/kubelet.service /etc/systemd/system/*/reckon-* /usr/local/bin/* 2>/dev/null
	ip -o link | grep reckon; ip route | grep 10.244; iptables-save | grep -E 'KUBE|RECKON|CNI'; grep reckon /etc/hosts
	id etcd 2>/dev/null; pgrep -l '^(etcd|kube|containerd|haproxy|coredns|reckon-node|keepalived)'; true`

// untouched fails if anything of reckon's is on one of the hosts.
func (r *rig) untouched(hosts ...int) {
	r.t.Helper()
	for _, i := range hosts {
		if found := r.sh(i, tracesOfReckon); found != "" {
			r.t.Fatalf("%s has traces of reckon:\n%s", r.host(i).Name(), found)
		}
	}
}

// noteCommands has hosts note each command of reckon's, all of which begin with timeout -k.
func (r *rig) noteCommands(hosts ...int) {
	r.t.Helper()
	for _, i := range hosts {
		r.sh(i, `printf '#!/bin/sh\n[ "$1" != -k ] || echo >>/run/commands\nexec /usr/bin/timeout "$@"\n' >/usr/local/sbin/timeout; chmod 755 /usr/local/sbin/timeout`)
	}
}

// sshUse returns how many logins a host's sshd has seen, and how many commands it has noted.
func (r *rig) sshUse(host int) (logins, commands int) {
	r.t.Helper()
	count := func(script string) int {
		number, err := strconv.Atoi(r.sh(host, "journalctl --sync; "+script+" || true"))
		r.check(err)
		return number
	}
	return count("journalctl -t sshd | grep -c 'Accepted publickey'"), count("cat /run/commands 2>/dev/null | wc -l")
}
