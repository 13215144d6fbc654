package lab

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strings"
)

// netns is a network namespace, by the name that "ip netns" knows.
type netns string

func (ns netns) path() string { return filepath.Join("/run/netns", string(ns)) }

func (ns netns) create() error {
	if err := run(exec.Command("ip", "netns", "add", string(ns))); err != nil {
		return err
	}
	return ns.apply(ipBatch{"link set lo up"})
}

func (ns netns) remove() error {
	if !exists(ns.path()) {
		return nil
	}
	return run(exec.Command("ip", "netns", "delete", string(ns)))
}

func (ns netns) hasLink(name string) bool {
	return ns.do(func() error {
		_, err := net.InterfaceByName(name)
		return err
	}) == nil
}

// dial relies on a socket staying in the namespace where it was made, and on
// net making the socket for a single address on the calling goroutine.
func (ns netns) dial(ctx context.Context, network string, target netip.AddrPort) (conn net.Conn, err error) {
	err = ns.do(func() error {
		dialer := net.Dialer{FallbackDelay: -1}
		conn, err = dialer.DialContext(ctx, network, target.String())
		return err
	})
	return conn, err
}

// ipBatch is a list of commands for one run of ip(8).
type ipBatch []string

func (b *ipBatch) add(format string, args ...any) { *b = append(*b, fmt.Sprintf(format, args...)) }

func (b *ipBatch) text() string { return strings.Join(*b, "\n") + "\n" }

func (b *ipBatch) addAddress(address netip.Prefix, link string) {
	if address.Addr().Is6() {
		// Detecting duplicates would keep the address from use for a second or two.
		b.add("address add %s dev %s nodad", address, link)
		return
	}
	b.add("address add %s dev %s", address, link)
}

func (ns netns) apply(batch ipBatch) error {
	if len(batch) == 0 {
		return nil
	}
	cmd := exec.Command("ip", "-netns", string(ns), "-batch", "-")
	cmd.Stdin = strings.NewReader(batch.text())
	if err := run(cmd); err != nil {
		return fmt.Errorf("%q: %w", batch, err)
	}
	return nil
}
