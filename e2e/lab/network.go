package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
)

// subnet is a prefix with a verb in place of its last number, so that h1 ends
// in 11 as it is written, in both families.
type subnet string

const (
	firstIPv4  subnet = "10.77.0.%d/24"
	firstIPv6  subnet = "fd77::%d/64"
	secondIPv4 subnet = "10.78.0.%d/24"
)

func (s subnet) at(n int) netip.Prefix        { return netip.MustParsePrefix(fmt.Sprintf(string(s), n)) }
func (s subnet) gateway() netip.Prefix        { return s.at(1) }
func (s subnet) host(number int) netip.Prefix { return s.at(10 + number) }

// segment is a bridge in the lab's namespace, with a card of each host on it.
type segment struct {
	index   int
	subnets []subnet
}

func (l *Lab) segments() []segment {
	segments := []segment{{0, []subnet{firstIPv4}}}
	if l.layout.IPv6 {
		segments[0].subnets = append(segments[0].subnets, firstIPv6)
	}
	if l.layout.SecondNetwork {
		segments = append(segments, segment{1, []subnet{secondIPv4}})
	}
	return segments
}

func (s segment) bridge() string      { return fmt.Sprintf("br%d", s.index) }
func (s segment) card() string        { return fmt.Sprintf("eth%d", s.index) }
func (s segment) port(h *Host) string { return h.Name() + "-" + s.card() }

// mac is the same at every boot, which keeps the neighbours' caches right.
// Number 0 is the bridge.
func (s segment) mac(number int) string { return fmt.Sprintf("02:77:00:00:%02x:%02x", s.index, number) }

func (l *Lab) netns() netns  { return netns("reckon-lab." + l.name) }
func (h *Host) netns() netns { return netns(h.id()) }

// Dial connects from the lab's network, as a program under [Lab.Command]
// would. The address is an IP address and a port, since a name would be looked
// up outside.
func (l *Lab) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, fmt.Errorf("dial %s: the lab dials an IP address and a port: %w", address, err)
	}
	return l.netns().dial(ctx, network, target)
}

func (l *Lab) makeNetwork() error {
	var setup ipBatch
	for _, s := range l.segments() {
		// Snooping would drop IPv6 neighbour discovery for a port that was just plugged in.
		setup.add("link add %s address %s up type bridge mcast_snooping 0", s.bridge(), s.mac(0))
		for _, subnet := range s.subnets {
			setup.addAddress(subnet.gateway(), s.bridge())
		}
	}
	if err := l.netns().create(); err != nil {
		return err
	}
	if err := l.netns().apply(setup); err != nil {
		return err
	}
	return l.netns().do(func() error {
		return errors.Join(
			// A new namespace takes this from the machine.
			os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("0"), 0),
			// Hosts name us as their DNS server. A lookup that is not refused waits for seconds.
			os.WriteFile("/proc/sys/net/ipv4/icmp_ratemask", []byte("0"), 0),
		)
	})
}

// describeCards writes the batches with which power.sh cables the host at each boot.
func (h *Host) describeCards() error {
	var add, plug, configure, remove ipBatch
	configure.add("link set lo up")
	for _, s := range h.lab.segments() {
		add.add("link add %s up type veth peer name %s address %s netns %s", s.port(h), s.card(), s.mac(h.number), h.netns())
		plug.add("link set %s master %s", s.port(h), s.bridge())
		remove.add("link delete %s", s.port(h))
		configure.add("link set %s up", s.card())
		for _, subnet := range s.subnets {
			configure.addAddress(subnet.host(h.number), s.card())
			// It leads nowhere, but programs pick their own address by it.
			if s.index == 0 {
				configure.add("route add default via %s", subnet.gateway().Addr())
			}
		}
	}
	for name, batch := range map[string]ipBatch{"add": add, "plug": plug, "configure": configure, "remove": remove} {
		if err := os.WriteFile(h.path("cards."+name), []byte(batch.text()), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// removeCards does at once what removing the host's namespace does some time
// later, when the ports' names may already be wanted again.
func (h *Host) removeCards() error {
	return h.changePorts(func(b *ipBatch, s segment) { b.add("link delete %s", s.port(h)) })
}

// Cut makes all of the host's cables drop every packet. The host is not told:
// its links stay up. It stays cut, through Stop, Start and Wipe, until Heal.
func (h *Host) Cut() error {
	if err := os.WriteFile(h.cutMark(), nil, 0o600); err != nil {
		return err
	}
	return h.changePorts(func(b *ipBatch, s segment) { b.add("link set %s nomaster", s.port(h)) })
}

// Heal undoes Cut.
func (h *Host) Heal() error {
	if err := removeIfExists(h.cutMark()); err != nil {
		return err
	}
	return h.changePorts(func(b *ipBatch, s segment) { b.add("link set %s master %s", s.port(h), s.bridge()) })
}

// IsCut reports whether the host is cut off from the network.
func (h *Host) IsCut() bool { return exists(h.cutMark()) }

// cutMark lies beside the host's folder, where Wipe leaves it alone.
func (h *Host) cutMark() string { return h.path() + ".cut" }

// changePorts changes those of the host's ports that exist: a stopped host has
// none, and a half-made one may have some.
func (h *Host) changePorts(change func(*ipBatch, segment)) error {
	var batch ipBatch
	for _, s := range h.lab.segments() {
		if h.lab.netns().hasLink(s.port(h)) {
			change(&batch, s)
		}
	}
	return h.lab.netns().apply(batch)
}
