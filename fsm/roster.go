package fsm

import (
	"fmt"
	"slices"
	"strings"
)

// roster finds hosts without a search through all of them.
type roster struct {
	byID map[HostID]*Host
	// addresses and machines count the hosts that have each.
	addresses, machines map[string]int
}

func newRoster() roster { return roster{map[HostID]*Host{}, map[string]int{}, map[string]int{}} }

func (r roster) add(h *Host) {
	r.byID[h.ID] = h
	r.addresses[h.ID.Address]++
	r.machines[h.MachineID]++
}

func (r roster) remove(h *Host) {
	delete(r.byID, h.ID)
	uncount(r.addresses, h.ID.Address)
	uncount(r.machines, h.MachineID)
}

func uncount(counts map[string]int, key string) {
	if counts[key]--; counts[key] == 0 {
		delete(counts, key)
	}
}

// identify is the one way to change a host's machine id.
func (r roster) identify(h *Host, machineID string) {
	r.remove(h)
	h.MachineID = machineID
	r.add(h)
}

// Host returns the host with the id, or nil.
func (s *State) Host(id HostID) *Host { return s.roster.byID[id] }

func noSuchHost(id HostID) error { return fmt.Errorf("there is no host %s at %s", id.Name, id.Address) }

// Twins returns the other hosts that are the same machine or have the same
// address, as happens for a while when an edit renames or moves a node.
func (s *State) Twins(h *Host) []*Host {
	// One that has just been forgotten is not among the counted.
	if s.Host(h.ID) == h && s.roster.addresses[h.ID.Address] == 1 && (h.MachineID == "" || s.roster.machines[h.MachineID] == 1) {
		return nil
	}
	return Where(s.Hosts, func(other *Host) bool {
		return other != h && (other.ID.Address == h.ID.Address || h.MachineID != "" && other.MachineID == h.MachineID)
	})
}

// Namesake returns the other host of the same name, as there is for a while when an edit changes an address.
func (s *State) Namesake(h *Host) *Host {
	i, _ := slices.BinarySearchFunc(s.Hosts, HostID{Name: h.ID.Name}, func(other *Host, id HostID) int { return other.ID.Compare(id) })
	var found *Host
	for ; i < len(s.Hosts) && s.Hosts[i].ID.Name == h.ID.Name; i++ {
		if other := s.Hosts[i]; other != h && (found == nil || other.Node.Listed || other.Wanted && !found.Node.Listed) {
			found = other
		}
	}
	return found
}

// PlainWorker reports whether the host is a worker and no more. Neither the quorum nor the API rests on
// it, it is no other host's second name, and it casts no doubt on the log.
func (s *State) PlainWorker(h *Host) bool {
	return !s.HasMember(h) && !h.WantsControlPlane() && !h.HasControlPlane() && !h.Ahead && s.Twins(h) == nil && s.Namesake(h) == nil
}

// Where returns the items that meet the condition, in their order.
func Where[T any](items []T, condition func(T) bool) (chosen []T) {
	for _, item := range items {
		if condition(item) {
			chosen = append(chosen, item)
		}
	}
	return chosen
}

// Strings converts a list of a string type. An empty one becomes nil.
func Strings[T ~string](values []T) (all []string) {
	for _, value := range values {
		all = append(all, string(value))
	}
	return all
}

// First returns the first host that meets the condition, or nil.
func First(hosts []*Host, condition func(*Host) bool) *Host {
	if i := slices.IndexFunc(hosts, condition); i >= 0 {
		return hosts[i]
	}
	return nil
}

// maxNames keeps a message about a large fleet readable.
const maxNames = 12

// Names lists hosts for a message.
func Names(hosts []*Host) string {
	var list []string
	for _, h := range hosts[:min(len(hosts), maxNames)] {
		list = append(list, h.ID.Name)
	}
	if len(hosts) > maxNames {
		list = append(list, fmt.Sprintf("and %d more", len(hosts)-maxNames))
	}
	return strings.Join(list, ", ")
}

// IDs returns the id of each host.
func IDs(hosts []*Host) []HostID {
	var list []HostID
	for _, h := range hosts {
		list = append(list, h.ID)
	}
	return list
}
