package admit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/fsm"
)

// Trust accepts a change of a host's identity: its host key, or else its machine id, or else its
// filesystem. It returns the fact to record, if there is one, and a note for the operator.
func Trust(s *fsm.State, node Selector, fingerprint, by string) (fsm.Fact, string, error) {
	name := strings.ToLower(strings.Join(node.Patterns, " "))
	h := hostToTrust(s, name)
	if h == nil {
		return nil, "", noSuchNode(s, name)
	}
	offered := ""
	if h.Failure != nil {
		offered = h.Failure.OfferedKey
	}
	fact := &fsm.HostTrusted{Host: h.ID, By: by}
	switch {
	case fingerprint != "" && offered != "" && fingerprint != offered:
		return nil, "", fmt.Errorf("%s offers the host key %s, not %s; nothing was trusted; check that its address leads to the right host", name, offered, fingerprint)
	case offered != "":
		fact.HostKey, fact.Machine = offered, true
		return fact, fmt.Sprintf("trusted %s with the host key %s", name, offered), nil
	case fingerprint != "" && fingerprint != h.HostKey && (!h.Impostor() || fingerprint != h.Observation.HostKey):
		fact.HostKey, fact.Machine = fingerprint, true
		return fact, fmt.Sprintf("trusted %s with the host key %s", name, fingerprint), nil
	case h.Failure != nil:
		return nil, "", fmt.Errorf("%s has shown no new host key, and cannot be reached: %s; to trust a key ahead of time, give --fingerprint", name, h.Failure.Message)
	case h.Impostor():
		fact.Machine = true
		return fact, fmt.Sprintf("trusted %s as the machine %s", name, h.Observation.MachineID), nil
	case h.Observation != nil && s.DataOn(h) == fsm.HiddenData:
		fact.Filesystem = true
		return fact, fmt.Sprintf("trusted that the volume with %s's data is gone", name), nil
	}
	return nil, name + " is trusted already, according to the last observation", nil
}

// hostToTrust returns the host with the name, or nil. While a name moves to
// another address there are two, and the one whose identity has changed is meant.
func hostToTrust(s *fsm.State, name string) *fsm.Host {
	hosts := fsm.Where(s.Hosts, func(h *fsm.Host) bool { return h.ID.Name == name })
	if len(hosts) == 0 {
		return nil
	}
	needsTrust := func(h *fsm.Host) bool {
		if h.Failure != nil {
			return h.Failure.OfferedKey != ""
		}
		return h.Impostor() || h.Observation != nil && s.DataOn(h) == fsm.HiddenData
	}
	if untrusted := fsm.Where(hosts, needsTrust); len(untrusted) > 0 {
		hosts = untrusted
	}
	if i := slices.IndexFunc(hosts, func(h *fsm.Host) bool { return h.Wanted }); i >= 0 {
		return hosts[i]
	}
	return hosts[0]
}
