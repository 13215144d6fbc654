package lab

import "net"

// Listen opens a free port on the loopback address of the lab's network, which a program under [Lab.Command] can reach.
func (l *Lab) Listen() (listener net.Listener, err error) {
	err = l.netns().do(func() error {
		listener, err = net.Listen("tcp4", "127.0.0.1:0")
		return err
	})
	return listener, err
}
