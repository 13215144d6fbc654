package config

import (
	"cmp"
	"slices"
)

const maxMembers = 9

// roleSpellings are what other tools call the roles.
var roleSpellings = map[Role]Role{"master": RoleControlPlane, "controlplane": RoleControlPlane}

// usedRoles says which roles the file gives out. It is taken from the entries as they
// are written, so that a node with a bad address still counts.
type usedRoles struct {
	// member and controlPlane are the paths of the first such role, if any.
	member, controlPlane string
	// unsure says that some role could not be read, and may be the one that is missing.
	unsure bool
}

func (c checker) roles(path string, roles []Role, used *usedRoles) []Role {
	if !c.require(path, len(roles) > 0, "roles: [etcd, control-plane]") {
		used.unsure = true
	}
	for i, written := range roles {
		role, rolePath := cmp.Or(roleSpellings[written], written), element(path, i)
		switch role {
		case RoleEtcd:
			used.member = cmp.Or(used.member, rolePath)
		case RoleControlPlane:
			used.controlPlane = cmp.Or(used.controlPlane, rolePath)
			fallthrough
		case RoleWorker:
			c.needKubernetes(rolePath, "the role "+string(written))
		default:
			c.check(rolePath, oneOf(role, RoleEtcd, RoleControlPlane, RoleWorker))
			used.unsure = true
		}
		roles[i] = role
	}
	slices.Sort(roles)
	return slices.Compact(roles)
}

// checkRoles sees to it that Kubernetes has a control plane, and exactly one etcd.
// Without Kubernetes there is nothing to check: a file has a node, and etcd is its only role.
func (c checker) checkRoles(used usedRoles) {
	if !c.written("kubernetes") {
		return
	}
	if used.member != "" && c.written("etcd.external") {
		c.errorf(used.member, "the role etcd has reckon build an etcd, and etcd.external names someone else's; remove the role from every node, or etcd.external")
	}
	if used.unsure {
		return
	}
	if used.member == "" && !c.meansExternalEtcd() {
		c.errorf("nodes", "no node has the role etcd, and Kubernetes needs an etcd; add the role to the control planes, or set etcd.external")
	}
	if used.controlPlane == "" && c.written("kubernetes.version") {
		c.errorf("nodes", "no node has the role control-plane; add it to one node or to three, or remove the kubernetes section for etcd alone")
	}
}

func (c checker) checkMembers(nodes []placedNode) {
	members := 0
	for _, node := range nodes {
		if node.Has(RoleEtcd) {
			members++
		}
	}
	if members > maxMembers {
		c.errorf("nodes", "%d nodes have the role etcd, and the limit is %d; most clusters want 3 or 5", members, maxMembers)
	} else if members > 0 && members%2 == 0 {
		c.warnf("nodes", "%d etcd members survive no more failures than %d; use an odd number", members, members-1)
	}
}
