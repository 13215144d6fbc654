package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/drivers/logs"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/live"
)

// Services are those whose logs [Client.Logs] can read.
var Services = []string{"etcd", "kubelet", "containerd", "balancer", "keepalived", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// Logs calls handle for each line of a service's log on a node, made printable. With no service, it is the kubelet or else etcd.
// It logs in from this process, and has closed the state folder by then. handle is called from another goroutine, and may still be running once ctx has ended.
func (c *Client) Logs(ctx context.Context, node, service string, part logs.Range, handle func(line string) error) error {
	service, err := serviceNamed(service)
	if err != nil {
		return err
	}
	state, err := c.readState(ctx, "")
	if err != nil {
		return err
	}
	named := fsm.Where(state.Hosts, func(h *fsm.Host) bool { return h.ID.Name == node && len(live.LogsOf(state, h)) > 0 })
	if len(named) == 0 {
		return noNode(reportOf(state), node)
	}
	// While a host is being replaced, two have its name.
	h := named[max(0, slices.IndexFunc(named, func(h *fsm.Host) bool { return h.Wanted }))]
	log, err := c.chooseLog(live.LogsOf(state, h), node, service)
	if err != nil {
		return err
	}

	pool := ssh.NewPool()
	defer pool.Close()
	lines := 0
	err = logs.Read(ctx, live.Remote(pool, h), log.Source, part, func(line string) error {
		lines++
		return handle(humanize.Printable(line))
	})
	switch {
	case ctx.Err() != nil && part.Follow:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, new(*ssh.Error)):
		return fmt.Errorf("%s: %s", node, humanize.Printable(live.Explain(h, err)))
	case err != nil:
		return fmt.Errorf("%s: %s", node, humanize.Printable(err.Error()))
	case lines == 0:
		c.Notef("%s has no log of %s from that time.", node, log.Service)
	}
	return nil
}

// serviceNamed also takes the names that operators know from elsewhere.
func serviceNamed(word string) (string, error) {
	name := strings.TrimSuffix(strings.ToLower(word), ".service")
	switch {
	case word == "" || slices.Contains(Services, name):
		return name, nil
	case slices.Contains(Services, "kube-"+name):
		return "kube-" + name, nil
	case name == string(fsm.Balancer):
		return "balancer", nil
	}
	return "", invalidf("%q is not a service; the services are %s", word, strings.Join(Services, ", "))
}

func (c *Client) chooseLog(all []live.Log, node, service string) (live.Log, error) {
	var names []string
	for _, log := range all {
		if log.Service == service {
			return log, nil
		}
		names = append(names, log.Service)
	}
	if service != "" {
		return live.Log{}, fmt.Errorf("%s does not run %s; name another node, or one of its services: %s", node, service, strings.Join(names, ", "))
	}
	if len(all) > 1 {
		c.Notef("This is the log of %s. %s also has: %s.", names[0], node, strings.Join(names[1:], ", "))
	}
	return all[0], nil
}
