package fsm

import (
	"cmp"
	"fmt"
)

// Admins is the group in the administrators' certificates that reckon hands out. Kubernetes cannot revoke
// a certificate, so an operator deletes the group's binding. That group is then never bound again.
type Admins struct {
	Group string
	// Bound says that the group has been given its rights, and has not been seen without them since.
	Bound bool
}

// AdminGroup returns the group that is bound, or is to be. No other log comes up with its name.
func (s *State) AdminGroup() string {
	return cmp.Or(s.Kubernetes.Admins.Group, "reckon:admins:"+s.LogID)
}

// noteAdmins takes in the group that the binding was seen with.
func (s *State) noteAdmins(seen string) {
	switch admins := &s.Kubernetes.Admins; {
	case seen != "" && seen == cmp.Or(admins.Group, seen):
		// An adopted cluster keeps its group.
		*admins = Admins{seen, true}
	case admins.Bound:
		*admins = Admins{Group: fmt.Sprintf("reckon:admins:%s:%d", s.LogID, s.Sequence)}
	}
}
