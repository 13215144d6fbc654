package lab

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Distance puts a round trip between the lab's commands and its hosts, for as long as this process
// lives or until end is called. After that the hosts are out of reach. Among themselves they stay close.
//
// Not every kernel has netem, so the frames pass through this process, between two TAP devices.
func (l *Lab) Distance(roundTrip time.Duration) (end func(), err error) {
	var near, far *os.File
	end = func() { _, _ = near.Close(), far.Close() }
	if err := l.netns().do(func() error {
		var other error
		near, err = openTAP("near")
		far, other = openTAP("far")
		return errors.Join(err, other)
	}); err != nil {
		end()
		return nil, err
	}
	go delayFrames(far, near, roundTrip/2)
	go delayFrames(near, far, roundTrip/2)

	first := l.segments()[0]
	var setup ipBatch
	setup.add("address flush dev %s", first.bridge())
	setup.add("link set %s address %s", first.bridge(), first.mac(255))
	setup.add("link set far master %s up", first.bridge())
	setup.add("link set near address %s arp on up", first.mac(0))
	for _, subnet := range first.subnets {
		setup.addAddress(subnet.gateway(), "near")
	}
	if err := l.netns().apply(setup); err != nil {
		end()
		return nil, err
	}
	return end, nil
}

func openTAP(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	// With offloading, a frame holds up to 64 KiB, and passing them on costs next to nothing.
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	err = errors.Join(unix.IoctlIfreq(fd, unix.TUNSETIFF, request), unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM|unix.TUN_F_TSO4|unix.TUN_F_TSO6))
	return os.NewFile(uintptr(fd), name), err
}

func delayFrames(to, from *os.File, delay time.Duration) {
	type frame struct {
		content []byte
		due     time.Time
	}
	underWay := make(chan frame, 1<<14)
	defer close(underWay)
	go func() {
		for next := range underWay {
			time.Sleep(time.Until(next.due))
			_, _ = to.Write(next.content) // a frame may be lost
		}
	}()
	for buffer := make([]byte, 1<<17); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		underWay <- frame{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
	}
}
