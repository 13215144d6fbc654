package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/render"
)

type proxyOptions struct {
	apiPort, etcdPort uint16
	ttl               time.Duration
}

func (a *app) proxyCommand() *cobra.Command {
	var options proxyOptions
	command := &cobra.Command{
		Use:   "proxy",
		Short: "Carry the API and etcd over SSH to this machine's loopback",
		Long: `Listen on 127.0.0.1, and carry each connection over SSH to a control plane or an
etcd member that answers. It prints the variables for kubectl and etcdctl, to
use in another shell, and runs until it is interrupted.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error { return a.proxy(command.Context(), options) },
	}
	command.Flags().Uint16Var(&options.apiPort, "api-port", 0, "listen on this `port` for the API (default: any that is free)")
	command.Flags().Uint16Var(&options.etcdPort, "etcd-port", 0, "listen on this `port` for etcd (default: any that is free)")
	addTTLFlag(command, &options.ttl)
	return a.printsData(command)
}

// passage is a port here that leads to one on the loopback of any of some hosts.
type passage struct {
	listener net.Listener
	address  string
	hosts    func(*fsm.State) []*fsm.Host
}

func (a *app) proxy(ctx context.Context, options proxyOptions) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, state, err := a.openState(ctx)
	defer s.close()
	if err != nil {
		return err
	}
	var passages []passage
	listen := func(port uint16, address string, hosts func(*fsm.State) []*fsm.Host) (url string, err error) {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port).String())
		if err != nil {
			return "", fmt.Errorf("%w; choose another port, or none", err)
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		passages = append(passages, passage{listener, address, hosts})
		return "https://" + listener.Addr().String(), nil
	}
	variables := map[string]string{}
	if len(voters(state)) > 0 {
		url, err := listen(options.etcdPort, render.LocalEndpoint, voters)
		if err == nil {
			variables, err = s.etcdVariables(ctx, state, url, options.ttl)
		}
		if err != nil {
			return err
		}
	}
	if len(controlPlanes(state)) > 0 {
		url, err := listen(options.apiPort, render.LocalAPI, controlPlanes)
		if err != nil {
			return err
		}
		more, err := s.kubectlVariables(ctx, state, []kubernetes.Server{{URL: url}}, options.ttl)
		if err != nil {
			return err
		}
		maps.Copy(variables, more)
	}
	if len(passages) == 0 {
		return fmt.Errorf("cluster %s has no etcd member and no control plane; apply its file first", s.cluster)
	}
	// A daemon may want the state folder meanwhile.
	s.close()
	if err := a.printVariables(variables); err != nil {
		return err
	}
	a.notef("Set these in another shell. Ctrl-C ends the proxy.")

	carrier := &carrier{app: a, state: state, tunnels: live.NewTunnels()}
	defer carrier.tunnels.Close()
	var group sync.WaitGroup
	for _, p := range passages {
		group.Go(func() { carrier.serve(ctx, p) })
	}
	group.Wait()
	return nil
}

// carrier carries connections to the hosts that the log last named.
type carrier struct {
	app     *app
	tunnels *live.Tunnels

	mu    sync.Mutex
	state *fsm.State
}

func (c *carrier) serve(ctx context.Context, p passage) {
	for {
		near, err := p.listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer near.Close()
			far, err := c.dial(ctx, p)
			if err != nil {
				if ctx.Err() == nil {
					c.app.notef("%v", err)
				}
				return
			}
			go func() {
				_, _ = io.Copy(far, near) // the other side learns of a fault by being closed
				_ = far.Close()
			}()
			_, _ = io.Copy(near, far)
		}()
	}
}

// dial reads the log again if no host answers, since all may have been replaced.
func (c *carrier) dial(ctx context.Context, p passage) (net.Conn, error) {
	c.mu.Lock()
	state := c.state
	c.mu.Unlock()
	conn, err := c.tunnels.Dial(ctx, p.hosts(state), p.address)
	if err == nil {
		return conn, nil
	}
	c.mu.Lock()
	s, fresh, readError := c.app.openState(ctx)
	s.close()
	if readError == nil {
		c.state = fresh
	}
	c.mu.Unlock()
	if readError != nil || fresh.Sequence == state.Sequence {
		return nil, errors.Join(err, readError)
	}
	return c.tunnels.Dial(ctx, p.hosts(fresh), p.address)
}
