package render

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/reckon/reckon/fsm"
)

// tunnelMAC follows from the subnet, so that no node has to ask another for it.
func tunnelMAC(node Node) string {
	return fmt.Sprintf("02:72:6b:%02x:%02x:%02x", node.Subnet>>16&0xff, node.Subnet>>8&0xff, node.Subnet&0xff)
}

// peers is the same on every node, which passes over its own line.
func (f *Fleet) peers() []byte {
	file := []byte(written)
	for _, peer := range f.Peers {
		file = fmt.Appendf(file, "%s %s %s\n", f.SubnetOf(peer), tunnelMAC(peer), peer.IP)
	}
	return file
}

func (f *Fleet) backends() []byte {
	file := text("node/haproxy.cfg", "@PORT@", strconv.Itoa(fsm.BalancerPort))
	for i, address := range f.Backends {
		file = fmt.Appendf(file, "  server api%d %s:%d\n", i+1, address, fsm.APIPort)
	}
	return file
}

// BackendsIn returns the control planes that a balancer's settings name.
func BackendsIn(settings []byte) []netip.Addr {
	var backends []netip.Addr
	for line := range strings.Lines(string(settings)) {
		if words := strings.Fields(line); len(words) == 3 && words[0] == "server" {
			if address, err := netip.ParseAddr(strings.TrimSuffix(words[2], ":"+strconv.Itoa(fsm.APIPort))); err == nil {
				backends = append(backends, address)
			}
		}
	}
	return backends
}
