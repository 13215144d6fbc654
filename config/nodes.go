package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	maxNodes   = 10_000
	maxMembers = 9
)

// placedNode is a node with the path of the entry that it came from.
type placedNode struct {
	Node
	path string
}

// nodes expands the entries, and returns the nodes sorted by name.
func (c checker) nodes(entries []Node, shared SSH) []Node {
	if !c.require("nodes", len(entries) > 0, "nodes: [{name: cp1, address: 192.0.2.11, roles: [etcd]}]") {
		return nil
	}
	var placed []placedNode
	total := 0
	for i, entry := range entries {
		path := element("nodes", i)
		entry.Roles = c.roles(child(path, "roles"), entry.Roles)
		entry.Labels = c.labels(child(path, "labels"), entry.Labels)
		entry.SSH = c.ssh(child(path, "ssh"), entry.SSH).over(shared)
		if total += countNodes(entry); total > maxNodes {
			c.errorf(path, "%s takes the file past the limit of %d nodes; check the ranges", path, maxNodes)
			return nil
		}
		placed = append(placed, c.expand(path, entry)...)
	}
	c.checkDistinct(placed)
	c.checkMembers(placed)

	nodes := make([]Node, len(placed))
	for i, node := range placed {
		nodes[i] = node.Node
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

// countNodes returns the length of the entry's longest range, without expanding it.
func countNodes(entry Node) int {
	count := 1
	for _, text := range []string{entry.Name, entry.Address, entry.InternalAddress} {
		if s, err := parseSeries(text); err == nil {
			count = max(count, s.count)
		}
	}
	return count
}

// expand returns the nodes that one entry stands for, or nil if it is invalid.
func (c checker) expand(path string, entry Node) []placedNode {
	name, address, internal := child(path, "name"), child(path, "address"), child(path, "internalAddress")

	var names, addresses, internals []string
	if c.require(name, entry.Name != "", "name: cp1") {
		names = c.series(name, entry.Name, parseNodeName)
	}
	if c.require(address, entry.Address != "", "address: 192.0.2.11") {
		addresses = c.series(address, entry.Address, parseSSHAddress)
	}
	if entry.InternalAddress != "" {
		internals = c.series(internal, entry.InternalAddress, parseHost)
	} else if addresses != nil && c.usable(internal) {
		internals = c.series(address, entry.Address, parseImpliedInternalAddress)
	}
	if names == nil || !c.pairsUp(address, addresses, names) || !c.pairsUp(internal, internals, names) {
		return nil
	}

	nodes := make([]placedNode, len(names))
	for i := range nodes {
		entry.Name, entry.Address, entry.InternalAddress = names[i], addresses[i], internals[i]
		nodes[i] = placedNode{entry, path}
	}
	return nodes
}

// series expands text and parses each value. It returns nil after the first problem.
func (c checker) series(path, text string, parse func(string) (string, error)) []string {
	s, err := parseSeries(text)
	if !c.check(path, err) {
		return nil
	}
	values := make([]string, s.count)
	for i := range values {
		if values[i], err = parse(s.at(i)); !c.check(path, err) {
			return nil
		}
	}
	return values
}

func (c checker) pairsUp(path string, addresses, names []string) bool {
	if addresses != nil && len(addresses) != len(names) {
		c.errorf(path, "%s gives %d, and name gives %d; each name needs one address, so use ranges of the same length", path, len(addresses), len(names))
	}
	return len(addresses) == len(names)
}

func parseImpliedInternalAddress(address string) (string, error) {
	host, err := parseHost(address)
	if err != nil {
		return "", fmt.Errorf("other hosts cannot reach the node as %q; add an internalAddress", address)
	}
	return host, nil
}

func (c checker) roles(path string, roles []Role) []Role {
	c.require(path, len(roles) > 0, "roles: [etcd]")
	for i, role := range roles {
		switch role {
		case RoleControlPlane, RoleWorker, "controlplane", "master":
			c.errorf(element(path, i), "the role %s is not supported: %s; use the role etcd", role, etcdOnly)
		default:
			c.check(element(path, i), oneOf(role, RoleEtcd))
		}
	}
	slices.Sort(roles)
	return slices.Compact(roles)
}

var labelPattern = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)

// labels holds labels to Kubernetes' rules, so that a selector can name every one.
func (c checker) labels(path string, labels map[string]string) map[string]string {
	const rule = `use up to 63 letters and digits, with "-", "_" or "." between them`
	if len(labels) == 0 {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		name := key
		if prefix, rest, ok := strings.Cut(key, "/"); ok && isDNSName(prefix) {
			name = rest
		}
		if !labelPattern.MatchString(name) {
			c.keyErrorf(child(path, key), "%s: %q is not a label's name; %s, perhaps after a prefix such as example.com/", path, key, rule)
		} else if value := labels[key]; value != "" && !labelPattern.MatchString(value) {
			c.check(child(path, key), fmt.Errorf("%q is not a label's value; %s", value, rule))
		}
	}
	return labels
}

// checkDistinct reports nodes that could be taken for one another, once for each key of an entry.
func (c checker) checkDistinct(nodes []placedNode) {
	type endpoint struct {
		address string
		port    int
	}
	names, internals := map[string]*placedNode{}, map[string]*placedNode{}
	endpoints := map[endpoint]*placedNode{}
	clash := func(path, format string, args ...any) {
		c.errorf(path, format, args...)
		c.unusable[path] = true
	}
	for i := range nodes {
		node := &nodes[i]
		name, address, internal := child(node.path, "name"), child(node.path, "address"), child(node.path, "internalAddress")
		if !c.written(internal) {
			internal = address
		}
		if other := claim(names, node.Name, node); other != nil {
			clash(name, "%s: %s is already used by %s on line %d; give each node its own name, whatever the case", name, node.Name, other.path, c.place(other.path).value.line)
		}
		ssh := endpoint{strings.ToLower(node.Address), cmp.Or(node.SSH.Port, 22)}
		if other := claim(endpoints, ssh, node); other != nil {
			clash(address, "%s and %s are the same host, %s port %d; give each node its own address or ssh.port", node.Name, other.Name, ssh.address, ssh.port)
		}
		if len(nodes) > 1 && isLoopback(node.InternalAddress) {
			clash(internal, "other nodes cannot reach %s at the loopback address %s; set its internalAddress to one that they can", node.Name, node.InternalAddress)
		} else if other := claim(internals, node.InternalAddress, node); other != nil {
			clash(internal, "%s and %s have the same internal address, %s; give each node its own internalAddress", node.Name, other.Name, node.InternalAddress)
		}
	}
}

// claim gives key to node if it is free, and otherwise returns its holder.
func claim[K comparable](holders map[K]*placedNode, key K, node *placedNode) *placedNode {
	holder := holders[key]
	if holder == nil {
		holders[key] = node
	}
	return holder
}

// checkMembers needs no lower bound: a file has a node, and etcd is the only role.
func (c checker) checkMembers(nodes []placedNode) {
	members := 0
	for _, node := range nodes {
		if node.Has(RoleEtcd) {
			members++
		}
	}
	if members > maxMembers {
		c.errorf("nodes", "%d nodes have the role etcd, and the limit is %d; most clusters want 3 or 5", members, maxMembers)
	} else if members%2 == 0 {
		c.warnf("nodes", "%d etcd members survive no more failures than %d; use an odd number", members, members-1)
	}
}
