package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/reckon/reckon/e2e/lab"
)

// benchKubernetes also applies the file again, since each cluster takes a while to build.
func benchKubernetes(ctx context.Context, b *bench) ([]row, error) {
	mirror, err := kubernetesMirror(ctx)
	if err != nil {
		return nil, err
	}
	var applies, logins []time.Duration
	ours, theirs, err := b.race(ctx, "kubernetes", 3, 6, func(s *site) (time.Duration, error) {
		c, took, err := s.buildKubernetes(ctx, (*site).apply, mirror)
		if err != nil {
			return 0, err
		}
		idleApplies, idleLogins, err := s.applyAgain(ctx, c)
		applies, logins = append(applies, idleApplies...), append(logins, idleLogins...)
		return took, err
	}, func(s *site) (time.Duration, error) {
		_, took, err := s.buildKubernetes(ctx, byScript("kubernetes.sh"), mirror)
		return took, err
	})
	if err != nil {
		return nil, err
	}
	return []row{
		compared("bare hosts to three control planes and three workers", ours, theirs, 1.25),
		compared("  apply with nothing to do, beside ssh true", applies, logins, 2),
	}, nil
}

func kubernetesMirror(ctx context.Context) (string, error) {
	if err := lab.PrepareRegistry(ctx, os.Stderr); err != nil {
		return "", err
	}
	return lab.KubernetesMirror(ctx, os.Stderr, kubernetesVersion)
}

func (s *site) buildKubernetes(ctx context.Context, build builder, mirror string) (c cluster, took time.Duration, err error) {
	c = etcdOn(s.lab.Hosts()[:3])
	c.workers, c.mirror = s.lab.Hosts()[3:], mirror
	if c.registry, err = s.lab.StartRegistry(ctx); err != nil {
		return c, 0, err
	}
	if took, err = s.buildEtcd(ctx, build, c); err != nil {
		return c, 0, err
	}
	return c, took, checkNodes(ctx, c)
}

// checkNodes makes sure that each API server is ready, and shows every Node as Ready and DNS as available.
func checkNodes(ctx context.Context, c cluster) error {
	const kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf --server https://127.0.0.1:6443 --tls-server-name kubernetes "
	for _, h := range c.members {
		output, err := h.Run(ctx, kubectl+"get --raw /readyz >/dev/null\n"+
			kubectl+"wait --namespace kube-system deployment/coredns --for condition=Available --timeout 0 >/dev/null\n"+
			kubectl+`get nodes --output 'jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}'`)
		if err != nil {
			return err
		}
		if nodes := len(c.members) + len(c.workers); strings.Count(output, "True") != nodes {
			return fmt.Errorf("%d nodes should be Ready, and %s says: %s", nodes, h.Name(), output)
		}
	}
	return nil
}

// applyAgain times an apply that has nothing to do, by turns with a login to every host.
func (s *site) applyAgain(ctx context.Context, c cluster) (applies, logins []time.Duration, _ error) {
	// The last pods are still starting, which is news to reckon and load on the hosts.
	if err := pause(ctx, 15*time.Second); err != nil {
		return nil, nil, err
	}
	if _, err := s.apply(ctx, c); err != nil {
		return nil, nil, err
	}
	before, err := s.actionsStarted(ctx)
	if err != nil {
		return nil, nil, err
	}
	for range 5 {
		apply, err := s.apply(ctx, c)
		if err != nil {
			return nil, nil, err
		}
		login, err := s.script(ctx, "login.sh", c)
		if err != nil {
			return nil, nil, err
		}
		applies, logins = append(applies, apply), append(logins, login)
	}
	progressf("kubernetes: with nothing to do, reckon took %s, the baseline %s", seconds(median(applies)), seconds(median(logins)))
	after, err := s.actionsStarted(ctx)
	if err == nil && after != before {
		err = fmt.Errorf("applying the same file again started %d actions", after-before)
	}
	return applies, logins, err
}

func (s *site) actionsStarted(ctx context.Context) (int, error) {
	output, err := s.command(ctx, s.binary, "events", "--type", "action.started", "-o", "json").Output()
	return strings.Count(string(output), "\n"), err
}
