package config

import (
	"fmt"
	"strings"
	"testing"
)

// node returns an entry of an etcd member, with any more keys.
func node(name, address string, more ...string) string {
	return fmt.Sprintf("{name: %q, address: %q, roles: etcd, %s}", name, address, strings.Join(more, ", "))
}

func TestAddressesHaveOneSpelling(t *testing.T) {
	for _, c := range []struct{ entry, address, internal string }{
		{node("a", "::ffff:192.0.2.1"), "192.0.2.1", "192.0.2.1"},
		{node("a", "Host.Example.com."), "host.example.com", "host.example.com"},
		{node("a", "MyAlias"), "MyAlias", "myalias"},
		{node("a", "my_alias", "internalAddress: 2001:DB8:0::1"), "my_alias", "2001:db8::1"},
		{node("a", "fe80::1%eth0", "internalAddress: 192.0.2.1"), "fe80::1%eth0", "192.0.2.1"},
		{node("a", "127.0.0.1"), "127.0.0.1", "127.0.0.1"},
	} {
		got := mustParse(t, withNodes(c.entry)).Nodes[0]
		equal(t, []string{got.Address, got.InternalAddress}, []string{c.address, c.internal})
	}
}

func TestNodesMayShareAnAddressOnDifferentPorts(t *testing.T) {
	got := mustParse(t, withNodes(
		node("a", "127.0.0.1", "internalAddress: 192.0.2.1", "ssh: {port: 2201}"),
		node("b", "127.0.0.1", "internalAddress: 192.0.2.2", "ssh: {port: 2202}"),
	))
	equal(t, len(got.Nodes), 2)
}

func TestEvenNumberOfMembersIsAWarning(t *testing.T) {
	file, err := Parse("cluster.yaml", []byte(withNodes(node("a[1:4]", "192.0.2.[1:4]"))))
	must(t, err)
	equal(t, file.Warnings, []Problem{{"cluster.yaml", 4, 1, "4 etcd members survive no more failures than 3; use an odd number"}})
}

func TestBadNodesAreRefused(t *testing.T) {
	refusals{
		"no nodes":       {head + someEtcd + "nodes: []", ":4:1: nodes is missing"},
		"no name":        {withNodes("{address: a, roles: etcd}"), ":5:3: nodes[0].name is missing"},
		"no address":     {withNodes("{name: a, roles: etcd}"), "nodes[0].address is missing"},
		"no roles":       {withNodes("{name: a, address: a}"), "nodes[0].roles is missing"},
		"ten members":    {withNodes(node("a[1:10]", "192.0.2.[1:10]")), "10 nodes have the role etcd, and the limit is 9"},
		"_ for a dot":    {withNodes(node("a.b", "one"), node("a_b", "two")), `"a_b" is not a DNS name`},
		"names by case":  {withNodes(node("node-a", "one"), node("Node-A", "two")), ":6:10: nodes[1].name: node-a is already used by nodes[0] on line 5"},
		"IPv6 twice":     {withNodes(node("a", "2001:db8::1"), node("b", "2001:DB8:0::01")), "b and a are the same host, 2001:db8::1 port 22"},
		"port 22 twice":  {withNodes(node("a", "one"), node("b", "one", "internalAddress: two", "ssh: {port: 22}")), "are the same host"},
		"internal twice": {withNodes(node("a", "one"), node("b", "two", "internalAddress: ONE")), "b and a have the same internal address, one"},
		"loopback":       {withNodes(node("a", "one"), node("b", "127.0.0.2")), "other nodes cannot reach b at the loopback address"},
		"localhost":      {withNodes(node("a", "one"), node("b", "two", "internalAddress: localhost")), "loopback address localhost"},
		"unspecified":    {withNodes(node("a", "one", "internalAddress: 0.0.0.0")), "0.0.0.0 is not the address of one host"},
		"multicast":      {withNodes(node("a", "ff02::1")), "is not the address of one host"},
		"zone":           {withNodes(node("a", "one", "internalAddress: fe80::1%eth0")), "has a zone"},
		"alias alone":    {withNodes(node("a", "my_alias")), "add an internalAddress"},
		"leading zero":   {withNodes(node("a", "192.0.2.011")), "without leading zeros"},
		"with a port":    {withNodes(node("a", "192.0.2.1:22")), "the port for SSH is ssh.port"},
		"IPv6 with port": {withNodes(node("a", "[2001:db8::1]:22")), "the port for SSH is ssh.port"},
		"with a user":    {withNodes(node("a", "ops@one")), "the user as ssh.user"},
		"with a prefix":  {withNodes(node("a", "192.0.2.1/24")), "without a scheme or a prefix length"},
		"like an option": {withNodes(node("a", "-v")), "is not an IP address or a DNS name"},
		"label name":     {withNodes(node("a", "a", "labels: {a b: c}")), `"a b" is not a label's name`},
		"label value":    {withNodes(node("a", "a", "labels: {a: b c}")), `nodes[0].labels.a: "b c" is not a label's value`},
	}.run(t)
}

func TestCostIsLinearInTheNumberOfNodes(t *testing.T) {
	allocations := func(count int) float64 {
		entries := make([]string, count)
		for i := range entries {
			entries[i] = node(fmt.Sprint("n", i), fmt.Sprint("h", i), "labels: {a: b}")
		}
		content := withNodes(entries...)
		return testing.AllocsPerRun(1, func() { equal(t, len(problemsOf(t, content)), 1) })
	}
	if small, large := allocations(100), allocations(1000); large > 11*small {
		t.Errorf("100 nodes take %.0f allocations, and 1000 take %.0f", small, large)
	}
}
