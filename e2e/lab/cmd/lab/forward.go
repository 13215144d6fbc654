package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

func newForward(s *selection) *cobra.Command {
	return &cobra.Command{
		Use:   "forward ADDRESS:PORT...",
		Short: "Print a port on this machine's loopback that leads to the first of those that answers",
		Args:  withUsage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, targets []string) error {
			l, err := s.open()
			if err != nil {
				return err
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
			if err != nil {
				return err
			}
			defer listener.Close()
			socket, err := listener.File()
			if err != nil {
				return err
			}
			defer socket.Close()
			// The socket stays on this network. Its owner runs on the lab's, and so ends with the lab.
			relay := l.Command(cmd.Context(), self, append([]string{"relay"}, targets...)...)
			relay.Cancel, relay.ExtraFiles, relay.SysProcAttr = nil, []*os.File{socket}, &syscall.SysProcAttr{Setsid: true}
			if err := relay.Start(); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), listener.Addr())
			return nil
		},
	}
}

// newRelay is the half of forward that stays. It listens on the socket that it inherits.
func newRelay() *cobra.Command {
	return &cobra.Command{
		Use: "relay ADDRESS:PORT...", Hidden: true,
		RunE: func(_ *cobra.Command, targets []string) error {
			listener, err := net.FileListener(os.NewFile(3, "listener"))
			for err == nil {
				var near net.Conn
				if near, err = listener.Accept(); err == nil {
					go relay(near, targets)
				}
			}
			return err
		},
	}
}

func relay(near net.Conn, targets []string) {
	defer near.Close()
	for _, target := range targets {
		far, err := net.DialTimeout("tcp", target, time.Second)
		if err != nil {
			continue
		}
		go func() {
			_, _ = io.Copy(far, near) // the other side learns of a fault by being closed
			_ = far.Close()
		}()
		_, _ = io.Copy(near, far)
		return
	}
}
