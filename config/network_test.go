package config

import (
	"fmt"
	"strings"
	"testing"
)

// nodeAt returns a file whose one node has the internal address.
func nodeAt(address, network string) string {
	return strings.Replace(withKubernetes("network: {"+network+"}"), "192.0.2.1", "'"+address+"'", 1)
}

func TestRangesFollowTheFamily(t *testing.T) {
	for content, want := range map[string]string{
		nodeAt("2001:db8::1", ""):                               "fd00:10:244::/48 fd00:10:96::/112",
		nodeAt("a.example.com", ""):                             "10.244.0.0/16 10.96.0.0/12",
		nodeAt("a.example.com", "pods: 'FD00:1::/56'"):          "fd00:1::/56 fd00:10:96::/112",
		nodeAt("a.example.com", "services: 'fd00:2::/108'"):     "fd00:10:244::/48 fd00:2::/108",
		nodeAt("a", "pods: 10.0.0.0/24, services: 10.1.0.0/28"): "10.0.0.0/24 10.1.0.0/28",
		withWorkers("", node("e[1:2]", "2001:db8::[1:2]")):      "10.244.0.0/16 10.96.0.0/12",
		withWorkers("", worker("w[1:255]", "w[1:255]")):         "10.244.0.0/16 10.96.0.0/12",
	} {
		network := mustParse(t, content).Kubernetes.Network
		equal(t, fmt.Sprint(network.Pods, network.Services), want)
	}
}

func TestBadNetworksAreRefused(t *testing.T) {
	with := func(keys string) string { return nodeAt("192.0.2.1", keys) }
	refusals{
		"plugin":           {with("plugin: calico"), `unknown value "calico"; use builtin or none`},
		"domain":           {with("dnsDomain: my_cluster"), `"my_cluster" is not a DNS name`},
		"CNI version":      {with("cniVersion: 1.9"), "as in 1.9.1"},
		"no length":        {with("pods: 10.244.0.0"), `:5:47: kubernetes.network.pods: "10.244.0.0" is not a range`},
		"dual stack":       {with("pods: '10.244.0.0/16,fd00::/48'"), "more than one range"},
		"not masked":       {with("pods: 10.244.1.0/16"), "10.244.1.0/16 is not the start of its range; write 10.244.0.0/16"},
		"wrong family":     {with("pods: 'fd00::/48'"), "is IPv6, and the internal address of a is IPv4; write 10.244.0.0/16"},
		"two families":     {nodeAt("a", "pods: 'fd00::/48', services: 10.96.0.0/12"), "is IPv4, and kubernetes.network.pods is IPv6; write fd00:10:96::/112"},
		"mixed nodes":      {withWorkers("", worker("w[1:3]", "2001:db8::[1:3]")), ":6:29: w1 is at an IPv6 address, and the internal address of a is IPv4"},
		"loopback node":    {nodeAt("127.0.0.1", ""), "pods cannot reach a at 127.0.0.1"},
		"link-local node":  {nodeAt("169.254.0.1", ""), "pods cannot reach a"},
		"huge pods":        {nodeAt("2001:db8::1", "pods: 'fd00::/40'"), "is larger than the /48 that Kubernetes allows; write fd00::/48"},
		"tiny pods":        {with("pods: 10.244.0.0/25"), "is too small for a /24 for each Kubernetes node, of which there are 1; write 10.244.0.0/24"},
		"many nodes":       {withWorkers("", worker("w[1:256]", "w[1:256]")), "pods is 10.244.0.0/16 by default, which is too small for a /24 for each Kubernetes node, of which there are 257; add the key and write 10.244.0.0/15"},
		"huge services":    {nodeAt("2001:db8::1", "services: 'fd00::/64'"), "write fd00::/108"},
		"tiny services":    {with("services: 10.96.0.0/29"), "write 10.96.0.0/28"},
		"pods overlap":     {with("pods: 10.100.0.0/16"), "pods: 10.100.0.0/16 overlaps the cluster's other range, 10.96.0.0/12; write 10.244.0.0/16"},
		"services overlap": {with("pods: 10.96.0.0/16, services: 10.96.0.0/20"), "services: 10.96.0.0/20 overlaps the cluster's other range, 10.96.0.0/16; write 172.30.0.0/16"},
		"holds a node":     {nodeAt("10.100.0.7", ""), "services is 10.96.0.0/12 by default, which holds 10.100.0.7, the address of a; add the key and write 172.30.0.0/16"},
		"holds a member":   {withWorkers("", node("e", "10.244.0.7")), "holds 10.244.0.7, the address of e"},
		"multicast":        {with("pods: 224.0.0.0/16"), "multicast"},
	}.run(t)
}
