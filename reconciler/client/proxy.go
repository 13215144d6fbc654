package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/render"
)

// ProxyOptions configure [Client.Proxy].
type ProxyOptions struct {
	// APIPort and EtcdPort are 0 for any free port.
	APIPort, EtcdPort uint16
	// TTL is how long the client certificates last.
	TTL time.Duration
}

// forwardedPort is a local port that leads to an address on the loopback of any of some hosts.
type forwardedPort struct {
	listener net.Listener
	address  string
	hosts    func(*fsm.State) []*fsm.Host
}

// Proxy forwards ports on 127.0.0.1 over SSH to the API and etcd, until ctx ends.
// It first calls ready with the environment variables for kubectl and etcdctl.
func (c *Client) Proxy(ctx context.Context, options ProxyOptions, ready func(variables map[string]string) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	i, err := c.openIssuer(ctx, options.TTL)
	if err != nil {
		return err
	}
	defer i.close()
	var ports []forwardedPort
	listen := func(port uint16, address string, hosts func(*fsm.State) []*fsm.Host) (url string, err error) {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port).String())
		if err != nil {
			return "", fmt.Errorf("%w; choose another port, or none", err)
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		ports = append(ports, forwardedPort{listener, address, hosts})
		return "https://" + listener.Addr().String(), nil
	}
	variables := map[string]string{}
	if len(voters(i.state)) > 0 {
		url, err := listen(options.EtcdPort, render.LocalEndpoint, voters)
		if err == nil {
			err = i.addEtcdctlVariables(ctx, variables, url)
		}
		if err != nil {
			return err
		}
	}
	if len(controlPlanes(i.state)) > 0 {
		url, err := listen(options.APIPort, render.LocalAPI, controlPlanes)
		if err == nil {
			err = i.addKubectlVariables(ctx, variables, []kubernetes.Server{{URL: url}})
		}
		if err != nil {
			return err
		}
	}
	if len(ports) == 0 {
		return fmt.Errorf("cluster %s has no etcd member and no control plane; apply its file first", i.cluster)
	}
	// A daemon may need the state folder meanwhile.
	i.close()
	if err := ready(variables); err != nil {
		return err
	}

	f := &forwarder{client: c, state: i.state, tunnels: live.NewTunnels()}
	defer f.tunnels.Close()
	var group sync.WaitGroup
	for _, port := range ports {
		group.Go(func() { f.serve(ctx, port) })
	}
	group.Wait()
	return nil
}

// forwarder forwards connections to the hosts that the log last named.
type forwarder struct {
	client  *Client
	tunnels *live.Tunnels

	mu    sync.Mutex
	state *fsm.State
}

func (f *forwarder) serve(ctx context.Context, port forwardedPort) {
	for {
		local, err := port.listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer local.Close()
			remote, err := f.dial(ctx, port)
			if err != nil {
				if ctx.Err() == nil {
					f.client.Notef("%v", err)
				}
				return
			}
			go func() {
				_, _ = io.Copy(remote, local) // the other side learns of a fault by being closed
				_ = remote.Close()
			}()
			_, _ = io.Copy(local, remote)
		}()
	}
}

// dial reads the log again if no host answers, since all may have been replaced.
func (f *forwarder) dial(ctx context.Context, port forwardedPort) (net.Conn, error) {
	f.mu.Lock()
	state := f.state
	f.mu.Unlock()
	conn, err := f.tunnels.Dial(ctx, port.hosts(state), port.address)
	if err == nil {
		return conn, nil
	}
	f.mu.Lock()
	fresh, readError := f.client.readState(ctx, "")
	if readError == nil {
		f.state = fresh
	}
	f.mu.Unlock()
	if readError != nil || fresh.Sequence == state.Sequence {
		return nil, errors.Join(err, readError)
	}
	return f.tunnels.Dial(ctx, port.hosts(fresh), port.address)
}
