package lab

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strconv"
)

// ListenForHosts opens a free port that both the hosts and a program under [Lab.Command] can reach.
// It is on the second network if the lab has one, which keeps its traffic out of [Host.Received].
func (l *Lab) ListenForHosts() (listener net.Listener, err error) {
	segments := l.segments()
	address := netip.AddrPortFrom(segments[len(segments)-1].subnets[0].gateway().Addr(), 0)
	err = l.netns().do(func() error {
		listener, err = net.Listen("tcp4", address.String())
		return err
	})
	return listener, err
}

// Throttle lets the host's first card receive so many megabits a second, until its next boot.
func (h *Host) Throttle(megabits int) error {
	return run(exec.Command("tc", "-netns", string(h.lab.netns()), "qdisc", "replace", "dev", h.lab.segments()[0].port(h),
		"root", "tbf", "rate", fmt.Sprint(megabits, "mbit"), "burst", "256kb", "latency", "50ms"))
}

// Received returns how many bytes the host's first card has received since its boot.
func (h *Host) Received(ctx context.Context) (int64, error) {
	count, err := h.Run(ctx, "cat /sys/class/net/eth0/statistics/rx_bytes")
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(count, 10, 64)
}
